"""Building templates, and sandboxes made from them."""

import json
import os
import signal
import stat
import subprocess

import pytest

import harness
import local_packages
from lifetime_helpers import post
from supervised import restart
from template_store import bridge, empty_store, store  # noqa: F401

# ruff: noqa: F811


@pytest.fixture(scope="module")
def everything(store):
    """A recipe with most keys, saved as an editor on Windows would."""
    folder = store.recipe(
        "Everything",
        """
        description: Uses most keys
        aliases: [all-keys]
        packages: [./greeting-1.0-py3-none-any.whl]
        preload: [greeting]
        env: {COLOUR: "blue, 'or' $green", COUNT: 3}
        files:
          data: /data
          note.txt: /home/user/
        setup: |
          echo "$COUNT $(cat /data/deep/n.txt)" > /etc/made
          touch /opt/venv/made-by-root
        start: echo started > /tmp/started
        limits: {memory_mb: 700}
        """,
    )
    recipe = folder / "template.yaml"
    recipe.write_bytes(b"\xef\xbb\xbf" + recipe.read_bytes().replace(b"\n", b"\r\n"))
    local_packages.wheel(folder, "greeting", "1.0", "WORD = 'hello'")
    (folder / "data" / "deep").mkdir(parents=True)
    (folder / "data" / "deep" / "n.txt").write_text("7")
    (folder / "note.txt").write_text("a note")
    store.build(folder)
    return folder


def test_each_key_reaches_the_sandbox(bridge, everything):
    with bridge.create(templateID="all-keys") as sandbox:
        assert sandbox.value("'greeting' in sys.modules", "import sys")
        assert sandbox.value("os.environ['COLOUR']", "import os") == "blue, 'or' $green"
        assert sandbox.shell("cat /etc/made note.txt") == (0, "3 7\na note")
        assert sandbox.shell("rm /opt/venv/made-by-root && echo 8 > /data/deep/n.txt")[0] == 0
        assert sandbox.run("echo $COUNT", language="bash").stdout == "3\n"
        assert bridge.request("GET", sandbox.path).json["memoryMB"] == 700
        harness.wait_until(lambda: sandbox.shell("cat /tmp/started") == (0, "started"))


def test_a_build_shows_pips_progress_without_its_noise(store):
    recipe = """
        requirements: requirements.txt
        packages: [./greeting-1.0-py3-none-any.whl]
        setup: echo Ignoring my own advice
    """
    folder = store.recipe("quiet", recipe)
    (folder / "requirements.txt").write_text("ipython\ncolorama ; sys_platform == 'win32'\n")
    local_packages.wheel(folder, "greeting", "1.0", "")
    report = store.build(folder)
    assert "Successfully installed greeting-1.0" in report and "Ignoring my own advice" in report
    assert "colorama" not in report and "already satisfied" not in report


def test_a_rebuild_repeats_only_what_has_changed(store, everything):
    first = store.current("everything")
    os.utime(everything / "note.txt")
    assert store.build(everything) == "everything: up to date\n"

    (everything / "data" / "new.txt").write_text("new")
    report = store.build(everything)
    assert "files, set-up" in report and "packages" not in report
    assert (store.current("everything") / "root/data/new.txt").exists()
    assert not (first / "root/data/new.txt").exists()
    interpreter = "root/opt/python/bin/python3"
    assert (first / interpreter).samefile(store.current("everything") / interpreter)


@pytest.mark.full
def test_a_large_file_has_changed_even_if_its_size_and_time_have_not(store):
    folder = store.recipe("large", "files: {data: /data}")
    for byte in (b"1", b"2"):
        (folder / "data").write_bytes(byte * 2**21)
        os.utime(folder / "data", (0, 0))
        store.build(folder)
        assert (store.current("large") / "root/data").read_bytes()[:1] == byte


def test_a_recipe_cannot_take_the_hosts_root(store):
    # Were the root accepted, the missing file would end the build before anything is copied.
    folder = store.recipe("thief", "rootfs: /proc/self/root\nfiles: {missing: /data}")
    assert ":1: rootfs: this is the host's own root" in store.refusal(folder)


@pytest.mark.full
def test_a_child_adds_to_its_parent_and_leaves_it_alone(store, bridge, everything):
    recipe = """
        extends: ../Everything
        env: {COUNT: 4}
        npm: [./shout-1.0.0.tgz]
        setup: echo more >> /etc/made
        limits: {cpu_count: 1}
    """
    child = store.recipe("child", recipe)
    local_packages.npm_package(child, "shout", "module.exports = 'HEY'")
    store.build(child)
    with bridge.create(templateID="child") as sandbox:
        command = """cat /etc/made; echo $COUNT $COLOUR; node -p "require('shout')" """
        assert sandbox.shell(command) == (0, "3 7\nmore\n4 blue, 'or' $green\nHEY")
        assert sandbox.value("'greeting' in sys.modules", "import sys")
        info = bridge.request("GET", sandbox.path).json
        assert (info["memoryMB"], info["cpuCount"]) == (700, 1)
    assert (store.current("everything") / "root/etc/made").read_text() == "3 7\n"


