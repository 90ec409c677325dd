"""Code that works in a script or in a notebook works in a cell."""

import signal

import pytest

from harness import wait_until
from supervised import interrupt


def interrupt_at_first_print(sandbox, code):
    with sandbox.stream(code) as running:
        context = running.until("execution")["context_id"]
        running.until("stdout")
        interrupt(sandbox, context)
        return running.until("error")


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("await asyncio.sleep(0, 1)", "1"),
        ("asyncio.run(asyncio.sleep(0, 2))", "2"),
        ("await asyncio.sleep(0); asyncio.run(asyncio.sleep(0, 3))", "3"),
        ("asyncio.get_event_loop().run_until_complete(asyncio.sleep(0, 4))", "4"),
        ("loop = asyncio.get_running_loop()\nawait loop.run_in_executor(None, int, '5')", "5"),
        ("asyncio.get_event_loop().close(); 6", "6"),
        ("await asyncio.get_event_loop().shutdown_default_executor(); 8", "8"),
    ],
)
def test_every_way_to_run_a_coroutine_works_and_leaves_await_working(sandbox, code, text):
    assert sandbox.run(f"import asyncio\n{code}").text == text
    assert sandbox.run("await asyncio.to_thread(int, await asyncio.sleep(0.001, 7))").text == "7"


@pytest.mark.parametrize(
    "start",
    [
        "task = asyncio.create_task(later())",
        "task = asyncio.create_task(later()); await asyncio.sleep(0)",
        "threading.Thread(target=asyncio.run, args=[later()]).start()",
    ],
)
def test_background_work_goes_on_between_cells(sandbox, start):
    started = sandbox.run(
        "import asyncio, pathlib, threading\n"
        "async def later():\n"
        "    await asyncio.sleep(0.02)\n"
        "    await asyncio.to_thread(int)\n"
        "    print('meanwhile')\n"
        "    pathlib.Path('done').touch()\n" + start
    )
    wait_until(lambda: sandbox.request("GET", "/files?path=done").status == 200, "the work")
    assert started.stdout + sandbox.run("pass").stdout == "meanwhile\n"


@pytest.mark.parametrize(
    "wait",
    [
        "while True: pass",
        "time.sleep(600)",
        "await asyncio.Event().wait()",
        "await asyncio.gather(spin(), asyncio.sleep(600))",
        "asyncio.run(asyncio.sleep(600))",
        "!sleep 600",
        "!trap '' INT; while :; do sleep 1; done",
    ],
)
def test_an_interrupt_ends_the_cell_and_keeps_its_variables(sandbox, wait):
    sandbox.run("import asyncio, time\nasync def spin():\n    while True: pass")
    error = interrupt_at_first_print(sandbox, f"k = 5; print('on')\n{wait}")
    assert error["name"] == "KeyboardInterrupt"
    assert "cellbridge_kernel" not in error["traceback"]
    assert sandbox.run("await asyncio.sleep(0, k)").text == "5"


def test_a_disconnect_interrupts_an_await(sandbox):
    with sandbox.stream("import asyncio; k = 5; print(); await asyncio.Event().wait()") as running:
        running.until("stdout")
    assert sandbox.run("k").text == "5"


def test_a_cell_that_ignored_sigint_does_not_shield_the_next(sandbox):
    sandbox.run("import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN)")
    error = interrupt_at_first_print(sandbox, "print(); time.sleep(600)")
    assert error["name"] == "KeyboardInterrupt"


def test_a_cell_that_blocked_sigint_does_not_shield_the_next(sandbox):
    sandbox.run("import signal, time; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])")
    error = interrupt_at_first_print(sandbox, "print(); time.sleep(600)")
    assert error["name"] == "KeyboardInterrupt"


def test_a_sigint_handler_from_an_earlier_cell_runs_until_it_is_taken_out(sandbox):
    sandbox.run(
        "import signal, time\n"
        "def cancel(*details): raise TimeoutError\n"
        "before = signal.signal(signal.SIGINT, cancel)"
    )
    for wait in ("time.sleep(600)", "await __import__('asyncio').sleep(600)"):
        assert interrupt_at_first_print(sandbox, f"print(); {wait}")["name"] == "TimeoutError"
    assert sandbox.value("signal.signal(signal.SIGINT, before) is cancel")
    error = interrupt_at_first_print(sandbox, "print(); time.sleep(600)")
    assert error["name"] == "KeyboardInterrupt"


