"""The system's Chromium, headless. A test module imports the fixture by name."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

# Pages can resolve nothing but this machine.
ONLY_LOOPBACK = "MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is missing: run scripts/install-packages browser"
    with sync_playwright() as playwright:
        arguments = ["--no-proxy-server", f"--host-resolver-rules={ONLY_LOOPBACK}"]
        launched = playwright.chromium.launch(executable_path=program, args=arguments)
        yield launched
        launched.close()
