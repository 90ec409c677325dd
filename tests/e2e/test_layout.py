"""The source's dependencies point one way, as docs/internals/architecture.md says."""

import graphlib
import re

import pytest

from harness import BUILD, ROOT, run

pytestmark = pytest.mark.unsanitized

# Each may include only those before it. No program includes another.
SHARED = [
    "base",
    "ipc",
    "zygote",
    "jupyter",
    "protocol",
    "render",
    "templates",
    "isolation",
    "builder",
    "command",
]


def test_no_include_points_upward():
    paths = [path for top in ("lib", "bridge") for path in (ROOT / top).rglob("*.[ch]")]
    assert len(paths) > 100
    for path in paths:
        own = path.relative_to(ROOT).parts[1]
        allowed = SHARED[: SHARED.index(own)] if own in SHARED else SHARED
        included = set(re.findall(r'#include "(\w+)/', path.read_text()))
        assert included <= {own, *allowed}, path


def test_the_files_of_a_context_call_one_way():
    def symbols(source, *options):
        built = BUILD / "host" / source.relative_to(ROOT).with_suffix(".o")
        return set(run("nm", "--format=just-symbols", *options, built).stdout.split())

    sources = sorted((ROOT / "bridge/supervisor/context").glob("*.c"))
    defined = {path.stem: symbols(path, "--extern-only", "--defined-only") for path in sources}
    used = {path.stem: symbols(path, "--undefined-only") for path in sources}
    calls = {name: {other for other in defined if defined[other] & used[name]} for name in used}
    assert "state" in calls["queue"]
    graphlib.TopologicalSorter(calls).prepare()  # CycleError names the files in a circle.
