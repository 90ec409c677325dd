"""Templates on a real Debian or Ubuntu root, in place of the host's system folders."""

import platform
import shutil
from pathlib import Path

import pytest

import harness
import local_packages
from harness import run
from lifetime_helpers import upload
from template_store import Store, empty_store

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

MAKE_PACKAGE = """
mkdir -p hello/DEBIAN hello/usr/bin
printf '#!/bin/sh\\necho hello\\n' > hello/usr/bin/say-hello && chmod +x hello/usr/bin/say-hello
printf '%s\\n' 'Package: say-hello' 'Version: 1' 'Architecture: all' 'Maintainer: none' \\
    'Description: says hello' > hello/DEBIAN/control
dpkg-deb --root-owner-group --build hello >/dev/null
"""
SERVE_OVER_TLS = """
import http.server, ssl, threading
server = http.server.HTTPServer(('127.0.0.1', 8443), http.server.SimpleHTTPRequestHandler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('private.crt', 'private.key')
server.socket = tls.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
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


def test_cells_run_and_root_installs_system_packages(rootfs):
    with Store() as store:
        source = store.home / "root.tar.gz"
        run("tar", "-c", "-I", "gzip -1", "-f", source, "-C", rootfs, ".")
        recipe = f"""
            rootfs: {source}
            files: {{template.yaml: /usr/share/recipe}}
            setup: apt-get update -qq && apt-get install -qq --no-install-recommends openssh-client
        """
        folder = store.recipe("debian", recipe)
        store.build(folder)
        assert "up to date" in store.build(folder)

        with store.bridge() as bridge, bridge.create(templateID="debian") as sandbox:
            assert sandbox.run("import sqlite3, ssl, ctypes, lzma, bz2; 6 * 7").text == "42"
            assert sandbox.shell("ssh -V && getent group _ssh && test -f /usr/share/recipe")[0] == 0
            assert sandbox.shell("command -v gcc")[0] != 0, "the host's /usr is showing"
            install = f"{MAKE_PACKAGE}\nsudo apt-get install -qq ./hello.deb >/dev/null"
            sandbox.run(install, language="bash")
            assert sandbox.run("say-hello; whoami", language="bash").stdout == "hello\nuser\n"
            with bridge.create(templateID="debian") as other:
                assert other.shell("say-hello")[0] == 127


def host_that_trusts(certificate):
    """Runs a command as if the host had that authority too, and changes nothing for others."""
    bundle = Path("/etc/ssl/certs/ca-certificates.crt")
    authorities = Path("/usr/local/share/ca-certificates")
    own = certificate.parent
    (own / "bundle").write_text(bundle.read_text() + certificate.read_text())
    shutil.copy(certificate, shutil.copytree(authorities, own / "authorities"))
    mounts = f"mount --bind {own}/bundle {bundle} && mount --bind {own}/authorities {authorities}"
    return ["unshare", "--mount", "sh", "-c", f'{mounts} && exec "$@"', "sh"]


def test_a_root_with_certificates_of_its_own_trusts_the_hosts_private_authority(rootfs, tmp_path):
    certificate, key = tmp_path / "private.crt", tmp_path / "private.key"
    name = ["-subj", "/CN=private", "-addext", "subjectAltName=IP:127.0.0.1"]
    run("openssl", "req", "-x509", "-nodes", *name, "-out", certificate, "-keyout", key)
    wheel = local_packages.wheel(tmp_path, "greeting", "1.0", "")
    download = f"pip download --no-cache-dir --retries 0 https://127.0.0.1:8443/{wheel.name} -d got"
    with Store() as store:
        setup = "apt-get update -qq && apt-get install -qq ca-certificates"
        store.build(store.recipe("public", f"rootfs: {rootfs}\nsetup: {setup}"))
        assert "up to date" in store.build(store.home / "public")
        build = [harness.BINARY, "template", "build", store.recipe("private", "extends: public")]
        run(*host_that_trusts(certificate), *build, env=store.env)

        with harness.Bridge("--preload", "none", "--no-network", templates=store.path) as bridge:
            public, private = (bridge.create(templateID=name) for name in ("public", "private"))
            for sandbox in (public, private):
                for file in (certificate, key, wheel):
                    upload(sandbox, file.name, file.read_bytes()).expect(200)
                sandbox.run(SERVE_OVER_TLS)
            assert "CERTIFICATE_VERIFY_FAILED" in public.shell(download)[1]
            assert "Successfully downloaded" in private.shell(download)[1]
            renewed = private.shell(f"sudo update-ca-certificates --fresh && {download}")
            assert "Successfully downloaded" in renewed[1]


def test_an_ordinary_user_installs_a_package_that_gives_files_away(rootfs, start_bridge, tmp_path):
    bridge = start_bridge("--preload", "none", templates=empty_store(tmp_path), ordinary_user=True)
    recipe = bridge.home / "mine"
    recipe.mkdir()
    run("tar", "-cf", recipe / "root.tar", "-C", rootfs, ".")
    setup = "apt-get update -qq && apt-get install -qq --no-install-recommends openssh-client"
    (recipe / "template.yaml").write_text(f"rootfs: root.tar\nsetup: {setup}")
    bridge.cli("template", "build", recipe, timeout=500)
    with bridge.create(templateID="mine") as sandbox:
        assert sandbox.shell("ssh -V")[0] == 0
