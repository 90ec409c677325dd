"""E2B's Template API, for builds that start from a template."""

import contextlib
import http.client
import io
import os
import re
import signal
import tarfile
import time
from urllib.parse import urlsplit

import pytest
from e2b import BuildException, Template, wait_for_file, wait_for_port
from e2b_code_interpreter import Sandbox

import harness
from harness import IS_ROOT, JS, NODE, run, wait_until
from teams import change_rules, get, new_team, revoke, with_key
from template_builds import Builder


@pytest.fixture(scope="module")
def own_bridge():
    with harness.Bridge("--preload", "none") as started:
        yield started


@pytest.fixture
def builder(own_bridge):
    with Builder(own_bridge) as new:
        yield new


def base(context=None):
    return Template(file_context_path=context or ".").from_template("base")


def cached(log):
    """Which of the steps that can be cached were."""
    titles = [line for line in log if re.match(r"\[\d+/\d+\] (?!ENV)|\[finalize", line)]
    return [line.endswith("(cached)") for line in titles]


def test_every_kind_of_step(start_bridge, ordinary_user, tmp_path):
    (tmp_path / "src/deep").mkdir(parents=True)
    (tmp_path / "src/deep/.hidden").write_text("hidden")
    (tmp_path / "src/link").symlink_to("deep/.hidden")
    (tmp_path / "-a $(b) 'é'.txt").write_text("odd")
    (tmp_path / "one.csv").write_text("1")
    (tmp_path / "two.csv").write_text("2")
    (tmp_path / "tool").write_text("#!/bin/sh\necho tool\n")
    template = (
        base(tmp_path)
        .set_envs({"APP": "/app", "PATH": "/tools:$PATH", "TEXT": "$(id) `id` \\$A 5$"})
        .set_envs({"CHOICE": "${APP:+set}-${MISSING:-${APP}}-$MISSING"})
        .set_workdir("$APP")
        .copy("src", "code")
        .copy("-a $(b) 'é'.txt", "./")
        .copy("*.csv", "data", gzip=False)
        .copy("tool", "/tools/renamed", mode=0o755, user="root")
        .run_cmd("sleep 1000 & renamed > made; echo live")
        .run_cmd("touch by-root", user="root")
        .set_start_cmd("echo x >> starts; exec python -m http.server 8123", wait_for_port(8123))
    )
    bridge = start_bridge("--preload", "none", ordinary_user=ordinary_user)
    builder = Builder(bridge)
    log = builder.build(template, "every", cpu_count=2, memory_mb=700)
    assert "live" in log
    with builder.create("every") as box:

        def sh(command):
            return box.commands.run(command).stdout

        assert sh("curl -s localhost:8123/made") == "tool\n"
        assert sh("whoami; pwd; cat starts") == "user\n/app\nx\n"
        assert sh('echo "$TEXT" "$CHOICE"') == "$(id) `id` $A 5$ set-/app-\n"
        assert sh("cat code/link data/* ./-a*; readlink code/link") == "hidden12odddeep/.hidden\n"
        root = "root" if IS_ROOT and not ordinary_user else "user"
        owners = sh("stat -c '%U %a' /tools/renamed code/deep by-root")
        assert owners == f"{root} 755\nuser 755\n{root} 644\n"
        assert sh("ls -A / | grep build; pgrep -x sleep; true") == ""
        assert box.files.read("made") == "tool\n"
        assert box.run_code("import os; os.environ['APP']").text == "/app"
        bridge.request("POST", f"/sandboxes/{box.sandbox_id}/hibernate").expect(200)
        box.connect()
        assert sh("curl -s localhost:8123/made") == "tool\n"
        if IS_ROOT and not ordinary_user:
            assert box.get_info().memory_mb == 700


