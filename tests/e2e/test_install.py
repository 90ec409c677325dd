"""`make install`, `make deb`, and installing the Python client."""

import gzip
import os
import shutil
import sys
from pathlib import Path

import h11
import pytest
from PIL import Image

from harness import BUILD, IS_ROOT, ROOT, TEMPLATES, Bridge, run

pytestmark = pytest.mark.full

CHART = "import matplotlib.pyplot as plt; plt.plot([1, 4, 9]); plt.show()"


def make(*arguments):
    return run("make", f"BUILD={os.path.relpath(BUILD, ROOT)}", *arguments, cwd=ROOT, umask=0o077)


def run_without_checkout(no_bridge, *command):
    """In a mount namespace where an empty folder lies over the checkout."""
    store = no_bridge.folder / "templates"
    store.mkdir(exist_ok=True)
    as_self = [] if IS_ROOT else ["--map-current-user", "--keep-caps"]
    script = (
        'mount --bind "$1" "$2" && mount -t tmpfs none "$3" && shift 3 && '
        'exec setpriv --ambient-caps=-all --inh-caps=-all "$@"'
    )
    hidden = ["unshare", *as_self, "--mount", "sh", "-c", script, "sh", TEMPLATES, store, ROOT]
    env = no_bridge.env | {"CELLBRIDGE_TEMPLATE_DIR": str(store)}
    return run(*hidden, *command, env=env, cwd=no_bridge.folder)


def assert_it_draws_a_chart(no_bridge, program):
    run_without_checkout(no_bridge, program, "exec", "-c", CHART)
    assert Image.open(no_bridge.folder / "figure-1.png").width > 300


def test_make_install_honours_prefix_and_destdir(no_bridge):
    staged = no_bridge.folder / "staged here"
    make("install", f"DESTDIR={staged}", "PREFIX=/opt/cb")
    prefix = staged / "opt/cb"
    for path in prefix.rglob("*"):
        assert not path.is_symlink()
        assert path.stat().st_mode & 0o004, f"{path} is not for everyone to read"
    unit = (prefix / "lib/systemd/system/cellbridge.service").read_text()
    for command in ("template build data-analysis", "template build base", "serve"):
        assert f"/opt/cb/bin/cellbridge {command}" in unit
    manual = run("man", "--warnings", "-l", prefix / "share/man/man1/cellbridge.1")
    assert ("cellbridge exec -c 'import" in manual.stdout, manual.stderr) == (True, "")
    assert_it_draws_a_chart(no_bridge, prefix / "bin/cellbridge")

    make("uninstall", f"DESTDIR={staged}", "PREFIX=/opt/cb")
    assert not [path for path in staged.rglob("*") if path.is_file()]


@pytest.mark.timeout(600)
def test_an_installation_has_a_valid_unit_and_builds_a_private_store_on_first_use(no_bridge):
    prefix, data = no_bridge.folder / "prefix", no_bridge.folder / "data"
    data.mkdir()
    make("install", f"PREFIX={prefix}")
    unit = prefix / "lib/systemd/system/cellbridge.service"
    units = [unit, unit.with_name("cellbridge-sandboxes.service")]
    complaints = run("systemd-analyze", "verify", "--man=no", *units).stderr
    assert not any(each.name in complaints for each in units)

    # The default place is beneath /var/lib for root, and beneath $XDG_DATA_HOME for others.
    in_data = ["sh", "-c", 'mount --bind "$0" /var/lib && exec "$@"', data] if IS_ROOT else []
    by_default = [*in_data, "env", "-u", "CELLBRIDGE_TEMPLATE_DIR", f"XDG_DATA_HOME={data}"]
    program = [*by_default, prefix / "bin/cellbridge"]
    done = run_without_checkout(no_bridge, *program, "exec", "-t", "base", "-c", "6 * 7")
    assert done.stdout == "42\n"
    assert "Building the template" in done.stderr
    store = data / "cellbridge/templates"
    assert (store / "base/current").exists()
    assert {folder.stat().st_mode & 0o077 for folder in store.iterdir()} == {0}


def test_the_debian_package(no_bridge):
    make("deb", f"DEB_DIR={no_bridge.folder}")
    (package,) = no_bridge.folder.glob("cellbridge_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    assert all(name in depends for name in ("libzmq5", "libseccomp2", "python3-venv", "nodejs"))

    run("dpkg-deb", "--extract", package, no_bridge.folder / "root")
    assert (no_bridge.folder / "root/usr/lib/systemd/system/cellbridge.service").exists()
    assert_it_draws_a_chart(no_bridge, no_bridge.folder / "root/usr/bin/cellbridge")

    installed = Bridge("--preload", "none")
    installed.command = [str(no_bridge.folder / "root/usr/bin/cellbridge")]
    with installed:
        library = installed.request("GET", "/console/lib/novnc/core/rfb.js").expect(200)
        assert b"class RFB" in gzip.decompress(library.body)
        cached = {"If-None-Match": library.headers["ETag"]}
        installed.request("GET", "/console/lib/novnc/core/rfb.js", None, cached).expect(304)
        installed.request("GET", "/console/lib/novnc/core").expect(404)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_client_installs(bridge, tmp_path, source):
    repository, site = tmp_path / "repository", tmp_path / "site"
    shutil.copytree(ROOT / "clients", repository / "clients")
    if source == "wheel":
        build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path]
        run(*build, repository / "clients/python")
        (requirement,) = tmp_path.glob("cellbridge-*-py3-none-any.whl")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
            run(*git, *step, cwd=repository)
        requirement = f"git+file://{repository}#subdirectory=clients/python"
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    run(*pip, "--no-deps", "--target", site, requirement)
    (site / "h11").symlink_to(Path(h11.__file__).parent)

    assert (site / "cellbridge/py.typed").exists()
    (metadata,) = site.glob("cellbridge-*.dist-info")
    assert bridge.cli("--version").stdout.split()[1] in metadata.name
    assert "Requires-Dist: h11" in (metadata / "METADATA").read_text()
    script = (
        "from cellbridge import CodeInterpreter\n"
        "with CodeInterpreter() as s: print(s.notebook.exec_cell('6 * 7').text)"
    )
    env = bridge.env | {"PYTHONPATH": str(site)}
    assert run(sys.executable, "-S", "-c", script, env=env, cwd=tmp_path).stdout == "42\n"
