"""A cell's output is whole and in order, whoever writes it and however the cell ends."""

import itertools
import random

import pytest

from harness import Execution


def transcript(execution):
    """The kinds and texts of the output events, with neighbouring stream text joined."""
    events = [e for e in execution.events if e["type"] in ("stdout", "stderr", "result")]
    return join_streams((event["type"], event["text"]) for event in events)


def join_streams(pieces):
    groups = itertools.groupby(pieces, key=lambda piece: piece[0])
    return [(kind, "".join(text for _, text in group)) for kind, group in groups]


def numbered_lines(count):
    return "".join(f"{n}\n" for n in range(count))


def test_a_few_prints_are_an_event_each(sandbox):
    events = sandbox.run("print('a', 1); print('b\\n'); print()").of_type("stdout")
    assert [event["text"] for event in events] == ["a 1\n", "b\n\n", "\n"]


def test_many_flushed_prints_are_coalesced_and_wait_for_a_slow_reader(sandbox):
    with sandbox.stream("for n in range(30_000): print(n, flush=True)") as unread:
        unread.until("number_of_executions")
        sandbox.run("pass")
        execution = Execution(unread)
    assert execution.stdout == numbered_lines(30_000)
    assert len(execution.events) < 15_000


def test_text_arrives_while_the_cell_runs_even_without_a_line_end(sandbox):
    with sandbox.stream("import time; print('so far', end=''); time.sleep(600)") as running:
        assert running.until("stdout")["text"] == "so far"


def test_streams_alternate_in_program_order(sandbox):
    done = sandbox.run(
        "import sys\nfor n in range(6): print(n, file=(sys.stdout, sys.stderr)[n % 2])"
    )
    assert transcript(done) == [(("stdout", "stderr")[n % 2], f"{n}\n") for n in range(6)]


@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), 9)"])
def test_a_long_alternation_keeps_every_event_and_its_order(sandbox, ending):
    done = sandbox.execute(
        "import os, sys\nfor n in range(9000): print(n, file=(sys.stdout, sys.stderr)[n % 2])\n"
        + ending
    )
    assert transcript(done) == [(("stdout", "stderr")[n % 2], f"{n}\n") for n in range(9000)]


def test_descriptors_and_children_keep_their_place(sandbox):
    done = sandbox.run(
        "import os; print('a'); os.write(1, b'b\\n'); os.system('echo c'); print('d')"
    )
    assert done.stdout == "a\nb\nc\nd\n"


# The stream, whether it goes through a descriptor, and the code that writes `t`.
WRITERS = [
    ("stdout", False, "sys.stdout.write(t)"),
    ("stdout", False, "print(t, end='', flush=True)"),
    ("stdout", False, "sys.stdout.buffer.write(t.encode())"),
    ("stdout", False, "pool.submit(print, t, end='').result()"),
    ("stderr", False, "sys.stderr.write(t)"),
    ("result", False, "display({'text/plain': t}, raw=True)"),
    ("stdout", True, "os.write(1, t.encode())"),
    ("stdout", True, "libc.printf(b'%s', t.encode())"),
    ("stdout", True, "subprocess.run('cat', input=t.encode())"),
    ("stderr", True, "os.write(2, t.encode())"),
]


def random_program(seed):
    """A cell that writes in every way there is, and the transcript that it must give."""
    chance = random.Random(seed)
    lines = [
        "import concurrent.futures, ctypes, os, subprocess, sys",
        "libc, pool = ctypes.CDLL(None), concurrent.futures.ThreadPoolExecutor(1)",
    ]
    pieces = []
    last_native = None
    for number in range(120):
        kind, native, code = chance.choice(WRITERS)
        if native and last_native not in (None, kind):
            continue  # two pipes have no order between them
        last_native = kind if native else None
        unit = f"{number}{chance.choice(['', 'é', '€', '😀'])}{chance.choice(['', ' ', chr(10)])}"
        repeats = chance.choice([1, 1, 1, 50, 20_000])
        lines.append(f"t = {unit!r} * {repeats}; _ = {code}")
        pieces.append((kind, unit * repeats))
    return "\n".join(lines), join_streams(pieces)


@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_writers_keeps_its_order_even_up_to_a_crash(sandbox, seed):
    code, expected = random_program(seed)
    assert transcript(sandbox.run(code)) == expected
    crashed = sandbox.execute(code + "\nos.kill(os.getpid(), 9)")
    assert transcript(crashed) == expected
    assert crashed.error["name"] == "KernelDied"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("print('bye')", [("stdout", "bye\n")]),
        ("for n in range(5000): print(n)", [("stdout", numbered_lines(5000))]),
        ("print('a', end=''); os.write(2, b'b')", [("stdout", "a"), ("stderr", "b")]),
        ("display(1); display(2)", [("result", "12")]),
        ("display({'text/plain': 'x' * 3_000_000}, raw=True)", [("result", "x" * 3_000_000)]),
    ],
    ids=["line", "lines", "unfinished", "displays", "large display"],
)
def test_what_came_just_before_a_crash_arrives(sandbox, code, expected):
    crashed = sandbox.execute(f"import ctypes, os\n{code}\nctypes.string_at(0)")
    assert transcript(crashed) == expected
    assert "SIGSEGV" in crashed.error["value"]


def test_a_native_writer_that_holds_the_gil_does_not_deadlock(sandbox):
    done = sandbox.run("import ctypes; ctypes.PyDLL(None).write(1, b'z' * 500_000, 500_000);")
    assert done.stdout == "z" * 500_000


