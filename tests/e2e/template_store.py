"""A template store of a test's own, and recipes to build into it."""

import json
import os
import shutil
import tempfile
import textwrap
from pathlib import Path

import pytest

import harness


class Store:
    """Starts with the layers of `parent`, so that a build takes a second and downloads nothing."""

    def __init__(self, parent="base"):
        # Beside the real store, for hard links to reach it.
        self.home = Path(tempfile.mkdtemp(prefix="test-store-", dir=harness.TEMPLATES.parent))
        self.home.chmod(0o755)
        self.path = self.home / "store"
        version = (harness.TEMPLATES / parent / "current").resolve()
        layers = json.loads((version / "template.json").read_text())["layers"]
        for key in layers:
            self.link(harness.TEMPLATES / ".layers" / key, self.path / ".layers")
        self.link(version, self.path / parent)
        shutil.rmtree(self.path / parent / version.name / "holders", ignore_errors=True)
        (self.path / parent / "current").symlink_to(version.name)

    @staticmethod
    def link(source, folder):
        folder.mkdir(parents=True, exist_ok=True)
        harness.run("cp", "--archive", "--link", source, folder)

    def recipe(self, name, text):
        folder = self.home / name
        folder.mkdir(exist_ok=True)
        (folder / "template.yaml").write_text(textwrap.dedent(text).lstrip("\n"))
        return folder

    @property
    def env(self):
        return os.environ | {"CELLBRIDGE_TEMPLATE_DIR": str(self.path)}

    def bridge(self):
        return harness.Bridge("--preload", "none", templates=self.path)

    def cli(self, *arguments, env=None):
        env = self.env | (env or {})
        return harness.run(harness.BINARY, "template", *arguments, env=env, check=False)

    def build(self, source, *options, env=None):
        """Returns the build's progress report."""
        done = self.cli("build", source, *options, env=env)
        assert done.returncode == 0, done.stderr
        return done.stderr

    def refusal(self, source, *options):
        done = self.cli("build", source, *options)
        assert done.returncode == 1, done.stderr
        return done.stderr

    def current(self, name):
        return (self.path / name / "current").resolve(strict=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.home)


def empty_store(folder):
    """Makes that folder a store for the ordinary user to build in."""
    folder.chmod(0o777)
    # In that user's view of the checkout, the store stands where the recipes would.
    shutil.copytree(harness.ROOT / "templates" / "common", folder / "common")
    return folder


@pytest.fixture(scope="module")
def store():
    with Store() as own:
        yield own


@pytest.fixture(scope="module")
def bridge(store):
    with store.bridge() as started:
        yield started
