"""The command line: help, exec, and the commands that manage sandboxes."""

import contextlib
import json
import os
import re
import signal
import subprocess

import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from PIL import Image

import harness
from harness import BINARY, ROOT, wait_until
from supervised import wait_for

CHART = "import matplotlib.pyplot as plt; plt.plot([1, 4, 9]); plt.show()"


def start(*arguments, env):
    return subprocess.Popen([BINARY, *arguments], env=env, stdout=subprocess.PIPE, text=True)


def command_names(bridge):
    return re.findall(r"^  (\S+(?: [a-z]+)?)  ", bridge.cli("--help").stdout, re.MULTILINE)


def test_every_command_has_help_with_an_example_and_is_in_the_manual_and_the_docs(bridge):
    manual = bridge.cli("manual").stdout
    docs = (ROOT / "docs/reference/cli.md").read_text()
    assert {"exec", "serve", "template build", "mcp"} <= set(command_names(bridge))
    for name in command_names(bridge):
        assert "Examples:\n" in bridge.cli(*name.split(), "--help").stdout
        assert f'.SS "cellbridge {name} ' in manual
        assert f"`{name}" in docs
    assert re.fullmatch(r"cellbridge \d+\.\d+\.\d+\n", bridge.cli("--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("frobnicate", 2, "unknown command 'frobnicate'"),
        ("snapshot", 2, "snapshot create"),
        ("list --bogus", 2, "unknown option --bogus"),
        ("exec -c", 2, "-c needs a value"),
        ("exec -c 1 -c 2", 2, "only once"),
        ("exec -c 1 file.py", 2, "not both"),
        ("exec -c 1 -s x --memory 9", 2, "--memory is for a new sandbox"),
        ("exec -c 1 --download=", 2, "--download is empty"),
        ("exec -c 1 -d first -d second", 1, "first"),
        ("exec absent.py", 1, "absent.py"),
        ("exec -c 1 -u absent.csv", 1, "absent.csv"),
        ("exec -c 1 -t nonesuch", 1, "nonesuch"),
        ("exec -c 1 -l cobol", 1, "cobol"),
        ("kill", 2, "missing SANDBOX"),
        ("kill nonesuch", 1, "nonesuch"),
        ("list extra", 2, "unexpected argument 'extra'"),
        ("create --cpus two", 2, "--cpus takes a whole number"),
        ("create -e novalue", 2, "NAME=VALUE"),
        ("create --timeout soon", 2, "not a length of time"),
        ("prune", 2, "--older-than"),
        ("cp a b", 2, "SANDBOX:PATH"),
        ("list --url localhost", 1, "not an address"),
    ],
)
def test_a_mistake_names_its_cause(bridge, arguments, status, message):
    done = bridge.cli(*arguments.split(), check=False)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr


def test_serve_keeps_its_process_and_none_of_the_command_lines_libraries(bridge):
    server = psutil.Process(bridge.process.pid)
    assert server.cmdline()[:2] == [str(BINARY), "serve"]
    assert not [each.path for each in server.memory_maps() if "libcurl" in each.path]


def test_a_wrong_key_or_address_is_reported(bridge):
    wrong = bridge.cli("list", check=False, env=bridge.env | {"CELLBRIDGE_API_KEY": "wrong"})
    assert "key" in wrong.stderr
    absent = bridge.cli("exec", "-c1", "--url", "http://127.0.0.1:1", check=False)
    assert "cannot reach the bridge" in absent.stderr


def test_completion_in_bash(bridge, sandbox):
    def complete(line):
        script = 'eval "$(cellbridge completion bash)"; eval "set -- $(complete -p cellbridge)"; $5'
        path = f"{BINARY.parent}:{os.environ['PATH']}"
        env = bridge.env | {"COMP_LINE": line, "PATH": path}
        return subprocess.check_output(["bash", "-c", script], env=env, text=True).split()

    assert complete("cellbridge hi") == ["hibernate"]
    assert complete("cellbridge snapshot ") == ["create", "delete", "list"]
    assert complete("cellbridge exec --ou") == ["--output-dir"]
    assert sandbox.id in complete("cellbridge kill ")
    assert sandbox.id in complete("cellbridge exec -s ")
    assert complete("cellbridge exec -u ") == []


