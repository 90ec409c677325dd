"""Templates from container images and Dockerfiles, with real registries on loopback."""

import http.server
import json
import os
import subprocess
import threading
from urllib.request import ProxyHandler, Request, build_opener

import pytest

import harness
import images
import local_packages
from harness import run
from images import Registry, entry, layer, link, oci_layout
from lifetime_helpers import connect, upload
from template_store import bridge, empty_store, store  # noqa: F401

# ruff: noqa: F811

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

APPLICATION = layer(
    entry("app/"),
    entry("app/private", "for 1234", uid=1234, gid=4321, mode=0o640),
    entry("root/", mode=0o700),
    entry("root/.local/lib/python3.11/site-packages/installed_for_root.py"),
    entry("etc/.wh.issue"),
)
SETTINGS = {"Env": ["GREETING=a=b $c", "PATH=/app/bin:/usr/bin:/bin"], "WorkingDir": "/app"}
VENV = layer(
    entry("opt/venv/pyvenv.cfg", "home = /usr/bin\n"),
    link("opt/venv/bin/python", "/usr/bin/python3"),
    entry("opt/venv/lib/python3.11/site-packages/in_venv.py"),
    # Too old for the kernel.
    entry("opt/venv/lib/python3.11/site-packages/orjson.py", "__version__ = '3.0'"),
)
IS_FORKED = "b'cellbridge_kernel.zygote' in open('/proc/self/cmdline', 'rb').read()"


@pytest.fixture(scope="module")
def application(store):
    layers = [images.debian(), images.debian_python(), APPLICATION]
    return oci_layout(store.home / "application", layers, **SETTINGS)


@pytest.fixture(scope="module")
def registry():
    with Registry() as started:
        yield started


@pytest.fixture(scope="module")
def pulled(store, registry, application):
    """The reference and digest of the template `app`."""
    reference, digest = registry.push(application, "team/app:1")
    assert "layer 3 of 3" in store.build(store.recipe("app", f"image: {reference}"))
    return reference, digest


def check_pip_installs(sandbox, folder):
    wheel = local_packages.wheel(folder, "greeting", "1.0", "TEXT = 'hello'")
    upload(sandbox, wheel.name, wheel.read_bytes()).expect(200)
    sandbox.run(f"!pip install --no-index ./{wheel.name}")
    assert sandbox.value("greeting.TEXT", "import greeting") == "hello"


def check_variables_come_back(bridge, sandbox):
    sandbox.run("import decimal; kept = decimal.Decimal(42)")
    bridge.cli("hibernate", sandbox.id)
    connect(sandbox)
    assert sandbox.value("int(kept)") == 42


def test_cells_get_the_images_python_packages_environment_and_folder(bridge, pulled, tmp_path):
    with bridge.create(templateID="app") as sandbox:
        facts = "[sys.executable, os.getcwd(), os.environ['GREETING'], os.getuid()]"
        imports = "import os, sys, yaml, installed_for_root"
        assert sandbox.value(facts, imports) == ["/usr/bin/python3", "/app", "a=b $c", 1000]
        assert sandbox.value(IS_FORKED)
        assert sandbox.run("pwd; whoami", language="bash").stdout == "/app\nuser\n"
        assert sandbox.value("os.getcwd()", "import os", context_id=sandbox.new_context()) == "/app"
        assert sandbox.shell("test -e /etc/issue || command -v gcc")[0] != 0
        check_pip_installs(sandbox, tmp_path)
        if harness.IS_ROOT:
            assert sandbox.shell("stat -c '%u %g %a' private") == (0, "1234 4321 640")
            assert "Permission denied" in sandbox.shell("cat private")[1]


def check_under_gvisor(bridge, template):
    with bridge.create(templateID=template, isolation="gvisor") as sandbox:
        sandbox.run("numbers = (n for n in range(9)); next(numbers)")
        bridge.cli("hibernate", sandbox.id)
        connect(sandbox)
        assert sandbox.value("next(numbers)") == 1
        return sandbox.value("sys.prefix", "import sys"), sandbox.run("pwd", language="bash").stdout


