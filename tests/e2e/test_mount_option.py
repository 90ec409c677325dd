"""--mount on the command line and in kernelspecs, and `mounts=` in the Python client."""

import asyncio
import json
import os
import shutil
import tempfile
from pathlib import Path

import nbformat
import pytest
from mcp import Client, StdioServerParameters

import harness
from cellbridge import CodeInterpreter
from harness import BINARY
from jupyter_clients import Launched, install_kernelspecs


@pytest.fixture(scope="module")
def allowed():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        yield Path(name)


@pytest.fixture(scope="module")
def bridge(allowed):
    with harness.Bridge("--allow-mount", allowed) as own:
        yield own


@pytest.fixture
def project(allowed):
    folder = Path(tempfile.mkdtemp(dir=allowed, prefix="a project é"))
    (folder / "data/raw").mkdir(parents=True)
    (folder / "data/raw/in.txt").write_text("raw")
    return folder


FORMS = [
    (".", "/home/user", False),
    ("./data/raw/", "/home/user/data/raw", False),
    ("data:RO", "/home/user/data", True),
    ("{project}/data/raw", "/home/user/raw", False),
    ("data/../data/raw:/in/:ro", "/in", True),
    ("~/data:/in:rw", "/in", False),
]


@pytest.mark.parametrize(("typed", "path", "read_only"), FORMS)
def test_the_command_and_the_client_read_a_mount_alike(
    bridge_env, project, monkeypatch, typed, path, read_only
):
    monkeypatch.chdir(project)
    monkeypatch.setenv("HOME", str(project))
    typed = typed.format(project=project)
    made = bridge_env.cli("create", "-t", "base", "--mount", typed).stdout.strip()
    with CodeInterpreter("base", mounts=[typed]) as sandbox:
        ours, theirs = (
            bridge_env.request("GET", f"/sandboxes/{each}").json["mounts"]
            for each in (made, sandbox.id)
        )
    bridge_env.cli("kill", made)
    assert ours == theirs
    assert [(mount["path"], mount["readOnly"]) for mount in ours] == [(path, read_only)]


@pytest.mark.parametrize("typed", ["", ":/in", "data:readonly", "data:/in:ro,z"])
def test_a_mistyped_mount_is_refused(bridge_env, typed):
    refused = bridge_env.cli("create", "--mount", typed, check=False)
    assert refused.returncode == 2 and "HOST[:GUEST][:ro]" in refused.stderr
    with pytest.raises(ValueError, match="HOST"):
        CodeInterpreter(mounts=[typed])


def test_a_link_that_a_sandbox_could_have_made_is_not_mounted(bridge_env, project, monkeypatch):
    monkeypatch.chdir(project)
    (project / "link").symlink_to(project.parent)
    refused = bridge_env.cli("create", "--mount", ".", "--mount", "link:/in", check=False)
    assert "link that the sandbox could change" in refused.stderr
    with pytest.raises(ValueError, match="could change"):
        CodeInterpreter(mounts=[".", "link:/in"])


def test_exec_works_in_place_on_a_private_bridge(no_bridge, project):
    code = "import shutil; shutil.copy('data/raw/in.txt', 'out.txt')"
    command = [BINARY, "exec", "-t", "base", "--mount", ".", "-c", code]
    done = harness.run(*command, cwd=project, env=no_bridge.env)
    assert (project / "out.txt").read_text() == "raw" and "--download" not in done.stderr
    printed = harness.run(*command, "--json", cwd=project, env=no_bridge.env).stdout
    assert json.loads(printed.splitlines()[-1])["files"] == [
        {"path": "/home/user/out.txt", "size": 3}
    ]
    refused = harness.run(*command, "-d", "out.txt", cwd=project, env=no_bridge.env, check=False)
    assert refused.returncode == 2 and "no copying" in refused.stderr


def test_exec_does_not_write_a_notebook_through_the_cells_link(bridge, project, tmp_path):
    (tmp_path / "victim").write_text("whole")
    cell = nbformat.v4.new_code_cell(f"!ln -s {tmp_path}/victim a.executed.ipynb")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), project / "a.ipynb")
    bridge.cli("exec", "--mount", ".", "a.ipynb", cwd=project)
    assert (tmp_path / "victim").read_text() == "whole"
    assert nbformat.read(project / "a.executed.ipynb", 4).cells[0].execution_count == 1


