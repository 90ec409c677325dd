"""Fixtures for the tests that drive E2B's own SDKs, unmodified."""

import contextlib

import pytest
from e2b_code_interpreter import Sandbox


@pytest.fixture
def create(bridge_env):
    """Sandbox.create, for sandboxes that are killed after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(Sandbox.create(**options))


@pytest.fixture
def box(create):
    return create()


@pytest.fixture
def sh(box):
    """The output of a command that must succeed."""
    return lambda command, **options: box.commands.run(command, **options).stdout


@pytest.fixture
def create_on():
    """Sandbox.create on a bridge of the test's own."""
    return lambda bridge, **options: Sandbox.create(
        api_url=bridge.url, sandbox_url=bridge.url, api_key=bridge.api_key, **options
    )