def test_it_runs_under_gvisor(bridge, pulled):
    assert check_under_gvisor(bridge, "app") == ("/usr", "/app\n")


def test_a_store_can_be_shipped_as_a_tar_file(store, pulled, start_bridge, tmp_path):
    """As docs/reference/templates.md says to put one in a container image."""
    options = ["--numeric-owner", "--exclude=./.layers", "--exclude=./*/*/holders"]
    run("tar", "--create", "--file", tmp_path / "tar", *options, "-C", store.path, "./app")
    run("tar", "--extract", "--file", tmp_path / "tar", "--numeric-owner", "-C", tmp_path)
    with start_bridge("--preload", "none", templates=tmp_path).create(templateID="app") as sandbox:
        assert sandbox.value("open(f'{Path.home()}/a', 'w').write('x')", "from pathlib import Path")


def test_the_digest_is_recorded_and_an_unchanged_image_is_not_pulled(store, pulled):
    rows = json.loads(store.cli("list", "--json").stdout)
    recorded = next(row["image"] for row in rows if row["name"] == "app")
    assert (recorded["reference"], recorded["digest"]) == pulled
    report = store.build(store.home / "app")
    assert "up to date" in report and "Copying" not in report


@pytest.mark.parametrize(
    ("named", "destination"),
    [
        ("../application", None),
        ("layout:v1", "oci:layout:v1"),
        ("saved.tar", "docker-archive:saved.tar:app:1"),
        ("oci.tar", "oci-archive:oci.tar"),
        ("{}@{}", None),
    ],
)
def test_each_form_of_an_image_gives_the_same_files(store, application, pulled, named, destination):
    folder = store.recipe("same", f"image: '{named.format(*pulled)}'")
    if destination:
        uncompressed = "--dest-oci-accept-uncompressed-layers"
        run("skopeo", "copy", uncompressed, f"oci:{application}", destination, cwd=folder)
    assert "layer" not in store.build(folder)
    assert (store.current("same") / "root/app/private").samefile(
        store.current("app") / "root/app/private"
    )


def test_a_venv_on_shared_layers_is_used_and_can_be_extended(
    store, bridge, registry, pulled, tmp_path
):
    layers = [images.debian(), images.debian_python(), VENV]
    layout = oci_layout(tmp_path / "layout", layers, Env=["PATH=/opt/venv/bin:/usr/bin:/bin"])
    reference, _ = registry.push(layout, "team/venv")
    pulls_before = registry.log.read_text().count('"GET /v2/team/venv/blobs/')
    report = store.build(store.recipe("venv", f"image: {reference}"))
    assert "layer 3 of 3" in report and "layer 2 of 3" not in report
    # The new layer, and the configuration twice.
    assert registry.log.read_text().count('"GET /v2/team/venv/blobs/') - pulls_before <= 3
    folder = store.recipe("child", "extends: venv\npackages: [./extra-1.0-py3-none-any.whl]")
    local_packages.wheel(folder, "extra", "1.0", "")
    store.build(folder)
    bash = "root/bin/bash"
    assert (store.current("child") / bash).samefile(store.current("app") / bash)
    with bridge.create(templateID="child") as sandbox:
        assert sandbox.value("sys.prefix", "import sys, in_venv, extra") == "/opt/venv"
        assert sandbox.value("os.getcwd()", "import os") == "/home/user"
        check_pip_installs(sandbox, tmp_path)