def test_mcp_shows_the_folder_and_tells_the_model(bridge, project):
    async def write(*options):
        arguments = ["mcp", "--sandbox", "named", "--mount", *options]
        server = StdioServerParameters(command=str(BINARY), args=arguments, env=bridge.env)
        async with Client(server) as client:
            result = await client.call_tool("write_file", {"path": "/in/new", "content": "new"})
            return client.instructions, result

    instructions, result = asyncio.run(write(f"{project}:/in"))
    assert not result.is_error and (project / "new").read_text() == "new"
    assert f"/in is the user's own folder {project}" in instructions
    _, result = asyncio.run(write(f"{project}:/in:ro"))
    assert result.is_error and "other mounts" in result.content[0].text


@pytest.fixture
def scientist(ordinary_user):
    """A user with no bridge running, a notebook's folder, and a way to start a kernel there."""
    user = harness.Bridge(ordinary_user=ordinary_user)
    folder = user.home / "notebooks"
    folder.mkdir()
    os.chown(folder, user.home.stat().st_uid, user.home.stat().st_gid)
    user.home.chmod(0o755)
    specs = install_kernelspecs(user.home, "--mount", ".")
    path = specs / "kernels/cellbridge-python/kernel.json"
    spec = json.loads(path.read_text())
    # The way to become the other user changes folder, and Jupyter's file is shut to that user.
    script = 'cd "$0" && exec "$@"'
    spec["argv"][:1] = [*user.command[:-1], "sh", "-c", script, str(folder), user.command[-1]]
    share = ["sh", "-c", 'chmod 644 "$0" && exec "$@"', "{connection_file}"]
    path.write_text(json.dumps(spec | {"argv": share + spec["argv"]}))
    env = os.environ | user.own_env | {"CELLBRIDGE_STATE_DIR": str(user.state_dir)}
    yield folder, lambda: Launched(specs, folder, env, connection_file=str(user.home / "k.json"))
    shutil.rmtree(user.home)


def test_a_notebook_works_in_its_own_folder(scientist):
    folder, launch = scientist
    module = folder / "helper.py"
    module.write_text("def answer(): return 1")
    with launch() as kernel:
        kernel.run("%load_ext autoreload\n%autoreload 2")
        assert kernel.run("from helper import answer; answer()").text == "1"
        (folder / "swap").write_text("def answer(): return 42")
        (folder / "swap").replace(module)
        assert kernel.run("answer()").text == "42"
        kernel.run("import pandas as pd; pd.DataFrame({'a': [1]}).to_csv('out.csv')")
        assert (folder / "out.csv").read_text() == ",a\n0,1\n"
        kernel.run("!mkdir -p ${XDG_CACHE_HOME:-~/.cache}/tool")
        kernel.restart()
        assert kernel.run("import helper; helper.answer()").text == "42"
    assert (folder / "out.csv").stat().st_uid == folder.stat().st_uid
    assert set(os.listdir(folder)) - {"__pycache__"} == {"helper.py", "out.csv"}


def test_shutdown_saves_the_results_that_nothing_else_keeps(bridge, project, tmp_path, capfd):
    for name in ("same.csv", "edited.csv"):
        (project / name).write_text("old")
    specs = install_kernelspecs(tmp_path, "--mount", "data", "-u", "*.csv", "-d", "out/")
    written = "edited.csv deep/model.bin out/r data/d .cache/c /tmp/scratch /home/user/é"
    before = bridge.sandbox_ids()
    with Launched(specs, project, bridge.env) as kernel:
        kernel.run(f"!mkdir deep out .cache; echo new | tee {written}; ln -s /etc/passwd link")
    (saved,) = project.glob("unsaved-*")
    found = {str(p.relative_to(saved)): p.read_text() for p in saved.rglob("*") if p.is_file()}
    assert found == dict.fromkeys(["edited.csv", "deep/model.bin", "é"], "new\n")
    assert (project / "edited.csv").read_text() == "old" and bridge.sandbox_ids() == before
    said = capfd.readouterr().err
    assert str(saved) in said and "/tmp/scratch" in said


def test_a_kernel_that_wrote_nothing_leaves_nothing(bridge, project, tmp_path, capfd):
    with Launched(install_kernelspecs(tmp_path), project, bridge.env) as kernel:
        kernel.run("import matplotlib.pyplot as plt; plt.plot([1, 2])")
    assert os.listdir(project) == ["data"] and capfd.readouterr().err == ""