def test_an_interrupt_ends_a_loop_of_system_calls(sandbox):
    code = "import os\nwhile True: os.system('echo on; exec sleep 600')"
    assert interrupt_at_first_print(sandbox, code)["name"] == "KeyboardInterrupt"


def test_an_interrupt_spares_what_earlier_cells_left_running(sandbox):
    sandbox.run(
        "import concurrent.futures, subprocess, time\n"
        "pool = concurrent.futures.ProcessPoolExecutor(1); pool.submit(int).result()\n"
        "earlier = subprocess.Popen(['sleep', '600'])"
    )
    code = "own = subprocess.Popen(['sleep', '600']); print(); time.sleep(600)"
    assert interrupt_at_first_print(sandbox, code)["name"] == "KeyboardInterrupt"
    after = "[own.wait(), earlier.terminate() or earlier.wait(), pool.submit(abs, -1).result()]"
    assert sandbox.value(after) == [-signal.SIGINT, -signal.SIGTERM, 1]


def test_context_variables_outlast_a_cell_that_awaits(sandbox):
    sandbox.run("import asyncio, contextvars; v = contextvars.ContextVar('v')")
    sandbox.run("await asyncio.sleep(0); v.set(4)")
    assert sandbox.run("v.get()").text == "4"


def test_results_still_show_after_a_cell_deletes_every_name(sandbox):
    sandbox.run("globals().clear()")
    assert sandbox.run("1 + 1").text == "2"


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_fresh_workers_run_a_cells_functions(sandbox, method):
    sandbox.run(
        "import dataclasses, multiprocessing, threading, xml.dom.minidom\n"
        "factor, lock = 3, threading.Lock()\n"
        "@dataclasses.dataclass\n"
        "class Box: n: int\n"
        "def begin(n):\n"
        "    global offset; offset = n\n"
        "def work(box):\n"
        "    if not xml.dom.minidom: lock.acquire()\n"
        "    return Box(sum(box.n for _ in range(factor)) + offset)"
    )
    code = (
        f"with multiprocessing.get_context({method!r}).Pool(1, begin, [1]) as pool:\n"
        "    print(pool.map_async(work, [Box(1), Box(2)]).get(60) == [Box(4), Box(7)])"
    )
    assert sandbox.run(code).stdout == "True\n"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x = (1,", "'(' was never closed"),
        ("!: \\\n  a\n1 / 0", "  Cell In[1], line 3, in <module>\n    1 / 0\n"),
        ("%%capture kept\n1 / 0", "  Cell In[1], line 2, in <module>\n    1 / 0\n"),
        ("pass\nreturn 1", "  Cell In[1], line 2\n    return 1\n"),
        ("\n%%time\nx = 1\nx / 0", "  Cell In[1], line 4, in <module>\n    x / 0\n"),
    ],
)
def test_an_error_reads_as_it_would_in_a_script(sandbox, code, expected):
    traceback = sandbox.execute(code).error["traceback"]
    assert expected in traceback
    assert "File" not in traceback


def test_a_script_that_fails_under_run_fails_the_cell(sandbox):
    sandbox.run("%%writefile job.py\nimport sys\nsys.exit({'a': 0}[sys.argv[1]])")
    assert sandbox.execute("%run job.py a").error is None
    assert sandbox.execute("%run job.py b").error["name"] == "KeyError"


def test_interrupts_never_tear_a_message(sandbox):
    for _ in range(20):
        code = "while True: print('x'); display(['y'] * 50)"
        assert interrupt_at_first_print(sandbox, code)["name"] == "KeyboardInterrupt"
        assert sandbox.run("print('next')").stdout == "next\n"


def test_input_fails_at_once_unless_the_cell_supplies_stdin(sandbox):
    assert sandbox.execute("input('who? ')").error["name"] == "StdinNotImplementedError"
    assert sandbox.run("try: input()\nexcept EOFError: print('none')").stdout == "none\n"
    assert sandbox.run("import io, sys; sys.stdin = io.StringIO('a\\n'); input()").text == "a"