def test_exec_prints_outputs_saves_images_and_leaves_no_sandbox(bridge, tmp_path):
    before = bridge.sandbox_ids()
    (tmp_path / "figure-1.png").write_text("mine")
    done = bridge.cli("exec", "-c", f"print('é'); {CHART}; 6 * 7", cwd=tmp_path)
    assert done.stdout == "é\n42\n"
    assert "figure-2.png" in done.stderr
    assert Image.open(tmp_path / "figure-2.png").width > 300
    assert (tmp_path / "figure-1.png").read_text() == "mine"
    assert bridge.sandbox_ids() <= before


def test_exec_fails_with_the_cell(bridge):
    done = bridge.cli("exec", input="print('before')\n1 / 0", check=False)
    assert (done.returncode, done.stdout) == (1, "before\n")
    assert "ZeroDivisionError" in done.stderr

    late = bridge.cli("exec", "--json", "--timeout", "1s", "-c", "while True: pass", check=False)
    events = [json.loads(line) for line in late.stdout.splitlines()]
    assert (late.returncode, events[-2]["name"]) == (1, "DeadlineExceeded")


def test_exec_takes_a_file_as_windows_saves_it(bridge, tmp_path):
    (tmp_path / "SCRIPT.SH").write_bytes(b"\xef\xbb\xbfword=hi\r\necho $word$word\r\n")
    assert bridge.cli("exec", tmp_path / "SCRIPT.SH", text=False).stdout == b"hihi\n"
    (tmp_path / "wide.py").write_text("print(1)", encoding="utf-16")
    assert "not UTF-8" in bridge.cli("exec", tmp_path / "wide.py", check=False).stderr


@pytest.mark.full
def test_exec_picks_a_template_that_has_the_language(bridge, tmp_path):
    (tmp_path / "sum.R").write_text("cat(1 + 1)")
    assert bridge.cli("exec", tmp_path / "sum.R").stdout == "2"


def test_exec_uploads_and_downloads(bridge, tmp_path):
    (tmp_path / "in.txt").write_text("abc")
    code = "_ = open('out.txt', 'w').write(open('in.txt').read().upper())"
    unkept = bridge.cli("exec", "-uin.txt", "-c", code, cwd=tmp_path)
    assert "wrote /home/user/out.txt" in unkept.stderr
    bridge.cli("exec", "-uin.txt", "-dout.txt", "-okept", "-c", code, cwd=tmp_path)
    assert (tmp_path / "kept/out.txt").read_text() == "ABC"


def test_the_demo(bridge, tmp_path):
    demo = ROOT / "examples/demo"
    done = bridge.cli("exec", "-u", demo / "sales.csv", demo / "analyse_sales.py", cwd=tmp_path)
    rows = [line.split(",") for line in (demo / "sales.csv").read_text().splitlines()]
    north = sum(int(row[2]) for row in rows if row[1] == "North")
    assert re.search(rf"North +{north:,} ", done.stdout)
    assert Image.open(tmp_path / "figure-1.png").width > 500


def test_exec_writes_an_executed_notebook(bridge, tmp_path):
    cells = [
        new_markdown_cell("# Título"),
        new_code_cell("x = 2\nprint(x)", metadata={"big": 10**30}),
        new_code_cell(""),
        new_code_cell("1 / 0", metadata={"tags": ["raises-exception"]}),
        new_code_cell(f"{CHART}; 'x' * x"),
        new_code_cell("raise SystemError"),
        new_code_cell("print('never')", execution_count=9),
    ]
    nbformat.write(new_notebook(cells=cells), tmp_path / "report.ipynb")
    assert bridge.cli("exec", "report.ipynb", cwd=tmp_path, check=False).returncode == 1

    executed = nbformat.read(tmp_path / "report.executed.ipynb", 4)
    nbformat.validate(executed)
    for field in ("id", "source", "metadata"):
        assert [cell[field] for cell in executed.cells] == [cell[field] for cell in cells]
    code_cells = executed.cells[1:]
    assert [cell.execution_count for cell in code_cells] == [1, None, 2, 3, 4, None]
    assert code_cells[0].outputs[0].text == "2\n"
    assert "image/png" in code_cells[3].outputs[0].data
    assert code_cells[3].outputs[1].data["text/plain"] == "'xx'"
    assert code_cells[4].outputs[0].ename == "SystemError"

    (tmp_path / "cut.ipynb").write_text('{"cells": [')
    assert "not valid JSON" in bridge.cli("exec", tmp_path / "cut.ipynb", check=False).stderr


