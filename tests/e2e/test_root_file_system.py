"""Templates on a real Debian or Ubuntu root, in place of the host's system folders."""

import platform

import pytest

import harness
from harness import run
from template_store import Store

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

MAKE_PACKAGE = """
mkdir -p hello/DEBIAN hello/usr/bin
printf '#!/bin/sh\\necho hello\\n' > hello/usr/bin/say-hello && chmod +x hello/usr/bin/say-hello
printf '%s\\n' 'Package: say-hello' 'Version: 1' 'Architecture: all' 'Maintainer: none' \\
    'Description: says hello' > hello/DEBIAN/control
dpkg-deb --root-owner-group --build hello >/dev/null
"""


@pytest.fixture(scope="module")
def rootfs():
    """The host's own release, from the mirror that its apt uses. Kept for the next run."""
    assert harness.IS_ROOT, "debootstrap needs root"
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    root = harness.BUILD / f"debootstrap-{release}"
    if not root.exists():
        where = ["--format", "$(REPO_URI)", f"Release: {release}", "Component: main"]
        mirror = run("apt-get", "indextargets", "--no-release-info", *where).stdout.split()[0]
        draft = root.with_suffix(".draft")
        run("rm", "-rf", "--one-file-system", draft)
        run("unshare", "--mount", "debootstrap", "--variant=minbase", release, draft, mirror)
        draft.rename(root)
    return root


@pytest.mark.parametrize("form", ["folder", "tar"])
def test_cells_run_and_root_installs_system_packages(rootfs, form):
    with Store() as store:
        source = rootfs if form == "folder" else store.home / "root.tar.gz"
        if form == "tar":
            run("tar", "-c", "-I", "gzip -1", "-f", source, "-C", rootfs, ".")
        recipe = f"""
            rootfs: {source}
            files: {{template.yaml: /usr/share/recipe}}
            setup: apt-get update -qq && apt-get install -qq --no-install-recommends ed
        """
        folder = store.recipe("debian", recipe)
        store.build(folder)
        assert "up to date" in store.build(folder)

        with (
            harness.Bridge("--preload", "none", templates=store.path) as bridge,
            bridge.create(templateID="debian") as sandbox,
        ):
            assert sandbox.run("import sqlite3, ssl, ctypes, lzma, bz2; 6 * 7").text == "42"
            assert sandbox.shell("command -v ed && test -f /usr/share/recipe")[0] == 0
            assert sandbox.shell("command -v gcc")[0] != 0, "the host's /usr is showing"
            install = f"{MAKE_PACKAGE}\nsudo apt-get install -qq ./hello.deb >/dev/null"
            sandbox.run(install, language="bash")
            assert sandbox.run("say-hello; whoami", language="bash").stdout == "hello\nuser\n"
            with bridge.create(templateID="debian") as other:
                assert other.shell("say-hello")[0] == 127
