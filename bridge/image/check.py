"""check.py: run a Python cell and a Bash cell, as a Jupyter client would. Run it as `user`."""

import ctypes
import hmac
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import layout

CELLS: dict[str, tuple[list[str | Path], str]] = {
    "Python": ([layout.LAUNCHERS / "python", "-P", "-m", "cellbridge_kernel"], "6 * 7"),
    "Bash": ([layout.LAUNCHERS / "driver", layout.RUNTIME / "drivers/bash/bash.json"], "true"),
}
CHANNELS = ["shell", "iopub", "stdin", "control", "hb"]
KEY = "check"
TIMEOUT_S = 300
ZMQ_DEALER, ZMQ_DONTWAIT, ZMQ_SNDMORE = 5, 1, 2

zmq = ctypes.CDLL("libzmq.so.5")
zmq.zmq_ctx_new.restype = zmq.zmq_socket.restype = ctypes.c_void_p


def send_cell(address: str, code: str) -> ctypes.c_void_p:
    shell = ctypes.c_void_p(zmq.zmq_socket(ctypes.c_void_p(zmq.zmq_ctx_new()), ZMQ_DEALER))
    zmq.zmq_connect(shell, address.encode())
    header = {"msg_id": "1", "session": "check", "msg_type": "execute_request", "version": "5.3"}
    parts = [json.dumps(part).encode() for part in (header, {}, {}, {"code": code})]
    signature = hmac.new(KEY.encode(), b"".join(parts), "sha256").hexdigest().encode()
    for frame in [b"<IDS|MSG>", signature, *parts]:
        more = 0 if frame is parts[-1] else ZMQ_SNDMORE
        zmq.zmq_send(shell, frame, ctypes.c_size_t(len(frame)), more)
    return shell


def await_reply(shell: ctypes.c_void_p, kernel: subprocess.Popen[bytes]) -> str | None:
    """What went wrong, if anything."""
    frames: list[bytes] = []
    frame = ctypes.create_string_buffer(1 << 16)
    deadline = time.monotonic() + TIMEOUT_S
    while len(frames) < 6:
        size = zmq.zmq_recv(shell, frame, ctypes.c_size_t(len(frame)), ZMQ_DONTWAIT)
        if size >= 0:
            frames.append(frame.raw[:size])
        elif kernel.poll() is not None:
            return f"its kernel ended with status {kernel.returncode}"
        elif time.monotonic() > deadline:
            return f"its kernel gave no answer in {TIMEOUT_S} s"
        else:
            time.sleep(0.01)
    return None if json.loads(frames[-1])["status"] == "ok" else frames[-1].decode()


def try_cell(command: list[str | Path], code: str, folder: Path) -> str | None:
    ports = {f"{channel}_port": number for number, channel in enumerate(CHANNELS, 1)}
    connection = {"transport": "ipc", "ip": f"{folder}/k", "key": KEY, **ports}
    (folder / "kernel.json").write_text(json.dumps(connection))
    kernel = subprocess.Popen(
        [*command, "-f", folder / "kernel.json"],
        cwd=os.environ.get("CELLBRIDGE_WORKDIR", layout.HOME),
    )
    try:
        return await_reply(send_cell(f"ipc://{folder}/k-1", code), kernel)
    finally:
        kernel.kill()
        kernel.wait()


def main() -> None:
    for language, (command, code) in CELLS.items():
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            if fault := try_cell(command, code, Path(folder)):
                sys.exit(f"A {language} cell did not run: {fault}.")


if __name__ == "__main__":
    main()