@pytest.mark.full
def test_the_last_user_is_the_default_one_and_templates_extend_each_other(builder):
    parent = base().run_cmd("touch /opt/venv/package", user="root")
    parent = parent.set_user("web").run_cmd("whoami > ~/made")
    start = "whoami > /tmp/draft && mv /tmp/draft /tmp/up"
    builder.build(parent.set_start_cmd(start, wait_for_file("/tmp/up")), "parent")
    builder.build(Template().from_template("parent").run_cmd("! test -e /tmp/up"), "child")
    with builder.create("child") as box:
        assert box.commands.run("whoami; cat made /tmp/up").stdout == "web\n" * 3
        assert box.commands.run("whoami", user="root").stdout == "root\n"
        assert box.files.get_info("/opt/venv/package").owner == "user"
        assert box.files.get_info(box.files.write("new", "").path).owner == "web"


def test_a_step_runs_again_only_if_it_or_an_earlier_one_has_changed(builder, tmp_path):
    def build(content="a", value="1", skips=False, **options):
        (tmp_path / "file").write_text(content)
        template = base(tmp_path).run_cmd("date +%N > first").set_envs({"A": value})
        template = template.copy("file", "file")
        template = (template.skip_cache() if skips else template).run_cmd("date +%N > last")
        log = builder.build(template, "steps", **options)
        with builder.create("steps") as box:
            return cached(log), box.commands.run("cat first file last; echo $A").stdout

    hits, files = build()
    assert hits == [False] * 4
    assert build() == ([True] * 4, files)
    hits, changed = build(content="b")
    assert hits == [True, False, False, False]
    assert changed.startswith(files.split()[0] + "\nb")
    assert build("b", value="2")[0] == [True, False, False, False]
    hits, forced = build("b", "2", skips=True)
    assert hits == [True, True, False, False]
    assert build("b", "2") == ([True] * 4, forced)
    assert build("b", "2", skip_cache=True)[0] == [False] * 4
    wait_until(lambda: len(builder.stored()) == 5, "the steps of earlier builds to go")


def test_a_failure_names_its_step_and_changes_nothing(builder):
    builder.build(base().run_cmd("echo old > version"), "kept")
    failing = base().run_cmd("echo new > version").run_cmd("echo the cause >&2; exit 7")
    with pytest.raises(BuildException, match="step 2 failed: exit status 7\nthe cause") as caught:
        builder.build(failing, "kept")
    assert "exit 7" in str(caught.traceback[-1].statement)
    # Its words are still on their way when it ends.
    dying = base().set_start_cmd("{ sleep 0.2; echo gone; } & exit 3", "false")
    with pytest.raises(BuildException, match=r"finalize.*start command: exit status 3\ngone"):
        builder.build(dying, "kept")
    with pytest.raises(BuildException, match="finalize.*Python"):
        builder.build(base().set_envs({"PYTHONHOME": "/nowhere"}), "kept")
    with pytest.raises(BuildException, match="step base failed.*missing"):
        builder.build(Template().from_template("missing"), "kept")
    assert not builder.bridge.sandbox_ids()
    with builder.create("kept") as box:
        assert box.files.read("version") == "old\n"


@pytest.mark.namespaces
def test_a_ready_command_that_only_waits_is_warned_of(builder):
    log = builder.build(base().set_start_cmd("true", "sleep 0"), "waits")
    assert any("Every new sandbox will wait" in line for line in log)


@pytest.mark.full
@pytest.mark.namespaces
def test_a_dockerfiles_command_is_awaited_only_until_it_listens(builder):
    # The SDKs send this ready command with a Dockerfile's CMD.
    template = base().set_start_cmd("sleep 1; exec python -m http.server 8123", "sleep 20")
    assert not any("will wait" in line for line in builder.build(template, "serves"))
    assert cached(builder.build(template, "serves")) == [True]
    began = time.monotonic()
    with builder.create("serves") as sandbox:
        assert time.monotonic() - began < 19
        sandbox.commands.run("curl --fail http://127.0.0.1:8123")


