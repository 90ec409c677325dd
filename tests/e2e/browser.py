"""The system's Chromium and Firefox, headless. A test module imports a fixture by name."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

# Pages can resolve nothing but this machine.
ONLY_LOOPBACK = "MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
FIREFOX_ONLY_LOOPBACK = {
    "network.dns.forceResolve": "127.0.0.1",
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,",
    "dom.push.connection.enabled": False,
}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is missing: run scripts/install-packages browser"
    with sync_playwright() as playwright:
        arguments = ["--no-proxy-server", f"--host-resolver-rules={ONLY_LOOPBACK}"]
        launched = playwright.chromium.launch(executable_path=program, args=arguments)
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def firefox():
    """Playwright drives it through WebDriver BiDi."""
    program = shutil.which("firefox-esr")
    assert program, "Firefox is missing: run scripts/install-packages browser"
    with sync_playwright() as playwright:
        launched = playwright.firefox.launch(
            channel="moz-firefox", executable_path=program, firefox_user_prefs=FIREFOX_ONLY_LOOPBACK
        )
        yield launched
        launched.close()
