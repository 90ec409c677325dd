"""Forks and snapshots of a sandbox with many files."""

import statistics
import subprocess

import harness
import ours
from lifetime_helpers import fork, new, post
from measure import Bound, Row, medians_in_turns, settle, timed_ms

FORKS = 50
FILL = """
import os
for number in range(20_000):
    os.makedirs(f'data/{number // 200}', exist_ok=True)
    with open(f'data/{number // 200}/{number}', 'wb') as file: file.write(os.urandom(10_000))
del file
os.sync()
"""
COUNT = "sum(len(names) for _, _, names in os.walk('data'))"


def disk_mb(bridge):
    return int(subprocess.check_output(["du", "-sk", bridge.state_dir]).split()[0]) / 1024


def forks(bridge):
    empty_mb = disk_mb(bridge)
    with new(bridge) as parent:
        parent.run(FILL)
        one_mb = disk_mb(bridge) - empty_mb
        settle()
        copies = []
        took_ms = timed_ms(lambda: copies.extend(fork(parent, count=FORKS)))
        forks_mb = disk_mb(bridge) - empty_mb - one_mb
        assert copies[-1].value(COUNT) == 20_000
        yield Bound(f"{FORKS} forks of 20,000 files and 200 MB", took_ms, 2800, "ms")
        yield Row("their disk", forks_mb, "one copy", one_mb, 0.67, "MB")
        settle()
        again = [timed_ms(lambda: copies.extend(fork(parent))) for _ in range(3)]
        yield Bound("one more fork of it", statistics.median(again), None, "ms")
        for copy in copies:
            copy.kill()
        harness.wait_until(lambda: not any(bridge.state_dir.glob("layers.v1/drafts/*")))


def snapshots(bridge):
    with new(bridge) as source:
        source.run(FILL)
        settle()
        took_ms = timed_ms(lambda: post(source, "snapshots", name="big").expect(201))
    yield Bound("a snapshot of 20,000 files and 200 MB", took_ms, None, "ms")
    made = []
    actions = [
        lambda each=each: made.append(new(bridge, templateID=each)) for each in ("big", "base")
    ]
    from_snapshot, from_template = medians_in_turns(actions, 15)
    yield Row("create from that snapshot", from_snapshot, "from a template", from_template, 0.5)


def rows():
    with ours.bridge() as bridge:
        yield from forks(bridge)
        yield from snapshots(bridge)