@pytest.mark.namespaces
def test_steps_are_not_kept_from_before_a_team_was_held_to_an_isolation(own_bridge):
    team = new_team(own_bridge)
    with Builder(team) as builder:
        builder.build(base().run_cmd("true"), "held")
        change_rules(team, isolation="namespaces")
        assert cached(builder.build(base().run_cmd("true"), "held")) == [False, False]


def test_tags_listing_and_deleting(builder):
    api = builder.options
    builder.build(base().set_envs({"V": "1"}), "tagged:v1", tags=["default"])
    builder.build(base().set_envs({"V": "2"}), "tagged", tags=["v2"])
    moved = Template.assign_tags("tagged:v2", ["default", "prod"], **api)
    Template.remove_tags("tagged", "v2", **api)
    tags = {tag.tag: tag.build_id for tag in Template.get_tags("tagged", **api)}
    assert tags.keys() == {"v1", "default", "prod"}
    assert tags["default"] == tags["prod"] == moved.build_id != tags["v1"]
    for name, value in (("tagged", "2\n"), ("tagged:v1", "1\n")):
        with builder.create(name) as box:
            assert box.commands.run("echo $V").stdout == value
    assert [row.template_id for row in Template.list(**api).next_items()] == ["tagged"]
    assert Template.get_info("tagged", **api).default_build.build_id == moved.build_id
    (only,) = Template.list_builds("tagged", tags=["v1"], **api).next_items()
    assert only.build_id == tags["v1"]
    assert not Sandbox.list_snapshots(**api).next_items()
    assert Template.exists("tagged", **api) and Template.exists("base", **api)
    assert Template.delete("tagged", **api)
    assert not Template.exists("tagged", **api) and not Template.delete("tagged", **api)
    wait_until(lambda: not builder.stored(), "the cached steps to go")


def test_logs_are_live_and_bounded_and_deleting_ends_a_build(builder):
    template = base().run_cmd("seq 30000; printf '1%%\\r99%%\\r\\xff\\n'").run_cmd("sleep 1000")
    info = Template.build_in_background(template, "endless", **builder.options)
    path, log = f"/templates/endless/builds/{info.build_id}/status", []

    def has_reached_the_sleep():
        while lines := get(builder.bridge, f"{path}?logsOffset={len(log)}")["logs"]:
            log.extend(lines)
        return log and "sleep 1000" in log[-1]

    wait_until(has_reached_the_sleep)
    assert Template.get_build_status(info, **builder.options).status == "building"
    assert log[2:10002] == [str(number) for number in range(1, 10001)]
    assert "full" in log[10002] and log[10003].endswith("30000\n\ufffd")
    assert Template.delete("endless", **builder.options)
    wait_until(lambda: not builder.bridge.sandbox_ids() and not builder.stored())


def test_a_killed_bridge_keeps_the_last_template_and_its_cache(builder):
    bridge = builder.bridge
    good = base().run_cmd("echo old > version")
    builder.build(good, "survivor")
    before = builder.stored()
    endless = base().run_cmd("echo new > version").run_cmd("sleep 1000")
    info = Template.build_in_background(endless, "survivor", **builder.options)
    wait_until(lambda: builder.stored() > before and bridge.sandbox_ids())
    bridge.signal(signal.SIGKILL)
    bridge.start()
    with pytest.raises(BuildException, match="ends with its bridge"):
        Template.get_build_status(info, **builder.options)
    wait_until(lambda: builder.stored() == before and not bridge.sandbox_ids())
    with builder.create("survivor") as box:
        assert box.files.read("version") == "old\n"
    assert cached(builder.build(good, "survivor")) == [True, True]


