"""Files and commands over MCP and through E2B's SDK, template builds, and downloads."""

import contextlib
import itertools
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from e2b import Template

import peers
from feature_inputs import ragged_lines, small_files
from feature_trials import SEED, compare, teams
from lifetime_helpers import LIGHT, new, upload
from mcp_clients import Conversation
from measure import timed
from network_sites import Sites
from network_world import World
from template_builds import Builder

HOME = Path(peers.ENV["HOME"])
LINES_PER_KB = 12


def ragged_text(kb):
    """Made of 1,000 different lines at most, since making them takes longer than moving them."""
    lines = itertools.cycle(ragged_lines(SEED, 1000))
    return "\n".join(itertools.islice(lines, kb * LINES_PER_KB)) + "\nthe end\n"


def mcp_file(sandbox, kb):
    mcp, text = Conversation(sandbox.bridge, sandbox.id), ragged_text(kb)
    last_line = text.splitlines(keepends=True)[-2]
    offset = len(text.encode()) - len(f"{last_line}the end\n".encode())

    def write_and_read():
        mcp.text("write_file", path="notes.txt", content=text)
        return mcp.text("read_file", path="notes.txt", offset=offset)

    while True:
        taken_ms, page = timed(write_and_read)
        assert page.splitlines() == [last_line.rstrip("\n"), "the end"], page
        yield taken_ms


def mcp_listing(sandbox, count):
    mcp, folder = Conversation(sandbox.bridge, sandbox.id), f"many{count}"
    mcp.text("run_command", command=f"mkdir {folder}; cd {folder}; seq -w {count} | xargs touch")
    while True:
        taken_ms, text = timed(partial(mcp.text, "list_files", path=folder))
        assert "01\t0 bytes" in text and f"{count}\t0 bytes" in text, text
        yield taken_ms


def mcp_command(sandbox, kb):
    mcp, text = Conversation(sandbox.bridge, sandbox.id), ragged_text(kb)
    upload(sandbox, "log.txt", text.encode()).expect(200)
    while True:
        taken_ms, shown = timed(partial(mcp.text, "run_command", command="cat log.txt"))
        assert text[:200] in shown and text[-200:-1] in shown, shown
        yield taken_ms


def printing(run, write, kb):
    text = ragged_text(kb)
    write("log.txt", text)
    while True:
        taken_ms, shown = timed(partial(run, "cat log.txt"))
        assert shown == text
        yield taken_ms


def sdk_command(sdk, kb):
    return printing(lambda command: sdk.commands.run(command).stdout, sdk.files.write, kb)


def host_command(home, kb):
    def run(command):
        argv = ["bash", "--noprofile", "-l", "-c", command]
        return subprocess.check_output(argv, cwd=home, env=peers.ENV).decode()

    return printing(run, lambda name, text: (home / name).write_text(text), kb)


def sdk_files(sdk, count):
    files = small_files(SEED, count)
    last = next(reversed(files))
    for turn in itertools.count():
        entries = [{"path": f"{turn}/{path}", "data": text} for path, text in files.items()]
        taken_ms, written = timed(partial(sdk.files.write_files, entries))
        assert len(written) == count and sdk.files.read(f"{turn}/{last}") == files[last]
        yield taken_ms


def write_tree(top, files):
    for path, text in files.items():
        (top / path).parent.mkdir(parents=True, exist_ok=True)
        (top / path).write_text(text)


def host_files(home, count):
    def write(top):
        write_tree(top, files)
        subprocess.run(["sync", "-f", top], check=True)

    files = small_files(SEED, count)
    os.sync()
    while True:
        yield timed(partial(write, Path(tempfile.mkdtemp(dir=home))))[0]


def template_build(team, count):
    builder, files = Builder(team), small_files(SEED, count)
    write_tree(team.home / "context", files)
    for turn in itertools.count():
        # The first step differs each time, so none comes from the cache.
        template = (
            Template(file_context_path=team.home / "context")
            .from_template("base")
            .run_cmd(f"echo {count} {turn} > turn")
            .copy(f"tree{count}", "tree")
            .run_cmd("echo found $(find tree -type f | wc -l) files")
        )
        taken_ms, log = timed(partial(builder.build, template, "timed"))
        assert any(f"found {count} files" in line for line in log), log
        yield taken_ms


def downloads(sites, sandbox, count):
    """Each on a connection of its own, as a package manager's may be."""
    text = ragged_text(100).encode()
    (sites.files / "page").write_bytes(text)
    # curl would take 30 ms to read the usual authorities for each connection.
    curl = "curl -sS --cacert /tmp/sites.pem -H 'Connection: close'"
    command = f"{curl} 'https://api.test/page?[1-{count}]' | wc -c"
    while True:
        taken_ms, result = timed(partial(sandbox.shell, command))
        assert result == (0, str(count * len(text))), result
        yield taken_ms


def tool_rows(both):
    sandboxes = [new(team) for team in both]
    work = "MCP: write a file of {} kB, and read its end"
    yield from compare(work, 200, mcp_file, sandboxes)
    yield from compare("MCP: list {} files", 500, mcp_listing, sandboxes)
    yield from compare("MCP: a command that prints {} kB", 500, mcp_command, sandboxes)
    sdks = [Builder(team).create("base") for team in both]
    work = "E2B's SDK: a command that prints {} kB"
    yield from compare(work, 500, sdk_command, sdks, ("the host", host_command, HOME))
    peer = ("the host, with `sync`", host_files, HOME)
    yield from compare("E2B's SDK: write {} small files", 50, sdk_files, sdks, peer, count=3)
    work = "E2B's Template API: build three steps, with {} files"
    yield from compare(work, 50, template_build, both, count=1)


def download_rows():
    """With no SDK: its threads would not follow this one into the private network, or back."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        sites = Sites(World(stack, folder), folder)
        both = stack.enter_context(teams(*LIGHT, wrapper=sites.wrapper))
        ruled, plain = (
            [sites.introduce(new(team, network=network)) for team in both]
            for network in ({"allowOut": ["api.test"]}, {})
        )
        trial = partial(downloads, sites)
        work = "{} HTTPS downloads of 100 kB through a domain rule"
        yield from compare(work, 5, trial, ruled, ("no rule", trial, *plain), count=3)


def rows():
    with teams(*LIGHT) as both:
        yield from tool_rows(both)
    yield from download_rows()
