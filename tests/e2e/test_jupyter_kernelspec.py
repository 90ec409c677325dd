"""Kernels that Jupyter starts from `cellbridge kernelspec install`."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from unittest import mock

import jupyter_kernel_test
import nbformat
import pytest
from nbclient import NotebookClient

import harness
from conformance import Samples
from harness import wait_until
from jupyter_clients import Launched, install_kernelspecs


@pytest.fixture
def launch(bridge, tmp_path):
    """Installs a kernelspec with the given options, and starts it in tmp_path."""

    def start(*options, env=None, **manager_options):
        specs = install_kernelspecs(tmp_path / ".prefix", *options)
        return Launched(specs, tmp_path, env or bridge.env, **manager_options)

    before = bridge.sandbox_ids()
    yield start
    wait_until(lambda: bridge.sandbox_ids() <= before, "the kernel's sandbox to go")


@pytest.fixture(scope="module")
def installed(bridge, tmp_path_factory):
    specs = install_kernelspecs(tmp_path_factory.mktemp("prefix"))
    with mock.patch.dict(os.environ, bridge.env | {"JUPYTER_PATH": str(specs)}):
        yield specs


@pytest.mark.full
@pytest.mark.usefixtures("installed")
class TestConformance(Samples, jupyter_kernel_test.KernelTests):
    kernel_name = "cellbridge-python"


@pytest.mark.usefixtures("installed")
class TestWelcome(jupyter_kernel_test.IopubWelcomeTests):
    kernel_name = "cellbridge-python"
    support_iopub_welcome = True


def test_each_language_gets_a_kernelspec(launch, tmp_path):
    with launch(name="cellbridge-bash") as kernel:
        assert kernel.run("whoami").stream() == "user\n"
    specs = tmp_path / ".prefix/share/jupyter/kernels"
    for language in ("python", "javascript", "bash"):
        spec = json.loads((specs / f"cellbridge-{language}/kernel.json").read_text())
        assert spec["language"] == language


@pytest.mark.parametrize("way", ["message", "signal"])
def test_interrupt_keeps_the_variables(launch, way):
    with launch() as kernel:
        cell = kernel.start("kept = 5; print('on')\nwhile True: pass")
        kernel.until(cell, "stream")
        if way == "message":
            kernel.manager.interrupt_kernel()
        else:
            kernel.manager.signal_kernel(signal.SIGINT)
        assert kernel.finish(cell).content["ename"] == "KeyboardInterrupt"
        assert kernel.run("kept").text == "5"


@pytest.mark.parametrize(("now", "transport"), [(False, "tcp"), (True, "tcp"), (False, "ipc")])
def test_restart_clears_variables_and_keeps_files(launch, now, transport):
    with tempfile.TemporaryDirectory() as short:
        address = {"transport": "ipc", "ip": f"{short}/k"} if transport == "ipc" else {}
        with launch(**address) as kernel:
            kernel.run("x = open('made.txt', 'w').write('kept')")
            kernel.restart(now)
            assert kernel.run("'x' in dir(), open('made.txt').read()").text == "(False, 'kept')"
        assert os.listdir(short) == []


def test_shutdown_deletes_the_sandbox_before_it_returns(launch, bridge):
    before = bridge.sandbox_ids()
    with launch():
        (made,) = bridge.sandbox_ids() - before
    assert made not in bridge.sandbox_ids()


@pytest.mark.full
def test_a_killed_launcher_leaves_no_sandbox(launch, bridge):
    before = bridge.sandbox_ids()
    kernel = launch()
    (made,) = bridge.sandbox_ids() - before
    kernel.client.stop_channels()
    kernel.manager.shutdown_kernel(now=True)
    wait_until(lambda: made not in bridge.sandbox_ids())


def test_the_kernel_ends_with_the_jupyter_that_started_it(installed, bridge, tmp_path):
    before = bridge.sandbox_ids()
    script = (
        "import jupyter_client.manager as m, os\n"
        "kept = m.start_new_kernel(kernel_name='cellbridge-python')\n"
        "print('started', flush=True); os._exit(0)"
    )
    # The output ends only once the launcher and its provisioner have gone too.
    env = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=100, env=env)
    assert done.stdout == b"started\n" and bridge.sandbox_ids() <= before


def test_a_failed_download_keeps_the_sandbox(launch, bridge, tmp_path):
    (tmp_path / "out").write_text("a file, where a folder is to go")
    before = bridge.sandbox_ids()
    with launch("--download", "out") as kernel:
        kernel.run("!mkdir out; echo result > out/r.txt")
    (kept,) = bridge.sandbox_ids() - before
    bridge.request("DELETE", f"/sandboxes/{kept}").expect(204)


def test_a_killed_sandbox_ends_the_kernel_and_a_restart_begins_afresh(launch, bridge):
    before = bridge.sandbox_ids()
    with launch() as kernel:
        (made,) = bridge.sandbox_ids() - before
        bridge.request("DELETE", f"/sandboxes/{made}").expect(204)
        wait_until(lambda: not kernel.manager.is_alive())
        kernel.restart(now=True)
        assert kernel.run("1 + 1").text == "2"


def test_with_no_bridge_a_private_one_comes_and_goes(launch, no_bridge):
    with launch(env=no_bridge.env) as kernel:
        assert kernel.run("import os; os.getcwd()").text == "'/home/user'"
        assert os.listdir(no_bridge.folder)
    assert os.listdir(no_bridge.folder) == []


def test_named_files_go_in_and_come_out_under_their_own_paths(launch, bridge, tmp_path):
    (tmp_path / "data/deep").mkdir(parents=True)
    for name in ("a b.csv", "notes.txt", "private.key", "data/deep/c.txt", "data/.env"):
        (tmp_path / name).write_text(name)
    listing = "import pathlib; sorted(str(p) for p in pathlib.Path().rglob('*.*') if p.is_file())"
    options = ("--upload", "*.csv", "--upload", "data", "--upload", "absent", "--download", "out")
    with launch(*options, env=bridge.env | {"CELLBRIDGE_UPLOAD": "notes.txt"}) as kernel:
        found = kernel.run(listing).text
        assert all(name in found for name in ("'a b.csv'", "'notes.txt'", "'data/deep/c.txt'"))
        assert "private.key" not in found and ".env" not in found

        kernel.run("!echo edited > notes.txt; mkdir out; echo result > out/r.txt")
        (tmp_path / "later.csv").write_text("later")
        kernel.restart()
        assert kernel.run("!cat later.csv notes.txt").stream().strip() == "lateredited"
    assert (tmp_path / "out/r.txt").read_text() == "result\n"


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and ".prefix" not in path.parts)
    return {str(path.relative_to(folder)): path.read_text() for path in found}


def write_files(folder, text, names):
    for name in names.split():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def write_in_kernel(kernel, text, names):
    code = f"for name in {names.split()}: open(name, 'w').write({text!r})"
    kernel.run(f"!mkdir -p .git\n{code}")


def test_shutdown_loses_no_edit_on_either_side(launch, tmp_path):
    write_files(tmp_path, "old", "a.ipynb d/host.py there both.csv deleted same .env .git/HEAD")
    (tmp_path / "link").symlink_to("same")
    with launch("--upload", ".", "--download", ".") as kernel:
        write_files(tmp_path, "host", "a.ipynb d/host.py both.csv new")
        (tmp_path / "deleted").unlink()
        write_in_kernel(kernel, "cell", "there both.csv new result link .env .git/HEAD")
    expected = {
        "old": "same link .env .git/HEAD",
        "host": "a.ipynb d/host.py both.csv new",
        "cell": "there result both.sandbox-1.csv new.sandbox-1 link.sandbox-1 .env.sandbox-1 "
        ".git.sandbox-1/HEAD",
    }
    found = files_in(tmp_path)
    assert {name: found.pop(name, None) for name in " ".join(expected.values()).split()} == {
        name: text for text, names in expected.items() for name in names.split()
    }
    assert [name for name in found if not name.startswith(".")] == []


def test_a_restart_loses_no_edit_on_either_side(launch, tmp_path):
    write_files(tmp_path, "old", "host both touched result .git/HEAD .named/a")
    with launch("--upload", "[hbt]*", "--upload", ".named", "--download", ".") as kernel:
        write_in_kernel(kernel, "cell", "both touched result .git/HEAD .named/a")
        write_files(tmp_path, "host", "host both")
        (tmp_path / "touched").touch()
        kernel.restart()
        seen = kernel.run("!cat host both both.sandbox-1 touched").stream().strip()
        assert seen == "hosthostcellcell"
    expected = dict.fromkeys(["both.sandbox-1", "touched", "result", ".named/a"], "cell")
    expected |= {".git/HEAD": "old", ".git.sandbox-1/HEAD": "cell"}
    assert files_in(tmp_path).items() >= (expected | {"host": "host", "both": "host"}).items()


def test_joining_a_sandbox_overwrites_none_of_its_work(sandbox, launch, tmp_path):
    write_files(tmp_path, "host", "a.txt same.txt")
    sandbox.run("!printf agent > a.txt; printf host > same.txt")
    with launch("--sandbox", sandbox.id, "--upload", "."):
        pass
    listed = sandbox.shell("grep . *.txt | sort")[1].split()
    assert listed == ["a.sandbox-1.txt:agent", "a.txt:host", "same.txt:host"]


def test_exec_does_not_undo_an_edit_made_while_its_cell_ran(bridge, sandbox, tmp_path):
    write_files(tmp_path, "old", "host there")
    code = "printf cell > there; echo started; until [ -e go ]; do sleep 0.02; done; rm go"
    command = [*bridge.command, "exec", "-s", sandbox.id, "-l", "bash", "-u", ".", "-d", "."]
    with subprocess.Popen(
        [*command, "-c", code], cwd=tmp_path, env=bridge.env, stdout=subprocess.PIPE
    ) as running:
        assert running.stdout.readline() == b"started\n"
        write_files(tmp_path, "host", "host")
        sandbox.request("POST", "/files?path=go", b"").expect(200)
    assert running.returncode == 0
    assert files_in(tmp_path).items() >= {"host": "host", "there": "cell"}.items()


def test_a_joined_sandbox_keeps_its_variables_when_the_notebook_closes(sandbox, launch):
    sandbox.run("by_agent = 6")
    with launch("--name", "agent", "--sandbox", sandbox.id, name="agent-python") as kernel:
        kernel.run("by_person = by_agent * 7")
    assert sandbox.run("by_person").text == "42"


def test_a_kernel_that_cannot_start_says_why(bridge, tmp_path):
    file = tmp_path / "connection.json"
    ports = {f"{name}_port": n for n, name in enumerate(("shell", "iopub", "stdin", "control"), 1)}
    info = ports | {"hb_port": 5, "key": "k", "transport": "ipc", "ip": "k"}
    file.write_text(json.dumps(info))
    failed = bridge.cli("kernel", "--sandbox", "missing", file, check=False, cwd=tmp_path)
    assert failed.returncode == 1 and "missing" in failed.stderr and "not found" in failed.stderr
    assert os.listdir(tmp_path) == [file.name]


ANALYSIS = [
    "import numpy as np, pandas as pd, matplotlib.pyplot as plt\n%matplotlib inline",
    "sales = pd.read_csv('sales.csv'); print(len(sales), 'rows'); sales",
    "totals = sales.groupby('city').amount.sum(); totals",
    "totals.plot.bar(); plt.show()",
    "np.linalg.inv(np.array([[2.0, 0], [0, 4]]))",
    "import sys; print('to stderr, é', file=sys.stderr)",
    "from IPython.display import *; display(Markdown('**b**'), Math('x^2'), JSON({'a': [1]}))",
    "handle = display('first', display_id=True); handle.update('second')",
    "print('gone'); clear_output(); print('stays')",
    "%%writefile helper.py\ndef twice(x): return 2 * x",
    "import helper; helper.twice(21)",
    "import asyncio; await asyncio.sleep(0); {'k': {1, 2}}",
    "sales['nope']",
    "_, len(In)",
]


def comparable(output):
    """Without what differs by right: tracebacks, image bytes, and extra types for agents."""
    if output.output_type == "error":
        return output.ename, output.evalue
    if output.output_type == "stream":
        return output.name, output.text
    data = {kind: value for kind, value in output.data.items() if not re.search("e2b|cellb", kind)}
    if "image/png" in data:
        data["image/png"] = data["image/png"][:10]
    return output.output_type, output.get("execution_count"), data


@pytest.mark.full
@pytest.mark.usefixtures("installed")
class TestNotebookRunners:
    @pytest.fixture(autouse=True)
    def data(self, tmp_path, monkeypatch):
        (tmp_path / "sales.csv").write_text("city,amount\nOslo,4\nLima,9\nOslo,1\n")
        monkeypatch.setenv("CELLBRIDGE_UPLOAD", "*.csv")
        monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))

    def test_nbclient_gets_what_it_gets_from_ipykernel(self, tmp_path):
        def outputs(kernel_name):
            book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, ANALYSIS)))
            options = {"allow_errors": True, "coalesce_streams": True}
            resources = {"metadata": {"path": tmp_path}}
            NotebookClient(book, kernel_name=kernel_name, resources=resources, **options).execute()
            nbformat.validate(book)
            return [[comparable(output) for output in cell.outputs] for cell in book.cells]

        ours = outputs("cellbridge-python")
        assert not (tmp_path / "helper.py").exists()
        assert ours == outputs("python3")
        assert sum(map(len, ours)) >= len(ANALYSIS)

    def test_papermill_passes_parameters(self, tmp_path):
        cells = [
            nbformat.v4.new_code_cell("factor = 1", metadata={"tags": ["parameters"]}),
            nbformat.v4.new_code_cell("len(open('sales.csv').readlines()) * factor"),
        ]
        book = nbformat.v4.new_notebook(cells=cells, metadata={"language_info": {"name": "python"}})
        nbformat.write(book, tmp_path / "in.ipynb")
        command = "-m papermill in.ipynb out.ipynb -k cellbridge-python -p factor 10"
        subprocess.run([sys.executable, *command.split()], cwd=tmp_path, check=True)
        done = nbformat.read(tmp_path / "out.ipynb", as_version=4)
        assert done.cells[-1].outputs[0].data["text/plain"] == "40"

    def test_jupyter_run_may_append_its_own_arguments(self, tmp_path):
        (tmp_path / "cell.py").write_text("print(6 * 7)")
        command = "-m jupyter_client.runapp --kernel cellbridge-python cell.py"
        assert subprocess.check_output([sys.executable, *command.split()], cwd=tmp_path) == b"42\n"


def test_install_refuses_a_name_that_is_a_path(tmp_path):
    command = [harness.BINARY, "kernelspec", "install", "--prefix", tmp_path, "--name", "../up"]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 2 and "--name takes" in refused.stderr
    assert os.listdir(tmp_path) == []