def test_a_build_sees_nothing_of_the_operators(start_bridge, tmp_path):
    secret = "http://operator:hunter2@127.0.0.1:1"
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {secret}\n")
    env = {"PIP_INDEX_URL": secret, "PIP_CONFIG_FILE": str(tmp_path / "pip.conf")}
    bridge = start_bridge("--preload", "none", env=env)
    look = f"env; cat /proc/*/environ {tmp_path}/* {bridge.state_dir}/api-key; pip config list"
    log = "\n".join(Builder(bridge).build(base().run_cmd(look, user="root"), "prying"))
    assert "PATH=" in log and "hunter2" not in log and bridge.api_key not in log


def test_teams_share_no_template_step_or_upload(own_bridge, tmp_path):
    (tmp_path / "file").write_text("secret")
    template = base(tmp_path).copy("file", "file").run_cmd("date +%N > made")
    with Builder(new_team(own_bridge)) as ours, Builder(new_team(own_bridge)) as theirs:
        ours.build(template, "private")
        for name in ("private", f"{ours.bridge.team}/private"):
            assert not Template.exists(name, **theirs.options)
            assert not Template.delete(name, **theirs.options)
            with pytest.raises(BuildException, match="step base failed"):
                theirs.build(Template().from_template(name), "thief")
        log = theirs.build(template, "private")
        assert "Uploaded 'file'" in log and cached(log) == [False] * 3
        with Builder(own_bridge) as operator:
            assert cached(operator.build(template, "private")) == [False] * 3
        assert cached(ours.build(template, "private")) == [True] * 3


def test_builds_and_uploads_keep_to_the_teams_quotas_and_keys(own_bridge):
    team = new_team(own_bridge, maxSandboxes=1, maxStoredSandboxes=4, maxDiskMB=1000)
    with Builder(team) as builder:
        template = base()
        for number in range(10):
            template = template.run_cmd(f"touch {number}")
        builder.build(template, "small", tags=["a", "b", "c"])
        with team.create(templateID="small:a"), pytest.raises(BuildException, match="maxSandboxes"):
            builder.build(base().run_cmd("true"), "small")
        assert get(team, "/v2/templates/small")["buildStatus"] == "error"

        departing = with_key(own_bridge, team.team)
        offer = departing.request("GET", "/templates/small/files/h").expect(201).json
        target = urlsplit(offer["url"]).path
        refusal = team.request("PUT", target, b"", {"Content-Length": str(1001 << 20)}).expect(429)
        assert "maxDiskMB" in refusal.json["message"]
        team.request("PUT", target, b"x").expect(200)
        change_rules(team, maxRequestsPerSecond=1)
        assert any(team.request("PUT", target, b"x").status == 429 for _ in range(50))
        change_rules(team, maxRequestsPerSecond=None)
        revoke(departing)
        team.request("PUT", target, b"x").expect(401)