@pytest.mark.parametrize(
    ("ending", "value"),
    [("sys.exit()", None), ("exit(0)", None), ("sys.exit(3)", "3"), ("quit('why')", "why")],
)
def test_exit_ends_the_cell_and_not_the_context(sandbox, ending, value):
    ended = sandbox.execute(f"import sys; k = 1\n{ending}\nk = 2")
    assert (ended.error and (ended.error["name"], ended.error["value"])) == (
        value and ("SystemExit", value)
    )
    assert ended.stderr == ""
    assert sandbox.run("k").text == "1"


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("\n    x = 2\n    if x:\n        x += 1\n    x\n    ", "3"),
        ("# note\n\tx = 4\n\tx", "4"),
        ('    s = """\nab"""\n    len(s)', "3"),
        ("\ufeffx = 5\r\nx\r\n", "5"),
        ("len('''a\n  \n\x0c\u2028''')", "7"),
        (">>> 3 + 3", "6"),
        ('len("""\n%a\n>>> b""")', "9"),
        ("7 % 4 != 0", "True"),
        ("pwd", "/home/user"),
        ("names = !echo a\nnames", "['a']"),
        ("8;  # quiet", None),
        ("'a;'", "a;"),
    ],
)
def test_source_is_read_as_it_was_meant(sandbox, code, text):
    assert sandbox.run(code).text == text


def test_worker_processes_run_a_cells_functions(sandbox):
    sandbox.run("import concurrent.futures, multiprocessing\ndef twice(n): return 2 * n")
    assert sandbox.value("multiprocessing.Pool(2).map(twice, [1, 2])") == [2, 4]
    assert sandbox.value("concurrent.futures.ProcessPoolExecutor(1).submit(twice, 3).result()") == 6


@pytest.mark.parametrize(
    ("setup", "call"),
    [
        ("import joblib", "joblib.Parallel(2)(joblib.delayed(print)(*each) for each in lines)"),
        (
            "import multiprocessing; pool = multiprocessing.get_context('spawn').Pool(2)",
            "pool.starmap(print, lines)",
        ),
    ],
    ids=["joblib", "spawn"],
)
def test_the_lines_of_workers_arrive_whole_in_each_cell_that_uses_them(sandbox, setup, call):
    sandbox.run(setup)
    for word in ("first", "again"):
        printed = sandbox.run(f"lines = [({word!r}, n) for n in range(100, 300)]; {call};").stdout
        assert sorted(printed.splitlines()) == [f"{word} {n}" for n in range(100, 300)]


def test_a_scripts_lines_arrive_while_it_runs_and_only_a_cells_pipe_is_flushed_for_each(sandbox):
    code = "!python -c 'import time; print(1); time.sleep(600)'"
    assert interrupt_at_first_print(sandbox, code)["name"] == "KeyboardInterrupt"
    piped = sandbox.run("!python -c 'import sys; print(sys.stdout.line_buffering)' | cat")
    assert piped.stdout == "False\n"


@pytest.mark.full
def test_a_parallel_grid_search_reports_each_fit(sandbox):
    searched = sandbox.run("""
        from sklearn import linear_model, model_selection
        grid = {'alpha': [1, 2]}
        search = model_selection.GridSearchCV(linear_model.Ridge(), grid, n_jobs=2, verbose=3)
        search.fit([[n] for n in range(20)], range(20));
    """)
    assert searched.stdout.count("] END ") == 10


def test_spawned_workers_run_a_modules_functions(sandbox):
    pool = "__import__('multiprocessing').get_context('spawn').Pool(1)"
    assert sandbox.value(f"{pool}.map(abs, [-1])") == [1]


def test_magics_and_commands(sandbox):
    assert sandbox.run("word = 'a b'\n!echo {word}; pwd").stdout == "a b\n/home/user\n"
    assert sandbox.run("!exit 3\n_exit_code").text == "3"
    assert sandbox.run("!sleep 600 &").stdout == ""
    assert "Wall time" in sandbox.run("%%time\nx = 1").stdout
    assert sandbox.run("%%bash\necho $((6 * 7))").stdout == "42\n"
    assert sandbox.run("%%capture kept\n!echo hidden").stdout == ""
    assert sandbox.value("kept.stdout") == "hidden\n"
    assert sandbox.run("%cd -q /tmp\n!pwd").stdout == "/tmp\n"
    assert sandbox.execute("%no_such_magic").error["name"] == "UsageError"


def test_help_is_plain_text(sandbox):
    (shown,) = sandbox.run("sorted?").results
    assert "Signature: sorted(" in shown["text"]
    assert "\x1b" not in shown["text"]


