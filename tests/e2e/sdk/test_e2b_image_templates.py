"""E2B's Template API, for builds that start from an image. The registry is a real one."""

import base64
import contextlib
from types import SimpleNamespace

import pytest
from e2b import BuildException, Template, wait_for_port, wait_for_process, wait_for_url

import harness
import images
from harness import JS, NODE, run
from images import entry, layer, link, oci_layout
from network_world import HOST, HOST_PRIVATE, PORT, PRIVATE, PUBLIC, World, network
from teams import new_team
from template_builds import Builder

# The SDK's threads stay in the network namespace in which the process first used it.
pytestmark = [pytest.mark.full, pytest.mark.own_process, pytest.mark.timeout(600)]

USER, PASSWORD = images.LOGIN.split(":")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A bridge on a host of its own, and two registries outside it."""
    folder = tmp_path_factory.mktemp("images")
    own = layer(
        entry("app/"),
        entry("app/owned", "x", uid=33, gid=44, mode=0o640),
        entry("usr/bin/.wh.tac"),
    )
    layers = [images.debian(), images.debian_python(), own]
    settings = {"Env": ["FLAVOUR=plum", "PATH=/usr/bin:/bin"], "WorkingDir": "/app"}
    images.registry_program()
    with contextlib.ExitStack() as stack:
        world = World(stack, folder)
        with network(world.outside):
            public = stack.enter_context(images.Registry(host=PUBLIC))
            private = stack.enter_context(images.Registry(login=True, host=PUBLIC))

        def push(name, layers, registry=public, **settings):
            reference, digest = registry.push(oci_layout(folder / name, layers, **settings), name)
            return f"http://{reference}", digest

        bridge = stack.enter_context(harness.Bridge("--preload", "none", wrapper=world.wrapper))
        yield SimpleNamespace(
            world=world,
            bridge=bridge,
            push=push,
            python=push("python", layers, private, **settings),
            plain=push("plain", [images.debian()])[0],
        )


@pytest.fixture
def builder(site):
    with Builder(site.bridge) as new:
        yield new


def test_cells_run_on_the_images_python_and_the_login_is_kept_nowhere(site, builder):
    reference, digest = site.python
    with pytest.raises(BuildException, match="(?s)step base failed.*(unauthorized|invalid user)"):
        builder.build(Template().from_image(reference, USER, "wrong"), "own")
    template = Template().from_image(reference, USER, PASSWORD).set_envs({"MORE": "$FLAVOUR"})
    template = template.run_cmd("echo $MORE > /usr/bin/made; ls -A /dev/shm; env", user="root")
    log = builder.build(template, "own")
    assert f"Pulled {reference}@{digest}" in log
    assert not any("Pulled" in line for line in builder.build(template, "own"))
    with builder.create("own") as box:
        cell = "import os, sys, yaml; print(sys.executable, os.environ['MORE'])"
        assert box.run_code(cell).logs.stdout == ["/usr/bin/python3 plum\n"]
        assert box.run_code("echo $FLAVOUR", language="bash").logs.stdout == ["plum\n"]
        look = "pwd; stat -c '%u %g %a' owned; cat /usr/bin/made; echo $VIRTUAL_ENV"
        assert box.commands.run(look).stdout == "/app\n33 44 640\nplum\n\n"
        for path in ("/usr/bin/tac", "/usr/bin/skopeo", "/opt/venv", "/.image"):
            assert not box.files.exists(path), path
        box.run_code("kept = 7")
        site.bridge.request("POST", f"/sandboxes/{box.sandbox_id}/hibernate").expect(200)
        assert box.connect().run_code("kept").text == "7"
    login = base64.b64encode(images.LOGIN.encode()).decode()
    assert login not in "".join(log) and "registry-login" not in log
    found = run("grep", "-rlF", "-e", login, "-e", images.LOGIN, site.bridge.home, check=False)
    assert found.stdout == ""

    builder.build(Template().from_template("own").run_cmd("python3 -c 'import yaml'"), "child")
    with builder.create("child") as box:
        assert box.run_code("import yaml; 1").text == "1"
    with Builder(new_team(site.bridge)) as other, pytest.raises(BuildException, match="base"):
        other.build(Template().from_image(reference), "own")


def test_the_javascript_sdk_builds_a_dockerfile(site, tmp_path):
    (tmp_path / "page.txt").write_text("page")
    output = run(NODE, JS / "template.mjs", tmp_path, site.plain, env=site.bridge.env).stdout
    assert output == "built\n"


@pytest.mark.parametrize("kind", ["an ordinary user's", "gvisor"])
def test_other_kinds_of_bridge_build_from_an_image(site, start_bridge, kind, tmp_path):
    arguments, options = ["--isolation", kind], {}
    if kind != "gvisor":
        # The template is as that user would have built it.
        (tmp_path / "base").mkdir()
        run("cp", "-a", (harness.TEMPLATES / "base/current").resolve(), tmp_path / "base/current")
        run("chown", "-hR", f"{harness.ORDINARY_UID}:{harness.ORDINARY_UID}", tmp_path / "base")
        arguments, options = [], {"ordinary_user": True, "templates": tmp_path}
    bridge = start_bridge("--preload", "none", *arguments, wrapper=site.world.wrapper, **options)
    builder = Builder(bridge)
    template = Template().from_image(site.python[0], USER, PASSWORD)
    template = template.run_cmd("echo made > /tmp/a")
    # The image has none of the programs that these call.
    present = [
        wait_for_port(8081),
        wait_for_url("http://localhost:8081/up"),
        wait_for_process("pyth"),
    ]
    absent = [
        wait_for_port(8082),
        wait_for_url("http://localhost:8081/no"),
        wait_for_process("perl"),
    ]
    ready = [each.get_cmd() for each in present] + [f"! {each.get_cmd()}" for each in absent]
    start = "cp /tmp/a up; python3 -m http.server 8081"
    builder.build(template.set_start_cmd(start, " && ".join(ready)), "kind")
    with builder.create("kind") as box:
        cell = "import sys, yaml; print(sys.executable, open('/app/up').read(), end='')"
        assert box.run_code(cell).logs.stdout == ["/usr/bin/python3 made\n"]


def test_a_reference_reaches_no_closed_address(site, builder):
    def reaches(address, builder=builder):
        site.world.heard.clear()
        with pytest.raises(BuildException, match="step base failed"):
            builder.build(Template().from_image(f"http://{address}:{PORT}/a"), "probe")
        return any(protocol == "tcp" for protocol, _ in site.world.heard)

    assert reaches(PUBLIC)
    assert not any(map(reaches, ("127.0.0.1", PRIVATE, HOST, HOST_PRIVATE)))
    with Builder(new_team(site.bridge, network={"denyOut": [PUBLIC]})) as confined:
        assert not reaches(PUBLIC, confined)


def test_hostile_and_unusable_images_fail_with_the_cause(site, start_bridge, tmp_path):
    options = ("--preload", "none", "--default-disk-mb", "32")
    small = Builder(start_bridge(*options, wrapper=site.world.wrapper))
    escapes = layer(link("out", str(tmp_path)), entry("out/file"), entry(f"../..{tmp_path}/file"))
    for builder, content, cause in (
        (small, layer(entry("zeros", bytes(64 << 20))), "[Nn]o space"),
        (small, escapes, "step base failed"),
        (Builder(site.bridge), layer(entry("bin/busybox")), "has no /bin/bash"),
    ):
        reference, _ = site.push("bad", [content])
        with pytest.raises(BuildException, match=cause):
            builder.build(Template().from_image(reference), "bad")
        assert not builder.stored()
    assert not list(tmp_path.iterdir())