@pytest.mark.parametrize("python", ["conda's", "too old"])
def test_an_older_glibc_runs_cells(store, bridge, python, tmp_path):
    is_own = python == "conda's"
    layers = [images.debian("bullseye"), images.debian_python("bullseye")]
    layers += [images.conda_python()] * is_own
    oci_layout(tmp_path / "layout", layers, Env=["PATH=/opt/conda/bin:/usr/bin:/bin"])
    report = store.build(store.recipe("old", f"image: {tmp_path}/layout"))
    assert is_own or "older than 3.11" in report
    with bridge.create(templateID="old") as sandbox:
        assert sandbox.run("getconf GNU_LIBC_VERSION", language="bash").stdout == "glibc 2.31\n"
        imports = "import sys, locale, ssl, sqlite3, lzma, ctypes"
        prefix = "/opt/conda" if is_own else "/opt/cellbridge/venv"
        assert sandbox.value("[sys.prefix, locale.getencoding()]", imports) == [prefix, "UTF-8"]
        assert sandbox.value(IS_FORKED)
        assert sandbox.shell("python -c 'import sys; print(sys.prefix)'") == (0, prefix)
        # The image's own programs keep their Python.
        version = sandbox.run("python3 -V", language="bash").stdout
        assert version.startswith("Python 3.13" if is_own else "Python 3.9")
        check_pip_installs(sandbox, tmp_path)
        check_variables_come_back(bridge, sandbox)
    # A variable that Python reads as it starts makes a kernel start cold.
    with bridge.create(templateID="old", envVars={"PYTHONHASHSEED": "1"}) as cold:
        assert not cold.value(IS_FORKED)
        check_variables_come_back(bridge, cold)
    assert check_under_gvisor(bridge, "old") == (prefix, "/home/user\n")


def test_a_newer_glibc_and_python_run_cells_beside_another_user_1000(store, bridge, tmp_path):
    """As in Ubuntu's images."""
    accounts = "root:x:0:0::/root:/bin/bash\nubuntu:x:1000:1000::/home/ubuntu:/bin/bash\n"
    layers = [images.debian("trixie"), images.debian_python("trixie")]
    oci_layout(tmp_path / "layout", [*layers, layer(entry("etc/passwd", accounts))])
    store.build(store.recipe("new", f"image: {tmp_path}/layout"))
    with bridge.create(templateID="new") as sandbox:
        assert sandbox.value("[sys.prefix, sys.version[:4]]", "import sys, yaml") == [
            "/usr",
            "3.13",
        ]
        assert sandbox.value(IS_FORKED)
        assert sandbox.run("whoami; id -u ubuntu", language="bash").stdout == "user\n1000\n"
        check_pip_installs(sandbox, tmp_path)
        check_variables_come_back(bridge, sandbox)


@pytest.mark.parametrize(
    ("top", "settings", "cause"),
    [
        ([], {"architecture": "s390x"}, "it is for linux/s390x"),
        ([entry("bin/.wh.dash")], {}, "has no /bin/sh"),
        ([entry("bin/.wh.bash")], {}, "has no /bin/bash"),
        ([entry("lib/ld-musl-x86_64.so.1"), entry("etc/.wh.ld.so.conf")], {}, "built on musl"),
        ([entry("../escape")], {}, "has '..'"),
        (
            [entry("broken/IPython.py", "import os; os._exit(3)")],
            {"Env": ["PYTHONPATH=/broken"]},
            "A Python cell did not run",
        ),
    ],
)
def test_an_image_that_cannot_work_is_refused_with_its_cause(
    store, pulled, top, settings, cause, tmp_path
):
    oci_layout(tmp_path / "layout", [images.debian(), layer(*top)], **settings)
    before = store.current("app")
    refusal = store.refusal(store.recipe("broken", f"name: app\nimage: {tmp_path}/layout"))
    assert cause in refusal and "template.yaml:2: image" in refusal
    assert store.current("app") == before


