"""E2B's JavaScript SDK. The checks are in js/e2b.test.mjs."""

import subprocess

from harness import ROOT

SCRIPTS = ROOT / "tests/e2e/js"


def test_the_javascript_sdk(bridge):
    done = subprocess.run(
        [
            SCRIPTS / "node_modules/.bin/node",
            "--test-reporter=tap",
            "--test-force-exit",
            SCRIPTS / "e2b.test.mjs",
        ],
        env=bridge.env,
        capture_output=True,
        text=True,
        timeout=110,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "# pass 0" not in done.stdout