def test_sandboxes_keep_their_version_until_they_are_gone(store, start_bridge):
    def build(number):
        # Nothing but the manifest changes, which is quick.
        store.build(store.recipe("versions", f"start: echo {number} > /tmp/version"))
        return store.current("versions")

    def version_in(sandbox):
        return harness.wait_until(lambda: sandbox.shell("cat /tmp/version 2>&-")[1])

    bridge = start_bridge("--preload", "none", templates=store.path)
    first = build(1)
    old = bridge.create(templateID="versions")
    assert version_in(old) == "1"
    old.shell("rm /tmp/version")
    post(old, "hibernate").expect(200, 204)
    unused, _, _ = build(2), build(3), build(4)
    assert first.exists() and not unused.exists()
    assert version_in(bridge.create(templateID="versions")) == "4"

    bridge.signal(signal.SIGKILL)
    bridge.start().request("POST", f"{old.path}/connect", {}).expect(200, 201)
    assert version_in(old) == "1"
    old.kill()
    harness.wait_until(lambda: build(4) and not first.exists(), "the old version to go")


def test_a_failed_or_killed_build_leaves_the_old_version_working(store, bridge):
    folder = store.recipe("fragile", "")
    store.build(folder)
    good = store.current("fragile")

    store.recipe("fragile", "# Breaks.\nsetup: rm -rf /opt/venv; echo the cause; exit 3")
    report = store.refusal(folder)
    assert "the cause" in report and "template.yaml:2: setup: exit code 3" in report

    store.recipe("fragile", "setup: rm -rf /opt/venv; echo waiting; sleep 600")
    command = [harness.BINARY, "template", "build", folder]
    with subprocess.Popen(command, env=store.env, stderr=subprocess.PIPE, text=True) as build:
        assert any("waiting" in line for line in build.stderr)
        build.kill()
    # What lies in it has not lost its set-id bits yet.
    assert stat.S_IMODE((store.path / ".draft").stat().st_mode) == 0o700

    assert store.current("fragile") == good
    with bridge.create(templateID="fragile") as sandbox:
        assert sandbox.run("1 + 1").text == "2"
    assert "up to date" in store.build(store.recipe("fragile", ""))


@pytest.mark.full
def test_fresh_runs_the_set_up_again(store):
    folder = store.recipe("random", "setup: head -c 16 /dev/urandom > /etc/random")
    made = []
    for options in ([], [], ["--fresh"]):
        store.build(folder, *options)
        made.append((store.current("random") / "root/etc/random").read_bytes())
    assert made[0] == made[1] != made[2]


def test_a_build_cannot_touch_the_host_and_keeps_no_settings(store, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("safe")
    (tmp_path / "pip.conf").write_text("# password-1\n")
    recipe = f"""
        setup: |
          test ! -e {canary} && test -z "$OTHER_SECRET" || exit 1
          grep -q password-1 "$PIP_CONFIG_FILE" && test "$ftp_proxy" = password-2 || exit 2
          cp /bin/true /opt/program && chmod 6755 /opt/program
          mkdir /opt/shut && cp -p /opt/program /opt/shut && chmod 2000 /opt/shut
          ln -s {tmp_path} /opt/way-out
    """
    settings = {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "ftp_proxy": "password-2"}
    store.build(store.recipe("prying", recipe), env=settings | {"OTHER_SECRET": "x"})
    version = store.current("prying")
    assert stat.S_IMODE((version / "root/opt/program").stat().st_mode) == 0o755
    assert subprocess.check_output(["find", store.path, "-perm", "/6000"]) == b""
    assert subprocess.run(["grep", "-rqF", "password-", version / "template.json"]).returncode == 1
    assert not (version / "root/.build").exists()

    child = store.recipe("escaping", "extends: prying\nfiles: {canary: /opt/way-out/canary}")
    (child / "canary").write_text("overwritten")
    assert "template.yaml:2: files" in store.refusal(child)
    assert canary.read_text() == "safe"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#\npakages: [a]", ":2: unknown key 'pakages'; the keys here are:"),
        ("#\n\nfiles:\n  missing.txt: /data", ":4: files: "),
        ("files:\n  ../store: /data", "outside the template's folder"),
        ("files:\n  template.yaml: /usr/bin/x", ":2: files: /usr/bin/x is in a folder that"),
        ("packages:\n  - numpy\n  - ./missing.whl", ":3: packages: "),
        ("#\nrequirements: missing.txt", ":2: requirements: "),
        ("#\nextends: nothing", ":2: extends: template 'nothing' was not found"),
        ("extends: ../mistaken", ":1: extends: template 'mistaken' would extend itself"),
        ("aliases:\n  - base", ":2: aliases: 'base' already means"),
        ("kernels:\n  - bash\n  - fortran", ":3: kernels: 'fortran' needs a `kernelspec`"),
        ("kernels:\n  mine: {kernelspec: absent}", ":2: kernels: mine: there is no kernelspec"),
        ("kernels:\n  mine: {argv: [python]}", ":2: kernels: mine: its argv lacks"),
        ("kernels:\n  mine: {argv: [absent, '{connection_file}']}", "its program absent is not"),
        pytest.param("preload: [absent]", "No module named 'absent'", marks=pytest.mark.full),
        ("rootfs: .", "has no /bin/sh"),
        ("rootfs: template.yaml", ":1: rootfs: unpack"),
    ],
)
def test_a_mistake_gets_its_line_and_cause(store, text, message):
    assert message in store.refusal(store.recipe("mistaken", text))
    assert not (store.path / "mistaken").exists()


