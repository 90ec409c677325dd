"""The source's dependencies point one way, as docs/architecture.md says."""

import re

import pytest

from harness import ROOT

pytestmark = pytest.mark.unsanitized

# Each may include only those before it. No program includes another.
LAYERS = [
    "base",
    "ipc",
    "zygote",
    "jupyter",
    "protocol",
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
        allowed = LAYERS[: LAYERS.index(own)] if own in LAYERS else LAYERS
        included = set(re.findall(r'#include "(\w+)/', path.read_text()))
        assert included <= {own, *allowed}, path
