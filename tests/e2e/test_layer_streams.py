"""The stream that layers are made from, given to the monitor as an import would give it."""

import contextlib
import io
import json
import os
import socket
import tarfile

import pytest

from lying_init import JSON, frame
from test_monitor import BASE, FOLDER, ID, answer, monitor

__all__ = ["monitor"]

MIB = 1 << 20


def entry(name, kind=tarfile.REGTYPE, **fields):
    made = tarfile.TarInfo(name)
    made.type, made.mode, made.uid, made.gid = kind, 0o755, 1000, 1000
    for field, value in fields.items():
        setattr(made, field, value)
    return made


def stream_of(*entries):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for each in (entry("./", tarfile.DIRTYPE), *entries):
            archive.addfile(each, io.BytesIO(b"x" * each.size))
    return out.getvalue()


@contextlib.contextmanager
def streaming(monitor, op, **fields):
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            socket.send_fds(monitor.calls, [b"+"], [theirs.fileno()])
        ours.sendall(frame(JSON, json.dumps({"op": op, "template_dir": BASE} | fields).encode()))
        _, (pipe,), _, _ = socket.recv_fds(ours, 8 + len("{}"), 1, socket.MSG_WAITALL)
        yield pipe, ours


def unpack(monitor, stream, folder=FOLDER):
    with streaming(monitor, "unpack", folder=folder, max_bytes=MIB) as (pipe, connection):
        with contextlib.suppress(BrokenPipeError), open(pipe, "wb") as file:
            file.write(stream)
        return answer(connection)


def test_a_stream_comes_back_as_it_went_in(monitor):
    folder = f"snapshots/{ID}"
    entries = [entry("./a", size=5), entry("./b", tarfile.LNKTYPE, linkname="./a")]
    assert unpack(monitor, stream_of(*entries), folder) == ({}, [])
    with streaming(monitor, "pack", folder=folder) as (pipe, connection):
        with open(pipe, "rb") as file, tarfile.open(fileobj=io.BytesIO(file.read())) as archive:
            found = {each.name: (each.size, each.linkname, each.uid) for each in archive}
        assert answer(connection) == ({}, [])
    assert (found["./a"], found["./b"]) == ((5, "", 1000), (0, "./a", 1000))
    assert not any(name.startswith("./opt") for name in found)


WHOLE = stream_of(entry("./a", size=2000))
LINK = entry("./out", tarfile.SYMTYPE, linkname="/etc")
REFUSED = {
    "empty": (b"", "cut short"),
    "cut in a file": (WHOLE[:2000], "cut short"),
    "cut between entries": (WHOLE[:3072], "cut short"),
    "damaged header": (WHOLE[:520] + b"?" + WHOLE[521:], "damaged"),
    "climbing": (stream_of(entry("./../outside")), "outside the folders"),
    "the parent": (stream_of(entry("./..", tarfile.DIRTYPE)), "outside the folders"),
    "absolute": (stream_of(entry("/a")), "outside the folders"),
    "through a link": (stream_of(LINK, entry("./out/a")), "outside the folders"),
    "linked upward": (stream_of(entry("./a", tarfile.LNKTYPE, linkname="./../a")), "outside"),
    "linked through a link": (
        stream_of(LINK, entry("./z", tarfile.LNKTYPE, linkname="./out/passwd")),
        "outside",
    ),
    "device": (stream_of(entry("./a", tarfile.BLKTYPE, devmajor=8)), "device"),
    "overlay's attribute": (
        stream_of(entry("./a", pax_headers={"SCHILY.xattr.trusted.overlay.redirect": "/etc"})),
        "not permitted",
    ),
    "too large": (stream_of(entry("./a", size=MIB)), "disk limit"),
    "too many": (stream_of(*(entry(f"./{n}") for n in range(300))), "disk limit"),
}


def test_a_bad_stream_is_refused_with_the_cause_and_leaves_nothing(monitor):
    for kind, (stream, cause) in REFUSED.items():
        assert cause in unpack(monitor, stream), kind
        assert monitor.ask("remove", folder=FOLDER)[0] == {}
        assert not any(monitor.state.glob("layers.v1/*/*")), kind


@pytest.mark.full
def test_root_mounts_no_layer_that_the_server_could_have_made(monitor):
    (monitor.state / "layers.v1/stacks").mkdir(parents=True)
    os.symlink("f" * 32 + ":", monitor.state / f"layers.v1/stacks/sandboxes-{ID}")
    (monitor.state / "layers.v1" / ("f" * 32) / "files").mkdir(parents=True)
    (monitor.state / FOLDER / "layered").touch()
    assert "not made by this bridge" in monitor.start()
