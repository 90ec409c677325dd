"""A program on a terminal of its own."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios

TIMEOUT = 60


class Terminal:
    def __init__(self, *command, env):
        self.fd, self.far_end = pty.openpty()
        self.resize(24, 80)
        ends = dict.fromkeys(("stdin", "stdout", "stderr"), self.far_end)
        self.process = subprocess.Popen(command, env=env, **ends)
        self.shown = b""

    def resize(self, rows, columns):
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def read_until(self, text):
        while text not in self.shown:
            assert select.select([self.fd], [], [], TIMEOUT)[0], f"no {text!r} in {self.shown!r}"
            self.shown += os.read(self.fd, 65536)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)
        os.close(self.far_end)