def archive_of(*members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname, content = tarfile.SYMTYPE, content, b""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return packed.getvalue()


def test_a_hostile_upload_stays_in_its_sandbox_and_within_its_disk(start_bridge, tmp_path):
    builder = Builder(start_bridge("--preload", "none", "--default-disk-mb", "32"))
    steps = [{"type": "COPY", "args": ["f", "/srv/"], "filesHash": "h"}]
    for body, cause in (
        (archive_of((f"../../../../../../..{tmp_path}/out", b"x")), "'..'"),
        (archive_of(("f", str(tmp_path)), ("f/out", b"x")), "exit status"),
        (archive_of(("f", bytes(96 << 20))), "[Nn]o space|Wrote only|killed"),
        (os.urandom(3 << 20), "tar"),
        (archive_of(("other", b"")), "does not hold f"),
    ):
        path = builder.request("hostile")
        url = builder.bridge.request("GET", "/templates/hostile/files/h").expect(201).json["url"]
        builder.bridge.request("PUT", urlsplit(url).path, body, {"X-API-Key": None}).expect(200)
        reason = builder.finish(path, fromTemplate="base", steps=steps)["reason"]
        assert reason["step"] == "1" and re.search(cause, reason["message"]), reason
    assert not list(tmp_path.iterdir())


def test_an_upload_is_whole_or_absent(builder):
    bridge = builder.bridge
    path = builder.request("partial")
    offer = "/templates/partial/files/unsent"
    target = urlsplit(bridge.request("GET", offer).expect(201).json["url"]).path
    bridge.request("PUT", target[:-1] + "x", b"x").expect(401)
    bridge.request("PUT", target, b"", {"Content-Length": str(5 << 30)}).expect(413)
    uploads = bridge.state_dir / "uploads"
    before = set(uploads.glob("*"))
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", bridge.port)) as cut:
        cut.request("PUT", target, bytes(2 << 20), {"Content-Length": str(4 << 20)})
        wait_until(lambda: set(uploads.glob("*")) - before)
    wait_until(lambda: set(uploads.glob("*")) <= before)
    assert bridge.request("GET", offer).json["present"] is False
    steps = [{"type": "COPY", "args": ["f", "f"], "filesHash": "unsent"}]
    reason = builder.finish(path, fromTemplate="base", steps=steps)["reason"]
    assert "not been uploaded" in reason["message"]


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"fromImage": "debian"}, 400, "either fromImage or fromTemplate"),
        ({"fromTemplate": None, "fromImage": "me:hunter2@host/a"}, 400, "not of the form"),
        ({"fromImageRegistry": {"type": "aws"}}, 501, "get-login-password"),
        ({"steps": [{"type": "VOLUME"}]}, 400, "step 1: its type"),
        ({"steps": [{"type": "RUN", "args": ["a\0b"]}]}, 400, "NUL"),
        ({"steps": [{"type": "ENV", "args": ["a", "b", "c"]}]}, 400, "pairs"),
        ({"steps": [{"type": "COPY", "args": ["a", "b", "", "u+x"]}]}, 400, "octal"),
        ({"steps": [{"type": "RUN", "args": [":"]}] * 201}, 413, "200 steps"),
    ],
)
def test_a_malformed_order_is_refused_with_the_cause(builder, fields, status, cause):
    body = {"fromTemplate": "base"} | fields
    reply = builder.bridge.request("POST", "/v2" + builder.request("bad"), body).expect(status)
    assert cause in reply.json["message"]


def test_names_that_are_taken_are_refused(builder):
    with builder.bridge.create(templateID="base") as box:
        builder.bridge.request("POST", box.path + "/snapshots", {"name": "saved"}).expect(201)
    for name, status in (("base", 409), ("saved", 409), ("a/b", 400), ("", 400), ("a:", 400)):
        builder.bridge.request("POST", "/v3/templates", {"name": name}).expect(status)
    builder.bridge.request("DELETE", "/templates/saved").expect(204)


def test_the_javascript_sdk(own_bridge, tmp_path):
    (tmp_path / "page.txt").write_text("page")
    output = run(NODE, JS / "template.mjs", tmp_path, env=own_bridge.env).stdout
    assert output == "built\n"


@pytest.mark.full
def test_under_gvisor_a_new_sandbox_has_the_start_commands_processes(start_bridge):
    builder = Builder(start_bridge("--preload", "none", "--isolation", "gvisor"))
    start = "echo $RANDOM$RANDOM >> started; exec python -m http.server 8123"
    template = base().set_envs({"A": "1"}).set_user("web").set_workdir("/app")
    builder.build(template.set_start_cmd(start, "curl -s localhost:8123"), "warm", tags=["a", "b"])
    answers = set()
    for name in ("warm:a", "warm:b"):
        with builder.create(name) as box:
            answers.add(box.commands.run("curl -s localhost:8123/started").stdout)
            assert box.commands.run("echo $A $USER $PWD").stdout == "1 web /app\n"
            assert box.run_code("1").text == "1"
    assert [len(answer.split()) for answer in answers] == [1]
    builder.build(Template().from_template("warm:a").run_cmd("! curl -s localhost:8123"), "child")
    with builder.create("child") as box:
        box.commands.run("curl -s localhost:8123")