def test_ctrl_c_deletes_the_sandbox_that_exec_made(bridge):
    before = bridge.sandbox_ids()
    with start("exec", "-c", "import time; print('go'); time.sleep(600)", env=bridge.env) as run:
        assert run.stdout.readline() == "go\n"
        run.terminate()
        assert run.wait(60) == -signal.SIGTERM
    assert bridge.sandbox_ids() <= before


def test_exec_ends_when_its_output_is_closed(bridge):
    with start("exec", "-c", "while True: print('more')", env=bridge.env) as run:
        assert run.stdout.readline() == "more\n"
        run.stdout.close()
        assert run.wait(30) == 1


def test_exec_rides_out_a_restart_of_the_bridge_and_can_still_be_interrupted(start_bridge):
    bridge = start_bridge("--preload", "none")
    sandbox = bridge.create(templateID="base")
    code = f"print(1)\n{wait_for('go')}print(2)"
    code += "\ntime.sleep(600)"
    with start("exec", "-s", sandbox.id, "-c", code, env=bridge.env) as run:
        assert run.stdout.readline() == "1\n"
        bridge.signal(signal.SIGKILL)
        bridge.start()
        bridge.cli("cp", "-", f"{sandbox.id}:go", input="")
        assert run.stdout.readline() == "2\n"
        run.terminate()
        assert (run.stdout.read(), run.wait()) == ("", -signal.SIGTERM)
    assert sandbox.run("time.__name__", timeout_ms=20_000).text == "time"


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_private_bridge_leaves_nothing_behind(no_bridge, is_killed):
    code = f"import time; print('go'); time.sleep({600 if is_killed else 0})"
    with start("exec", "-t", "base", "-c", code, env=no_bridge.env) as run:
        assert run.stdout.readline() == "go\n"
        if is_killed:
            assert no_bridge.processes()
            run.kill()
            wait_until(lambda: not list(no_bridge.folder.iterdir()), "the folder to go")
        else:
            assert run.wait() == 0
    assert not list(no_bridge.folder.iterdir())
    wait_until(lambda: not no_bridge.processes(), "its processes to end")


@pytest.mark.full
def test_an_ordinary_user_gets_a_private_bridge():
    unstarted = harness.Bridge(ordinary_user=True)
    with contextlib.closing(unstarted):
        env = unstarted.env | {"CELLBRIDGE_URL": "", "TMPDIR": str(unstarted.home)}
        assert unstarted.cli("exec", "-c", "6 * 7", env=env).stdout == "42\n"
        assert not list(unstarted.home.glob("cellbridge-*"))


def test_other_commands_say_that_no_bridge_is_running(bridge, no_bridge):
    assert "cellbridge serve" in bridge.cli("create", env=no_bridge.env, check=False).stderr


def test_a_sandbox_through_its_life(start_bridge):
    cli = start_bridge().cli

    def states(*arguments):
        rows = json.loads(cli("list", "--json", *arguments).stdout)
        return {row["sandboxID"]: row["lifecycleState"] for row in rows}

    one = cli("create", "-m", "job=a&b %41\x1b", "-e", "WORD=hi").stdout.strip()
    cli("exec", "-s", one, "-c", "import os; x = os.environ['WORD']; lazy = (c for c in x)")
    assert re.search(rf"{one} +running +data-analysis +\d+\w +job=a&b %41\?\n", cli("list").stdout)
    cli("pause", one)
    assert states("-m", "job=a&b %41\x1b") == {one: "paused"}
    assert states("-m", "job=other") == {}
    cli("resume", one)
    assert "not kept: lazy" in cli("hibernate", one).stderr

    copies = cli("fork", "-n2", "--fresh-seeds", one).stdout.split()
    draw = "import random; random.random()"
    assert len({cli("exec", "-s", copy, "-c", draw).stdout for copy in copies}) == 2
    assert states() == {one: "hibernated"} | dict.fromkeys(copies, "running")
    snapshot = cli("snapshot", "create", "--name", "loaded", copies[0]).stdout.strip()
    assert cli("exec", "-t", "loaded", "-c", "x").stdout == "hi\n"
    assert snapshot in cli("snapshot", "list").stdout
    assert re.search(rf"{one} +hibernated .*B\n", cli("disk").stdout)
    cli("snapshot", "delete", snapshot)

    assert one in cli("prune", "--older-than", "0", "--dry-run").stdout
    assert one not in cli("prune", "--older-than", "1d").stdout
    assert one in states()
    cli("prune", "--older-than", "0")
    assert cli("kill", copies[0], one, copies[1], check=False).returncode == 1
    assert states() == {}
