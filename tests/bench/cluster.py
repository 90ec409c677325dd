"""Two nodes of a cluster on loopback, with PostgreSQL and an S3 server."""

import contextlib
import re
import secrets
import tempfile
from pathlib import Path

import harness
import ours
from callers import HttpCaller
from cells import checked
from gvisor import PANDAS_CELL
from measure import Bound, Row, medians_in_turns, settle
from services import S3, Postgres
from startup import cold_ipykernel, first_result_ms

QUERIES = re.compile(rb'^cellbridge_database_queries_total{cause="request"} (\d+)', re.MULTILINE)
CELLS = 2000


@contextlib.contextmanager
def cluster():
    with Postgres() as database, S3() as bucket, contextlib.ExitStack() as stack:
        env = bucket.env | {
            "CELLBRIDGE_DATABASE_URL": database.url,
            "CELLBRIDGE_BUCKET_URL": bucket.url,
            "CELLBRIDGE_CLUSTER_KEY": secrets.token_hex(20),
            "CELLBRIDGE_API_KEY": (key := "e2b_" + secrets.token_hex(20)),
        }
        # A node sends the bucket every template that it has, so it gets only the one that is used.
        store = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=harness.TEMPLATES.parent)))
        version = (harness.TEMPLATES / "data-analysis/current").resolve()
        copy = store / "data-analysis" / version.name
        copy.mkdir(parents=True)
        harness.run("cp", "-al", version / "root", version / "template.json", copy)
        copy.with_name("current").symlink_to(version.name)
        nodes = []
        for _ in range(2):
            address = f"--node-address=127.0.0.1:{harness.free_port()}"
            node = harness.Bridge(address, env=env, templates=store)
            node.api_key = key
            nodes.append(stack.enter_context(node))
        # It goes to the bucket meanwhile.
        settle(300)
        yield nodes


@contextlib.contextmanager
def counting_queries(nodes):
    """Gives a function for how many the nodes' requests have made since the block began."""

    def total():
        return sum(int(QUERIES.search(node.request("GET", "/metrics").body)[1]) for node in nodes)

    before = total()
    yield lambda: total() - before


def forwarding(owner, other):
    with ours.caller(owner) as near, contextlib.closing(HttpCaller(other, near.sandbox)) as far:
        cells = [checked(each, "1+1", "2") for each in (near, far)]
        for cell in cells:
            cell()
        with counting_queries([owner, other]) as count:
            direct, forwarded = medians_in_turns(cells, CELLS)
            queries = count()
    yield Bound("cluster: warm `1+1` at its owner, median", direct, None, "ms")
    yield Bound("cluster: what going through another node adds", forwarded - direct, 0.5, "ms")
    yield Bound(f"cluster: database queries for {2 * CELLS:,} such cells", queries, 0, "queries")


def starting(node):
    mine = first_result_ms(lambda: ours.caller(node), PANDAS_CELL, "42", 15)
    theirs = first_result_ms(cold_ipykernel, PANDAS_CELL, "42", 5)
    yield Row("cluster: create, to a pandas result", mine, "cold ipykernel", theirs, 15)


def operations(owner, other):
    """All but the create go through the node that does not own the sandbox."""

    def measured(work, action):
        with counting_queries([owner, other]) as count:
            action()
            return Bound(f"cluster: database queries for {work}", count(), None, "queries")

    def call(method, path="", body=None):
        return lambda: other.request(method, sandbox.path + path, body).expect(200, 201, 204)

    made = []
    yield measured("a create", lambda: made.append(owner.create()))
    sandbox = harness.Sandbox(other, made[0].info)
    for work, action in {
        "another node's first cell": lambda: sandbox.run("x = 1"),
        "a list": other.sandbox_ids,
        "a new timeout": call("POST", "/timeout", {"timeout": 600}),
        "a pause": call("POST", "/pause", {}),
        "a resume": call("POST", "/connect", {}),
        "a hibernation": call("POST", "/hibernate", {}),
        "a wake": call("POST", "/connect", {}),
        "a kill": call("DELETE"),
    }.items():
        yield measured(work, action)


def rows():
    with cluster() as (owner, other):
        yield from forwarding(owner, other)
        yield from starting(owner)
        yield from operations(owner, other)
