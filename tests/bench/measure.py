"""Timing, and the rows of the results table."""

import statistics
import time
from dataclasses import dataclass

import psutil


@dataclass
class Row:
    """One figure beside its peer's. Smaller is better, so the ratio is peer over ours."""

    work: str
    ours: float
    peer_name: str
    peer: float
    target: float | None = None
    unit: str = "ms"

    @property
    def ratio(self):
        return self.peer / self.ours

    @property
    def met(self):
        return self.target is None or self.ratio >= self.target


@dataclass
class Bound:
    """A figure that has a limit and no peer."""

    work: str
    ours: float
    limit: float | None
    unit: str

    @property
    def met(self):
        return self.limit is None or self.ours <= self.limit


@dataclass
class Growth:
    """Milliseconds at a usual size and at ten times that, and a peer's if there is one."""

    LIMIT = 12

    work: str
    ours: tuple[float, float]
    peer_name: str | None
    peer: tuple[float, float] | None

    @property
    def factor(self):
        return self.ours[1] / self.ours[0]

    @property
    def met(self):
        return self.factor <= self.LIMIT


def timed(action):
    """The milliseconds that it took, and its result."""
    start = time.perf_counter()
    result = action()
    return (time.perf_counter() - start) * 1000, result


def timed_ms(action):
    return timed(action)[0]


def samples_ms(action, count, warm_ups=1):
    for _ in range(warm_ups):
        action()
    return [timed_ms(action) for _ in range(count)]


def in_turns(actions, count, rounds=5):
    """Samples for each action. They take turns, so that a slow spell of the machine hits all."""
    samples = [[] for _ in actions]
    for _ in range(min(rounds, count)):
        for action, taken in zip(actions, samples, strict=True):
            taken += samples_ms(
                action, max(1, count // rounds), warm_ups=int(count > 50 or not taken)
            )
            settle()
    return samples


def medians_in_turns(actions, count):
    return [statistics.median(taken) for taken in in_turns(actions, count)]


def p99(samples):
    return statistics.quantiles(samples, n=100)[98]


def settle(limit_s=20):
    """Waits for the machine to go idle, so that one side's clean-up is not charged to the other."""
    deadline = time.monotonic() + limit_s
    while psutil.cpu_percent(0.1) > 20 and time.monotonic() < deadline:
        pass


def private_mb(processes):
    return sum(process.memory_full_info().uss for process in processes) / 2**20