def test_what_is_not_utf8_is_replaced(sandbox):
    done = sandbox.run("import os; print(chr(0xDBFF)); os.write(1, b'\\xc3(\\x00\\n\\xe2\\x82');")
    assert done.stdout == "\ufffd\n\ufffd(\0\n\ufffd"


def test_a_character_split_between_writes_is_whole(sandbox):
    done = sandbox.run("import os\nfor b in '€'.encode(): os.write(1, bytes([b])); display(b)")
    assert done.stdout == "€"


def test_a_huge_print_is_cut_between_characters(sandbox):
    done = sandbox.run("print('€' * 8_000_000)")
    assert done.stdout == "€" * 8_000_000 + "\n"
    assert max(len(event["text"]) for event in done.of_type("stdout")) <= 65536


def test_an_older_threads_print_belongs_to_the_running_cell(sandbox):
    sandbox.run("import concurrent.futures as f; pool = f.ThreadPoolExecutor(1); pool.submit(int)")
    assert sandbox.run("pool.submit(print, 'mine').result()").stdout == "mine\n"


def test_forked_workers_print_whole_lines(sandbox):
    done = sandbox.run(
        "import multiprocessing\n"
        "multiprocessing.get_context('fork').Pool(4).map(print, range(5000));"
    )
    assert sorted(map(int, done.stdout.splitlines())) == list(range(5000))


def test_a_forked_child_can_display_fail_and_leave_the_cell(sandbox):
    done = sandbox.run(
        "import os, sys\n"
        "def child(code):\n"
        "    if pid := os.fork():\n"
        "        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])\n"
        "    exec(code)\n"
        "[child('display(5); sys.exit(3)'), child('1 / 0')]"
    )
    assert (done.stdout, done.text) == ("5\n", "[3, 1]")
    assert "ZeroDivisionError" in done.stderr


def test_stdout_is_a_real_text_file(sandbox):
    facts = "[isinstance(o, io.TextIOWrapper), o.encoding, o.fileno(), o.isatty(), o.write('')]"
    assert sandbox.value(facts, "import io, sys; o = sys.stdout") == [True, "utf-8", 1, False, 0]
    assert sandbox.execute("o.write(b'x')").error["name"] == "TypeError"
    assert sandbox.run("o.reconfigure(line_buffering=True); o.writelines('ab')").stdout == "ab"


@pytest.mark.parametrize(
    "abuse",
    [
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer)",
        "sys.stdout = io.TextIOWrapper(sys.stdout.detach())",
        "sys.stdout = open(1, 'w', closefd=False)",
        "sys.stdout.close()",
        "sys.stdout = sys.__stdout__",
    ],
)
def test_printing_outlives_what_scripts_do_to_stdout(sandbox, abuse):
    assert sandbox.run(f"import io, sys; {abuse}; print('one')").stdout == "one\n"
    assert sandbox.run("print('two')").stdout == "two\n"


@pytest.mark.parametrize(
    "abuse",
    [
        "os.close(1)",
        "with open(1, 'w'): pass",
        "os.set_blocking(1, False)",
        "sys.stdout = None",
        "c.setvbuf(ctypes.c_void_p.in_dll(c, 'stdout'), room, 0, 64)",
    ],
)
def test_what_one_cell_does_to_its_output_costs_the_next_nothing(sandbox, abuse):
    sandbox.run("import ctypes, os, sys; c = ctypes.CDLL(None); room = ctypes.c_buffer(64)")
    sandbox.run(abuse)
    later = sandbox.run("print('a'); os.system('head -c 1000000 /dev/zero'); c.printf(b'b')")
    assert later.stdout == "a\n" + "\0" * 1_000_000 + "b"


def test_print_is_still_the_built_in_one(sandbox):
    code = """
import contextlib, inspect, io, pickle, sys, unittest.mock
def show(): print(); print(1, 'é', -0.5, '', 10**30); print('a' * 2000, True, None)
with contextlib.redirect_stdout(io.StringIO()) as redirected: show()
with unittest.mock.patch.object(sys.stdout, 'write') as write: print(1)
assert write.call_count == 2 and inspect.isbuiltin(print)
assert pickle.loads(pickle.dumps(print)) is print
show(); sys.stdout.write(redirected.getvalue());
"""
    assert sandbox.run(code).stdout == f"\n1 é -0.5  {10**30}\n{'a' * 2000} True None\n" * 2
    assert sandbox.execute("print(10**5000)").error["name"] == "ValueError"


# gVisor's figure for memory counts what it has only set aside.
@pytest.mark.namespaces
@pytest.mark.parametrize("flood", ["while True: print('x' * 50)", "!yes"])
def test_endless_output_keeps_memory_flat_and_can_be_interrupted(sandbox, flood):
    peak_kib = "__import__('resource').getrusage(0).ru_maxrss"
    context = sandbox.new_context()
    before = sandbox.value(peak_kib, context_id=context)
    with sandbox.stream(flood, context_id=context) as running:
        received = 0
        while received < 30_000_000:
            received += len(running.until("stdout")["text"])
    assert sandbox.value(peak_kib, context_id=context) - before < 15_000


@pytest.mark.parametrize(
    "rounds", [20, pytest.param(500, marks=[pytest.mark.full, pytest.mark.namespaces])]
)
def test_a_cell_sent_as_its_context_is_made_has_its_output(sandbox, rounds):
    for number in range(rounds):
        context = sandbox.new_context()
        assert sandbox.run(f"print({number})", context_id=context).stdout == f"{number}\n"
        sandbox.request("DELETE", f"/contexts/{context}").expect(200, 204)
