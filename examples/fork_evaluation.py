"""Scores fifty attempts at one task, each in its own fork of a prepared sandbox.

    python fork_evaluation.py [--count 50]

The task's database lives only in the kernel's memory. Under gVisor a fork has all of that, so it is
prepared once, and an attempt that wrecks it harms no other.
"""

import argparse
import itertools
from concurrent.futures import ThreadPoolExecutor

from cellbridge import CodeInterpreter

AT_ONCE = 10
# The task is to remove the duplicate orders, and keep the first of each.
PREPARE = """
import sqlite3
db = sqlite3.connect(':memory:')
db.execute('create table orders (id integer primary key, reference)')
db.executemany('insert into orders values (?, ?)', ((n, n % 9000) for n in range(10_000)))
"""
CHECK = "db.execute('select count(), max(id) from orders').fetchone() == (9000, 8999)"
# In a real evaluation a model writes these.
ANSWERS = [
    "delete from orders where id not in (select min(id) from orders group by reference)",
    "delete from orders where id not in (select max(id) from orders group by reference)",
    "delete from orders where id != reference",
    "drop table orders",
    "delete from orders where id >= (select count(distinct reference) from orders)",
    "delete duplicates from orders",
]


def score(fork: CodeInterpreter, answer: str) -> str:
    try:
        attempt = fork.notebook.exec_cell(f"db.execute({answer!r})", timeout=30)
        check = fork.notebook.exec_cell(CHECK, timeout=30)
    finally:
        fork.kill()
    if error := attempt.error or check.error:
        return f"failed ({error.value})"
    return "passed" if check.text == "True" else "failed (wrong rows)"


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores attempts in forks of one sandbox.")
    parser.add_argument("--count", type=int, default=50, help="how many attempts")
    answers = list(itertools.islice(itertools.cycle(ANSWERS), parser.parse_args().count))

    verdicts: list[str] = []
    prepared = CodeInterpreter(isolation="gvisor")
    try:
        if error := prepared.notebook.exec_cell(PREPARE).error:
            raise RuntimeError(error.value)
        # Its memory is saved once, here, and each batch is forked from that.
        prepared.hibernate()
        with ThreadPoolExecutor(AT_ONCE) as pool:
            for start in range(0, len(answers), AT_ONCE):
                batch = answers[start : start + AT_ONCE]
                verdicts += pool.map(score, prepared.fork_many(len(batch)), batch)
    finally:
        prepared.kill()
    for number, verdict in enumerate(verdicts, 1):
        print(f"Attempt {number}: {verdict}")
    print(f"{verdicts.count('passed')} of {len(verdicts)} passed")


if __name__ == "__main__":
    main()
