"""E2B's JavaScript SDK. The checks are in js/e2b.test.mjs."""

import re

from harness import JS, NODE, run


def test_the_javascript_sdk(bridge):
    script = JS / "e2b.test.mjs"
    report = run(NODE, "--test-reporter=tap", "--test-force-exit", script, env=bridge.env).stdout
    written = len(re.findall(r"^inSandbox\(", script.read_text(), re.MULTILINE))
    assert written > 0 and f"# pass {written}\n" in report, report
