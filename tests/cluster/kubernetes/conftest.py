"""`make test-cluster` runs these tests inside the lab. They share one release, in file order."""

import os

import pytest

from kubernetes import ROUTER, Release, kubectl
from services import S3, Postgres


@pytest.fixture(scope="session", autouse=True)
def in_the_lab():
    assert os.path.exists("/run/node1.pid"), "these tests run only in the lab: make test-cluster"


@pytest.fixture(scope="session")
def release():
    with Postgres(ROUTER) as database, S3(ROUTER) as bucket, Release(database, bucket) as installed:
        installed.install()
        yield installed


@pytest.fixture
def address(release, monkeypatch):
    """The Service, at which the clients in this process are pointed too."""
    for name, value in release.address.env.items():
        monkeypatch.setenv(name, value)
    return release.address


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        logs = ["logs", "--selector=app.kubernetes.io/name=cellbridge", "--prefix", "--tail=25"]
        report.sections.append(("the pods", kubectl("get", "pods", "--output=wide")))
        report.sections.append(("their logs", kubectl(*logs, "--ignore-errors", check=False)))
    return report
