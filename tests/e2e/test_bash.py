"""What is particular to Bash cells."""

import random

import pytest

from supervised import interrupt


@pytest.fixture(scope="module")
def shell(bridge):
    with bridge.create() as sandbox:
        yield sandbox


def bash(sandbox, code, **fields):
    return sandbox.execute(code, language="bash", **fields)


@pytest.mark.parametrize(
    ("code", "stdout"),
    [
        ("", ""),
        ("cat <<END\nline $((1 + 1))\nEND", "line 2\n"),
        ("echo 'wow!!' hi!x", "wow!! hi!x\n"),
        ("alias greet='echo hi'\ngreet", "hi\n"),
        ("cat; read -r line; echo ended", "ended\n"),
        ("sleep 0 & wait; echo waited", "waited\n"),
        ("echo before; exit; echo after", "before\n"),
        ("echo before; return; echo after", "before\n"),
        ("(exit 4); echo $?; $(exit 5); echo $?", "4\n5\n"),
        ("set -e; false || true; if false; then :; fi; echo fine", "fine\n"),
        ("exec 3>/tmp/three; echo kept >&3; exec 3>&-; cat /tmp/three", "kept\n"),
        (f": {'x' * 300_000}; echo long", "long\n"),
    ],
    ids=lambda text: text[:30],
)
def test_a_cell_runs_as_a_script_would(shell, code, stdout):
    execution = bash(shell, code)
    assert (execution.stdout, execution.stderr, execution.error) == (stdout, "", None)


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("false", 1),
        ("exit 3; echo after", 3),
        ("leave() { exit 9; }; leave; echo after", 9),
        ("set -euo pipefail; inner() { (exit 7); echo after; }; inner; echo after", 7),
        ("set -e; false; echo after", 1),
        ("for n in 1 2; do while :; do exit 4; done; done; (echo after)", 4),
        ("set -u; echo $misspelt", 1),
        ("break; echo after", 1),
        ("if then", 2),
        ("echo 'never closed", 2),
        ("no-such-command", 127),
    ],
)
def test_a_failure_ends_the_cell_and_not_the_shell(shell, code, status):
    bash(shell, "kept=yes")
    execution = bash(shell, code)
    assert (execution.stdout, execution.error["value"]) == ("", f"exit status {status}")
    assert bash(shell, "false; echo $kept").stdout == "yes\n"


def test_functions_and_the_working_folder_last(shell):
    bash(shell, "cd /var; where() { echo $PWD; }")
    assert bash(shell, "where").stdout == "/var\n"


def test_tracing_shows_only_the_cell(shell):
    traced = bash(shell, "set -x; echo one")
    bash(shell, "set +x")
    assert traced.stderr.lstrip("+") == " echo one\n"


@pytest.mark.parametrize(
    "wait",
    ["sleep 600", "sleep 600 & wait", "sleep 600 | cat", "mkfifo ~/pipe; read -r line <>~/pipe"],
)
def test_a_deadline_stops_a_wait_and_what_follows_it(shell, wait):
    bash(shell, "kept=yes")
    execution = bash(shell, f"{wait}; echo after", timeout_ms=100)
    assert (execution.stdout, execution.error["name"]) == ("", "DeadlineExceeded")
    assert bash(shell, "echo $kept").stdout == "yes\n"


@pytest.mark.parametrize("on_interrupt", ["exit 0", "trap - INT"], ids=["handles", "misses"])
def test_an_interrupt_ends_the_cell_whatever_its_command_does(shell, on_interrupt):
    code = f"(trap '{on_interrupt}' INT; echo ready; while :; do :; done); sleep 600"
    context = shell.new_context(language="bash")
    with shell.stream(code, context_id=context) as stream:
        stream.until("stdout")
        interrupt(shell, context)
        assert stream.until("error")["name"] == "KeyboardInterrupt"


def test_the_shell_survives_interrupts_at_any_moment(shell):
    cells = ["while :; do :; done", "x=$(sleep .05)", "set -e; sleep .05; false", "exit 3", ":"]
    choose = random.Random(1).choice
    bash(shell, "kept=yes")
    for _ in range(100):
        bash(shell, choose(cells), timeout_ms=choose([1, 2, 3]), env_vars={"kept": "no"})
        assert bash(shell, "echo $kept", timeout_ms=30_000).stdout == "yes\n"


def test_all_of_a_long_output_arrives(shell):
    assert bash(shell, "seq 200000").stdout.split() == [str(n + 1) for n in range(200_000)]


def test_a_nul_is_refused(shell):
    assert "NUL" in bash(shell, "echo a\0b").error["value"]


def test_the_shells_death_is_named_and_the_next_cell_runs(shell):
    execution = bash(shell, "echo bye; kill -9 $$")
    assert (execution.stdout, execution.error["name"]) == ("bye\n", "KernelDied")
    assert "SIGKILL" in execution.error["value"]
    assert bash(shell, "echo back").stdout == "back\n"