def test_a_slow_pull_shows_how_far_it_is(store, registry, tmp_path):
    registry.push(oci_layout(tmp_path, [layer(entry("noise", os.urandom(6 << 20)))]), "slow")
    may_finish = threading.Event()

    class Stalling(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            request = Request(f"http://{registry.address}{self.path}", headers=dict(self.headers))
            with build_opener(ProxyHandler({})).open(request) as answer:
                content = answer.read()
            self.send_response(200)
            self.send_header("Content-Type", answer.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(content[: 4 << 20])
            if len(content) > 4 << 20 and may_finish.wait(100):
                self.wfile.write(content[4 << 20 :])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Stalling) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        recipe = store.recipe("slow", f"image: 127.0.0.1:{proxy.server_port}/slow")
        command = [harness.BINARY, "template", "build", recipe]
        with subprocess.Popen(command, env=store.env, stderr=subprocess.PIPE, text=True) as build:
            has_shown = any("MB so far" in line for line in build.stderr)
            may_finish.set()
            assert has_shown and "layer 1 of 1" in build.stderr.read()
        proxy.shutdown()


def test_mistakes_in_naming_an_image_are_told_apart(store, registry):
    for text, cause in [
        ("image: missing.tar", "No such file"),
        ("image: .", "not an OCI layout"),
        (f"image: {registry.address}/nothing", "manifest unknown"),
        ("image: x.tar\nextends: base", "cannot go with `extends`"),
    ]:
        assert cause in store.refusal(store.recipe("mistake", text))
    without_tools = store.cli("build", store.home / "app", env={"PATH": "/nowhere"})
    assert "needs skopeo" in without_tools.stderr


def with_subordinate_ids(folder):
    """A wrapper under which the ordinary user has an account and ids for buildah."""
    uid = harness.ORDINARY_UID
    ids = "ordinary:700000:65536\n"
    added = {"passwd": f"ordinary:x:{uid}:{uid}::/nowhere:/bin/sh\n", "subuid": ids, "subgid": ids}
    for name, line in added.items():
        with open(f"/etc/{name}") as hosts:
            (folder / name).write_text(hosts.read() + line)
    mounts = " && ".join(f"mount --bind {folder}/{name} /etc/{name}" for name in added)
    return ["unshare", "--mount", "sh", "-c", f'{mounts} && exec "$@"', "sh"]


def test_a_dockerfile_and_a_private_image_build_with_the_users_login(
    start_bridge, application, store, ordinary_user, tmp_path
):
    options = {"templates": store.path}
    if ordinary_user:
        options = {"templates": empty_store(tmp_path), "wrapper": with_subordinate_ids(tmp_path)}
    bridge = start_bridge("--preload", "none", ordinary_user=ordinary_user, **options)
    home = bridge.home
    home.chmod(0o755)
    env = bridge.env | {"HOME": str(home), "XDG_RUNTIME_DIR": str(home)}
    if harness.IS_ROOT and not ordinary_user:
        # Root's images would stay in /var/lib/containers.
        env["CONTAINERS_STORAGE_CONF"] = f"{home}/storage.conf"
        (home / "storage.conf").write_text(
            f'[storage]\ndriver = "vfs"\ngraphroot = "{home}/storage"\nrunroot = "{home}/run"\n'
        )

    def build(folder, **options):
        return bridge.cli(
            "template", "build", home / folder, env=env, timeout=500, **options
        ).stderr

    with Registry(login=True) as registry:
        reference, _ = registry.push(application, "private")
        (home / "pulled").mkdir()
        (home / "pulled/template.yaml").write_text(f"image: {reference}")
        (home / "Made").mkdir()
        (home / "Made/note").write_text("copied")
        lines = [f"FROM {reference}", "ENV MADE=yes", "WORKDIR /work", "COPY --chown=77 note ."]
        lines.append("RUN cat /proc/self/uid_map > map")
        (home / "Made/Dockerfile").write_text("\ufeff" + "\r\n".join(lines))
        assert "docker login" in build("pulled", check=False)
        assert "buildah failed" in build("Made", check=False)
        registry.docker_login(home)
        build("pulled")
        build("Made")
        assert "up to date" in build("Made")

    with bridge.create(templateID="pulled") as sandbox:
        assert sandbox.value("os.getcwd()", "import os, yaml") == "/app"
    with bridge.create(templateID="made") as sandbox:
        assert sandbox.shell("echo $MADE $GREETING $(cat note)") == (0, "yes a=b $c copied")
        assert sandbox.shell("cat map")[1].split()[1] != "0", "RUN ran as the host's root"
        if os.geteuid() == 0 and not ordinary_user:
            assert sandbox.shell("stat -c %u note /app/private")[1].split() == ["77", "1234"]
