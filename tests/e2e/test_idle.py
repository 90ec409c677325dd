"""Waiting changes nothing: a sandbox that was left alone answers as one that never slept."""

import pytest

import harness
from harness import Bridge
from lifetime_helpers import await_state, connect, info, post
from supervised import ending

# Each is a cell that sets some state up, and an expression that shows it.
STATES = {
    "a table in DuckDB": (
        "import duckdb, pandas as pd; duckdb.sql('create table t as select 1 as a')\n"
        "t = pd.DataFrame({'a': [2]})",
        "duckdb.sql('select a from t').fetchall()",
    ),
    "a working thread": (
        "import queue, threading; asked, answered = queue.Queue(), queue.Queue()\n"
        "threading.Thread(target=lambda: answered.put(asked.get() * 2), daemon=True).start()",
        "asked.put(21) or answered.get(timeout=20)",
    ),
    "a waiting task": (
        "import asyncio; task = asyncio.ensure_future(asyncio.sleep(1000))",
        "task.done()",
    ),
    "a server in a thread": (
        "import http.server as web, threading, urllib.request\n"
        "server = web.HTTPServer(('127.0.0.1', 0), web.SimpleHTTPRequestHandler)\n"
        "threading.Thread(target=server.serve_forever, daemon=True).start()\n"
        "direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))",
        "direct.open(f'http://127.0.0.1:{server.server_port}').status",
    ),
    "a module that writes a file": (
        """open('prep.py', 'w').write("open('out.csv', 'w').write('head')")\n"""
        "import prep; open('out.csv', 'a').write(' more')",
        "open('out.csv').read()",
    ),
    "a module's variable": (
        "open('cfg.py', 'w').write('RATE = 0.1')\n"
        "import importlib; importlib.invalidate_caches(); import cfg; cfg.RATE = 0.25",
        "cfg.RATE",
    ),
    "the umask": ("import os; os.umask(0o077)", "os.umask(0o077)"),
    "signal handlers": (
        "import signal; heard = []\n"
        "for each in (signal.SIGALRM, signal.SIGUSR1):\n"
        "    signal.signal(each, lambda number, _: heard.append(number))",
        "signal.raise_signal(signal.SIGALRM) or heard",
    ),
    "a patched library": (
        "import tqdm; tqdm.tqdm.pandas(disable=True)",
        "pd.Series([1]).progress_apply(str).tolist()",
    ),
    "a magic": ("%pylab --no-import-all", "np.pi"),
    "a closed workbook": (
        "with pd.ExcelWriter('a.xlsx') as w: t.to_excel(w)",
        "list(w.sheets)",
    ),
    "a child process": (
        "import subprocess as sp; cat = sp.Popen('cat', stdin=sp.PIPE, stdout=sp.PIPE, text=True)",
        "cat.communicate('alive')",
    ),
    "a process that was stopped": (
        "halted = sp.Popen(['sleep', '1000']); halted.send_signal(signal.SIGSTOP)\n"
        "os.waitpid(halted.pid, os.WUNTRACED)",
        "open(f'/proc/{halted.pid}/stat').read().split()[2]",
    ),
    "a shell's foreground job": (
        "import pty; screen, terminal = pty.openpty()\n"
        "job = '(echo ready; read line; echo job got $line); echo shell went on; exit'\n"
        "shell = sp.Popen(['setsid', '-c', 'bash', '--norc', '-ic', job],\n"
        "                 stdin=terminal, stderr=terminal, stdout=sp.PIPE, text=True)\n"
        "shell.stdout.readline()",
        "os.write(screen, b'this\\n') and shell.stdout.readline()",
    ),
    "shared memory": ("open('/dev/shm/note', 'w').write('here')", "open('/dev/shm/note').read()"),
}


@pytest.fixture(scope="module")
def bridge(ordinary_user):
    with Bridge(ordinary_user=ordinary_user) as started:
        yield started


def prepared(bridge):
    sandbox = bridge.create()
    for setup, _ in STATES.values():
        sandbox.run(setup)
    sandbox.run("kept=7", language="bash")
    return sandbox


def answers(sandbox):
    cells = {name: sandbox.run(probe) for name, (_, probe) in STATES.items()}
    cells["Bash"] = sandbox.run("echo $kept", language="bash")
    return {
        name: (cell.text, cell.stdout, ending(cell)["variables"], ending(cell)["execution_count"])
        for name, cell in cells.items()
    }


def test_a_deadline_a_park_and_a_pause_change_nothing(bridge):
    with prepared(bridge) as control, prepared(bridge) as left:
        post(left, "timeout", timeout=0).expect(204)
        asleep = "hibernated" if harness.ISOLATION == "gvisor" else "paused"
        await_state(left, asleep)
        connect(left).expect(201)
        assert post(left, "park").expect(200).json == {"state": asleep, "notKept": []}
        connect(left).expect(201)
        post(left, "pause").expect(204)
        connect(left).expect(201)
        expected = answers(control)
        assert expected["a table in DuckDB"][0] == "[(1,)]"
        found = answers(left)
        assert {name: found[name] for name in found if found[name] != expected[name]} == {}


@pytest.mark.namespaces
def test_state_that_a_checkpoint_could_hold_is_paused_all_the_same(bridge):
    with bridge.create(templateID="base") as sandbox:
        sandbox.run("import os; os.umask(0o077)")
        post(sandbox, "timeout", timeout=1).expect(204)
        await_state(sandbox, "paused")
        assert info(sandbox)["parked"]
        connect(sandbox).expect(201)
        assert sandbox.value("os.umask(0)") == 0o077
