"""python -m cellbridge_kernel.zygote MODULE..., with the control socket on descriptor 3."""

import gc
import json
import os
import sys

from .. import _native, spare_packages
from .freshness import Freshness
from .process_state import ProcessState


def main(modules: list[str]) -> None:
    # Collecting while loading would leave holes that children then fill, each copying the page.
    gc.disable()
    state = ProcessState()
    with Freshness() as freshness:
        spare_packages.check_installed()
        # Imported here, so that what the kernel's own imports depend on is noted too.
        from .warm_up import warm_kernel

        kernel = warm_kernel(modules)
    state.note_preloaded()
    sys.stdout.flush()
    kernel.take_over()
    gc.freeze()
    gc.enable()
    try:
        request = json.loads(_native.serve_forks())
    except EOFError:
        os._exit(0)

    argv, environment = request["argv"], request["env"]
    if difference := next(freshness.differences(environment), None):
        # The kernel ignores the extra argument, which is there for whoever wonders why it was slow.
        os.execve(argv[0], [*argv, f"--cold-because={difference}"], environment)
    state.renew(environment, request["cpu_count"])
    kernel.run(argv)


main(sys.argv[1:])
