"""Fixtures that every end-to-end test shares."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

import harness

# E2B's SDKs fall back to the public service. A test that forgets to name a bridge fails here.
for name in ("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"):
    os.environ[name] = "http://127.0.0.1:1"
# Nor may it find a bridge that the developer uses, or reach its own through a proxy.
os.environ["CELLBRIDGE_STATE_DIR"] = str(harness.BUILD / "no-bridge")
for name in ("CELLBRIDGE_URL", "CELLBRIDGE_API_KEY"):
    os.environ.pop(name, None)
for name in ("no_proxy", "NO_PROXY"):
    listed = os.environ.get(name) or os.environ.get(name.swapcase())
    if listed != "*":
        os.environ[name] = ",".join(filter(None, [listed, "127.0.0.1", "localhost"]))
os.environ["CELLBRIDGE_TEMPLATE_DIR"] = str(harness.TEMPLATES)


def pytest_addoption(parser):
    parser.addoption(
        "--isolation",
        choices=["namespaces", "gvisor"],
        default="namespaces",
        help="gvisor: the only kind that the tests' bridges allow",
    )


def pytest_configure(config):
    harness.ISOLATION = config.getoption("isolation")


def pytest_collection_modifyitems(config, items):
    def needs_namespaces(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        is_rootless = parameters.get("ordinary_user") == "ordinary user"
        return is_rootless or item.get_closest_marker("namespaces")

    if harness.ISOLATION == "gvisor":
        config.hook.pytest_deselected(items=list(filter(needs_namespaces, items)))
        items[:] = [item for item in items if not needs_namespaces(item)]


@pytest.fixture(scope="session", autouse=True)
def sanitizer_reports():
    """Fails the run if any process of a sanitized build, however detached, made a report."""
    folder = Path(tempfile.mkdtemp(prefix="cellbridge-reports-"))
    folder.chmod(0o777)
    os.environ["ASAN_OPTIONS"] = f"log_path={folder}/asan"
    os.environ["UBSAN_OPTIONS"] = f"log_path={folder}/ubsan:print_stacktrace=1"
    yield
    reports = [path.read_text(errors="replace") for path in folder.iterdir() if path.stat().st_size]
    shutil.rmtree(folder)
    assert not reports, "\n".join(reports[:5])


@pytest.fixture(scope="session")
def bridge():
    """One bridge for all tests that leave it as they found it."""
    with harness.Bridge() as shared:
        yield shared


@pytest.fixture(scope="module", params=["own user", "ordinary user"][: 1 + harness.IS_ROOT])
def ordinary_user(request):
    """For harness.Bridge. A test that root runs is repeated with another user's bridge."""
    return request.param == "ordinary user"


@pytest.fixture
def start_bridge():
    """Starts bridges for one test, taking the arguments of harness.Bridge."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            harness.Bridge(*arguments, **options)
        )


@pytest.fixture
def sandbox(bridge):
    with bridge.create() as new:
        yield new


@pytest.fixture
def bridge_env(bridge, monkeypatch):
    """Points clients in this process, ours and E2B's, at the shared bridge."""
    for name, value in bridge.env.items():
        monkeypatch.setenv(name, value)
    return bridge


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    shared = item.funcargs.get("bridge")
    if report.failed and report.when == "call" and shared:
        report.sections.append(("the bridge's log", shared.log[-3000:]))
    return report


@pytest.fixture
def no_bridge():
    with harness.NoBridge() as surroundings:
        yield surroundings
