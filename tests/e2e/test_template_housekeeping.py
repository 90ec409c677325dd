"""Deleting templates, and what an unused one costs."""

import contextlib
import json
import time

import psutil
import pytest

import harness
from lifetime_helpers import connect
from template_store import Store


@pytest.fixture(scope="module")
def store():
    with Store() as own:
        own.build(own.recipe("spare", "extends: base\naliases: [extra]"))
        yield own


@pytest.fixture(scope="module")
def bridge(store):
    limits = ["--default-memory-mb", 256, "--max-processes", 128]
    options = ["--preload", "base", "--zygote-idle", 1, *limits]
    with harness.Bridge(*options, templates=store.path) as started:
        yield started


def keepers(bridge):
    """Each is the first process of a pid namespace, which holds its zygotes."""
    found = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            opened = process.open_files() if process.name() == "cb-keeper" else []
            if f"{bridge.state_dir}/keepers.log" in [file.path for file in opened]:
                found.add(process)
    return found


def test_an_unused_zygote_ends_and_a_preloaded_one_stays(bridge):
    with bridge.create(templateID="base") as sandbox:
        sandbox.run("1")
    preloaded = keepers(bridge)
    with bridge.create(templateID="spare") as sandbox:
        sandbox.run("kept = 42")
        time.sleep(1.5)
        bridge.create(templateID="spare").kill()
        assert bridge.log.count("keeper_started") == 2, "a zygote in use was given up"
        assert keepers(bridge) > preloaded
        bridge.cli("hibernate", sandbox.id)
        harness.wait_until(lambda: keepers(bridge) == preloaded, "the zygote to end")
        connect(sandbox)
        assert sandbox.run("kept").text == "42"


@pytest.mark.full
def test_doctor_needs_no_particular_template(bridge):
    assert "nothing" in bridge.cli("doctor", "--template", "nothing", check=False).stderr
    assert all(
        row["inForce"] or row["optional"]
        for row in json.loads(bridge.cli("doctor", "--json").stdout)
    )


def test_a_deleted_template_serves_only_the_sandboxes_that_it_had(bridge, store):
    bystander = store.path / "notes/folder"
    bystander.mkdir(parents=True)
    with bridge.create(templateID="spare") as sandbox:
        sandbox.run("kept = 42")
        bridge.cli("hibernate", sandbox.id)
        assert "keep its files" in store.cli("delete", "extra").stderr
        bridge.request("POST", "/sandboxes", {"templateID": "spare"}).expect(404)
        assert "spare" not in store.cli("list").stdout
        connect(sandbox)
        assert sandbox.run("kept").text == "42"
    harness.wait_until(lambda: not any((bridge.state_dir / "sandboxes").iterdir()))
    assert store.cli("delete", "spare").returncode == 1
    assert store.cli("delete", "../store").returncode == 1
    assert store.cli("delete", "base").returncode == 0
    assert sorted(path.name for path in store.path.iterdir()) == [".layers", "notes"]
    assert not any((store.path / ".layers").iterdir()) and bystander.exists()
