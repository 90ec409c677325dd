"""Callers that keep working while the cluster is disturbed, and check every answer."""

import http.client
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import harness
from harness import wait_until
from kubernetes import containers_running

MAX_SECONDS = 300
PAUSE_SECONDS = 0.1

WRITE = """
with open('journal', 'a') as journal:
    journal.write('{0} ')
numbers.append({0})
print(open('journal').read() + '|', *numbers)
"""


class Unanswered(Exception):
    """A broken connection, or an error that says to try again. The request may have been done."""


def attempt(action):
    try:
        return action()
    except (OSError, http.client.HTTPException) as broken:
        raise Unanswered(repr(broken)) from broken


def checked(reply, *statuses):
    if reply.status == 503:
        assert reply.headers["Retry-After"], reply
        raise Unanswered(reply.json["message"])
    return reply.expect(*statuses)


class Caller:
    def __init__(self):
        self.acknowledged = 0
        self.unanswered = []
        self.told = []


class Writer(Caller):
    """Appends numbers to a file and to a variable, and reads both back with each write."""

    def __init__(self, address, **fields):
        super().__init__()
        self.sandbox = address.create(**fields)
        self.sandbox.run("numbers = []")
        self.sent = 0
        self.known = [[], []]
        self.in_doubt = set()
        # While it is set, a caller that has been told may find that its later writes are gone.
        self.stored = None
        self.may_have_lost = False

    def store(self):
        """Returns once all that was written is in the bucket."""
        for action, statuses in (("hibernate", [200]), ("connect", [200, 201])):
            path = f"{self.sandbox.path}/{action}"
            self.sandbox.bridge.request("POST", path, {}).expect(*statuses)
        self.stored = len(self.known[0])

    def step(self):
        self.sent += 1
        self.in_doubt.add(self.sent)
        cell = {"code": WRITE.format(self.sent)}
        reply = checked(attempt(lambda: self.sandbox.request("POST", "/execute", cell)), 200)
        execution = harness.Execution(map(harness.strict_json, reply.body.splitlines()))
        if execution.error:
            assert execution.error["name"] == "ContextRestored", execution
            self.in_doubt.remove(self.sent)
            self.told.append(execution.error["value"])
            self.may_have_lost = self.stored is not None
            return
        assert execution.of_type("end_of_execution"), execution
        self.check([list(map(int, part.split())) for part in execution.stdout.split("|")])
        # Twice, as one look might catch it on either side of a move.
        places = containers_running(self.sandbox)
        assert len(places) < 2 or places != containers_running(self.sandbox), places
        self.acknowledged += 1

    def check(self, found):
        for known, now in zip(self.known, found, strict=True):
            assert now[-1] == self.sent and now == sorted(set(now)), now
            kept = [number for number in now if number not in self.in_doubt]
            least = self.stored if self.may_have_lost else len(known)
            assert kept == known[: len(kept)] and len(kept) >= least, (known, now)
        self.known, self.in_doubt, self.may_have_lost = found, set(), False


class Creator(Caller):
    """Makes a sandbox and kills it, and looks in the list after each."""

    def __init__(self, address):
        super().__init__()
        self.address = address
        self.alive = None
        self.killed = set()

    def request(self, statuses, *request):
        return checked(attempt(lambda: self.address.request(*request)), *statuses)

    def step(self):
        listed = {row["sandboxID"] for row in self.request([200], "GET", "/v2/sandboxes").json}
        assert not self.killed & listed
        if not self.alive:
            order = {"templateID": "base", "timeout": 0}
            self.alive = self.request([201], "POST", "/sandboxes", order).json["sandboxID"]
        else:
            name, self.alive = self.alive, None
            assert name in listed
            self.request([204], "DELETE", f"/sandboxes/{name}")
            self.killed.add(name)
        self.acknowledged += 1


class Load:
    """Runs the callers for a `with` block, and goes on until each has been answered after it."""

    def __init__(self, *callers):
        self.callers = callers
        self.ended = threading.Event()

    def work(self, caller):
        deadline = time.monotonic() + MAX_SECONDS
        while not self.ended.wait(PAUSE_SECONDS):
            assert time.monotonic() < deadline, "the load ran for too long"
            try:
                caller.step()
            except Unanswered as why:
                caller.unanswered.append(str(why))

    def await_answers(self, count=3):
        goals = [caller.acknowledged + count for caller in self.callers]

        def are_answered():
            for worker in self.workers:
                assert not worker.done() or worker.result()
            return all(c.acknowledged >= goal for c, goal in zip(self.callers, goals, strict=True))

        wait_until(are_answered, "every caller to be answered", timeout=120)

    def __enter__(self):
        for caller in self.callers:
            caller.told, caller.unanswered = [], []
        self.pool = ThreadPoolExecutor(len(self.callers))
        self.workers = [self.pool.submit(self.work, caller) for caller in self.callers]
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self.await_answers()
        finally:
            self.ended.set()
            self.pool.shutdown()
        for worker in self.workers:
            worker.result()
