"""Runs a trial under both kinds of isolation and on a peer, at a usual size and at ten times that.

A trial is a generator function of a subject and a size. It prepares, and then without end does the
work, checks the answer and yields the milliseconds that the work alone took.
"""

import contextlib
import inspect
import os
import secrets
import statistics

import feature_inputs
import harness
from measure import Growth, settle
from teams import new_team

ISOLATIONS = ["namespaces", "gvisor"]
SEED = int(os.environ.get("BENCH_SEED") or secrets.randbelow(10**6))
WITH_INPUTS = inspect.getsource(feature_inputs) + f"\nSEED = {SEED}\n"
# Each is checked, and none is reached.
QUOTAS = {
    "maxSandboxes": 100,
    "maxStoredSandboxes": 200,
    "maxMemoryMB": 10**6,
    "maxCpuCount": 1000,
    "maxDiskMB": 10**7,
    "maxRequestsPerSecond": 100_000,
}


@contextlib.contextmanager
def teams(*arguments, **options):
    """A team for each kind of isolation, on one bridge."""
    with harness.Bridge(*arguments, **options) as bridge:
        # E2B's SDKs would otherwise fall back to the public service.
        os.environ.update(dict.fromkeys(("E2B_API_URL", "E2B_SANDBOX_URL"), bridge.url))
        yield [new_team(bridge, isolation=each, **QUOTAS) for each in ISOLATIONS]


def medians(trials, count):
    """They take turns, and the first turn only warms up."""
    for each in trials:
        next(each)
    settle(2)
    turns = [[next(each) for each in trials] for _ in range(count)]
    for each in trials:
        each.close()
    return [statistics.median(samples) for samples in zip(*turns, strict=True)]


def compare(work, usual_size, trial, subjects, peer=None, count=5):
    """`work` has a place for the sizes. `peer` is its name, its trial and one or two subjects."""
    peer_name, peer_trial, *peer_subjects = peer or (None, None)
    sides = [(trial, each) for each in subjects] + [(peer_trial, each) for each in peer_subjects]
    sizes = usual_size, 10 * usual_size
    by_size = [medians([run(each, size) for run, each in sides], count) for size in sizes]
    figures = list(zip(*by_size, strict=True))
    mine, theirs = figures[: len(subjects)], figures[len(subjects) :] or [None]
    work = work.format("{:,} and {:,}".format(*sizes))
    yield Growth(work, mine[0], peer_name, theirs[0])
    yield Growth("the same under gVisor", mine[1], peer_name, theirs[-1])