def test_a_traceback_has_the_cells_own_lines_and_nothing_of_ours(sandbox):
    sandbox.run("\n\ndef f():\n    return 1 / 0")
    lines = sandbox.execute("\n!true\nf()").error["traceback"].splitlines()
    assert [line for line in lines if line.strip(" ~^")] == [
        "Traceback (most recent call last):",
        "  Cell In[2], line 3, in <module>",
        "    f()",
        "  Cell In[1], line 4, in f",
        "    return 1 / 0",
        "ZeroDivisionError: division by zero",
    ]


@pytest.mark.parametrize(
    ("code", "name", "shown"),
    [
        ("x = 1\n1 +", "SyntaxError", "line 2"),
        ("return 1", "SyntaxError", "outside function"),
        ("try: {}['k']\nexcept KeyError as e: raise OSError from e", "OSError", "KeyError: 'k'"),
        ("raise ExceptionGroup('g', [ValueError('inner')])", "ExceptionGroup", "inner"),
        ("def f(): f()\nf()", "RecursionError", "repeated"),
        ("class E(Exception): __str__ = None\nraise E", "E", "raise E"),
        ("raise ValueError('\\ud800')", "ValueError", "\ufffd"),
        ("raise GeneratorExit", "GeneratorExit", "line 1"),
        ("import asyncio; await asyncio.sleep(0); 1 / 0", "ZeroDivisionError", "line 1"),
    ],
)
def test_every_kind_of_error_is_reported_once(sandbox, code, name, shown):
    (error,) = sandbox.execute(code).of_type("error")
    assert error["name"] == name
    assert shown in error["traceback"]
    assert "IPython" not in error["traceback"]


def test_env_vars_last_one_cell_and_leave_the_source_alone(sandbox):
    value = "a'b\"\n\\$(x)"
    sandbox.run("import os; os.environ['KEPT'] = 'old'")
    given = {"NEW": value, "KEPT": "new"}
    assert sandbox.value("[os.environ['NEW'], os.environ['KEPT']]", env_vars=given) == [
        value,
        "new",
    ]
    assert sandbox.run('!printf %s "$$NEW"', env_vars=given).stdout == value
    assert "line 1," in sandbox.execute("1 / 0", env_vars=given).error["traceback"]
    assert sandbox.value("[os.getenv('NEW'), os.environ['KEPT']]") == [None, "old"]


def test_a_module_written_or_installed_a_moment_ago_imports(sandbox):
    for number in range(5):
        code = f"open('m{number}.py', 'w').write('n = {number}'); import m{number}; m{number}.n"
        assert sandbox.run(code).text == str(number)
    editable = sandbox.run(
        "import pathlib, site\n"
        "pathlib.Path('/tmp/project.py').write_text('n = 9')\n"
        "pathlib.Path(site.getsitepackages()[0], 'project.pth').write_text('/tmp')\n"
        "import project; project.n"
    )
    assert editable.text == "9"


def test_a_cell_reports_the_files_that_it_changed(sandbox):
    def files_of(code):
        return [file["path"] for file in sandbox.run(code).events[-1].get("files", [])]

    assert files_of("!mkdir out; echo 1 > out/a.csv") == ["/home/user/out/a.csv"]
    assert files_of("open('out/a.csv').read()") == []
    assert len(files_of("for n in range(200): open(f'out/{n}', 'w').close()")) == 200
    assert files_of("open('out/7', 'a').write('x')") == ["/home/user/out/7"]


def test_history_is_bounded_but_live_functions_keep_their_source(sandbox):
    sandbox.run("import gc, inspect, linecache\ndef early():\n    return 1")
    many = (
        "for n in range({}): get_ipython().run_cell(f'g = lambda: {{n}}\\n[n][1:] or None', True)"
    )
    size = "[len(gc.get_objects()), len(globals()), len(linecache.cache)]"
    before = sandbox.value(size, many.format(1100) + "\ngc.collect()")
    after = sandbox.value(size, many.format(2000) + "\ngc.collect()")
    assert all(late - early < 100 for early, late in zip(before, after, strict=True))
    assert sandbox.value("inspect.getsource(early)") == "def early():\n    return 1\n"

    kept = sandbox.value("len(Out)", "for n in range(150): get_ipython().run_cell('n', True)")
    assert kept == 100
