"""`!command`, without the terminal emulation that makes IPython's slow."""

import codecs
import io
import os
import subprocess
import sys

from . import streams


def _shell_path() -> str:
    return "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"


def _copy_to_stdout(pipe: io.FileIO) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    while chunk := pipe.read(65536):
        sys.stdout.write(decoder.decode(chunk))
    sys.stdout.write(decoder.decode(b"", final=True))


def run(command: str) -> int:
    """Run it on descriptors 1 and 2, or into sys.stdout under %%capture and the like."""
    redirected = streams.is_redirected()
    with subprocess.Popen(
        [_shell_path(), "-c", command],
        bufsize=0,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if redirected else None,
        stderr=subprocess.STDOUT if redirected else None,
    ) as process:
        try:
            if isinstance(process.stdout, io.FileIO):
                _copy_to_stdout(process.stdout)
            return process.wait()
        except KeyboardInterrupt:
            # It got the same signal, and wait() has given it a moment to act on that.
            process.kill()
            process.wait()
            raise