def test_list_shows_built_and_shipped_templates(store):
    rows = {row["name"]: row for row in json.loads(store.cli("list", "--json").stdout)}
    assert rows["base"]["languages"] == ["python", "bash"]
    assert rows["polyglot"]["version"] is None
    assert "not built" in store.cli("list").stdout
    assert "neither a folder nor a shipped template" in store.refusal("no-such-thing")


@pytest.mark.full
def test_stock_ipykernel_runs_from_its_kernelspec(store, bridge):
    recipe = """
        packages: [ipykernel]
        kernels:
          plain: {kernelspec: python3}
          stock:
            kernelspec: python3
            startup_code: import os; _before = {}
            set_variable_code: |
              _name = bytes.fromhex("{name_hex}")
              _before[_name] = os.environb.get(_name)
              os.environb[_name] = bytes.fromhex("{value_hex}")
            restore_variables_code: |
              while _before:
                  _name, _value = _before.popitem()
                  del os.environb[_name]
                  if _value is not None:
                      os.environb[_name] = _value
    """
    store.build(store.recipe("with-ipykernel", recipe))
    with bridge.create(templateID="with-ipykernel", envVars={"FOR_ALL": "yes"}) as sandbox:
        context = sandbox.new_context(language="stock", cwd="/tmp")

        def run(code, **fields):
            return sandbox.execute(code, context_id=context, **fields)

        assert run("x = 41; type(get_ipython()).__name__").text == "ZMQInteractiveShell"
        assert run("import os; print(os.getcwd(), os.environ['FOR_ALL'])").stdout == "/tmp yes\n"
        assert run("1 / 0").error["name"] == "ZeroDivisionError"
        assert run("os.getenv('ONE')", env_vars={"ONE": "$(x)"}).text == "$(x)"
        assert run("'ONE' in os.environ").text == "False"
        cell = {"code": "1", "language": "plain", "env_vars": {"ONE": "1"}}
        assert b"set_variable_code" in sandbox.request("POST", "/execute", cell).expect(400).body
        assert run("while True: pass", timeout_ms=1000).error["name"] == "DeadlineExceeded"
        assert run("x + 1").text == "42"
        restart(sandbox, context)
        assert run("x").error["name"] == "NameError"


def test_a_build_shuts_every_template_to_the_hosts_other_users(store):
    for folder in store.path.iterdir():
        folder.chmod(0o755)
    store.build(store.recipe("private", ""))
    modes = {folder.name: stat.S_IMODE(folder.stat().st_mode) for folder in store.path.iterdir()}
    assert {".layers", "base", "private"} <= modes.keys()
    assert set(modes.values()) == {0o700}


def test_a_template_that_is_shut_to_the_bridge_is_refused_with_the_cause(start_bridge, tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "theirs").mkdir(0o600)
    bridge = start_bridge("--preload", "none", templates=tmp_path, ordinary_user=True)
    reply = bridge.request("POST", "/sandboxes", {"templateID": "theirs"}).expect(404)
    assert "built by another user" in reply.json["message"]


@pytest.mark.full
def test_an_ordinary_user_builds_and_owns_a_template(start_bridge, tmp_path):
    bridge = start_bridge("--preload", "none", templates=empty_store(tmp_path), ordinary_user=True)
    folder = bridge.home / "mine"
    folder.mkdir()
    (folder / "template.yaml").write_text("setup: id -u > /etc/builder")
    wheel = local_packages.wheel(folder, "greeting", "1.0", "WORD = 'hello'")
    bridge.cli("template", "build", folder)
    with bridge.create(templateID="mine") as sandbox:
        sandbox.run(f"open({wheel.name!r}, 'wb').write({wheel.read_bytes()!r})")
        sandbox.run(f"pip install --no-index {wheel.name}", language="bash")
        assert sandbox.value("greeting.WORD", "import greeting") == "hello"
        assert sandbox.shell("cat /etc/builder") == (0, "0")
