"""python -m cellbridge_kernel.zygote MODULE... [--branches], with its socket on descriptor 3."""

import gc
import json
import os
import sys
from typing import TYPE_CHECKING, Any

from .. import _native, spare_packages
from . import branch, first_imports
from .freshness import Freshness
from .process_state import ProcessState

if TYPE_CHECKING:
    from ..kernel import Kernel

_BRANCHES = "--branches"


def main(arguments: list[str]) -> None:
    # Collecting while loading would leave holes that children then fill, each copying the page.
    gc.disable()
    state = ProcessState()
    with state.loading(), Freshness() as freshness:
        spare_packages.check_installed()
        # Imported here, so that what the kernel's own imports depend on is noted too.
        from .late_variables import LateVariables
        from .warm_up import warm_kernel

        kernel = warm_kernel([each for each in arguments if each != _BRANCHES])
    has_branches = _BRANCHES in arguments and branch.could_help()
    sys.stdout.flush()
    kernel.take_over()
    late_variables = LateVariables()
    router, key = -1, b""
    if has_branches:
        # It is called only in a kernel, and by then `key` is that of its zygote.
        kernel.answer_bridge("imports_request", lambda content: _read_cell(kernel, content, key))
    gc.freeze()
    _native.prepare_forks()
    if has_branches:
        router, key = _native.start_branches()
    if key:
        _become_branch(key, kernel, state, freshness)
    gc.enable()
    try:
        request = json.loads(_native.serve_forks(router, bool(key)))
    except EOFError:
        os._exit(0)

    argv, environment = request["argv"], request["env"]
    if difference := next(freshness.differences(environment), None):
        if key:
            os._exit(0)  # the context keeps the kernel that it has
        # The kernel ignores the extra argument, which is there for whoever wonders why it was slow.
        os.execve(argv[0], [*argv, f"--cold-because={difference}"], environment)
    state.renew(environment, request["cpu_count"])
    late_variables.note_environment()
    kernel.run(argv)


def _become_branch(key: bytes, kernel: "Kernel", state: ProcessState, freshness: Freshness) -> None:
    try:
        with state.loading(), freshness, kernel.settings.as_first_cell():
            branch.load(key.decode())
        if held := freshness.held_by_preloads:
            raise branch.UnfitError(f"a fork would lose {min(held)}")
    except BaseException as error:
        print(f"cellbridge_kernel: no branch {key!r}: {error!r}", file=sys.stderr)
        os._exit(1)
    freshness.minds_any_install = True
    gc.collect()
    gc.freeze()


def _read_cell(kernel: "Kernel", content: dict[str, Any], own_key: bytes) -> dict[str, Any]:
    key = first_imports.key_for(kernel.shell.transform_cell(content["code"]))
    return {"branch": key, "agrees": key.encode().startswith(own_key)}


main(sys.argv[1:])
