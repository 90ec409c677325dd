"""Does in the zygote whatever a new context would otherwise do first."""

import contextlib
import gc
import importlib
import io
import sys

from .. import results
from ..kernel import Kernel

# CPython rewrites code in place until it has run a few dozen times, which in a child would copy
# the page.
_HOT_ROUNDS = 40
_HOT_CELLS = ("1+1", "import os\nx = [1, 'a']\nprint(x)", "'a'")
_FIRST_USE_CELLS = (
    "def f():\n    return 1 / 0\nf()",
    "1 +",
    "{'a': [1.5]}",
    "await __import__('asyncio').sleep(0)",
    "%time 1",
    "len?",
    "!:",
)
_LAZY_MAGICS = ("matplotlib", "pip", "cd", "writefile", "capture")


def warm_kernel(modules: list[str]) -> Kernel:
    kernel = Kernel()
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:
            # A cell that imports it meets the same error, and others need not suffer.
            print(f"cellbridge_kernel: could not preload {module}: {error!r}", file=sys.stderr)
    results.warm_up()
    for magic in _LAZY_MAGICS:
        kernel.shell.find_magic(magic) or kernel.shell.find_magic(magic, "cell")
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        _rehearse(kernel)
    if fonts := sys.modules.get("matplotlib.font_manager"):
        # Cached fonts hold their files open. matplotlib would drop them in every child.
        fonts._get_font.cache_clear()
    gc.collect()
    return kernel


def _rehearse(kernel: Kernel) -> None:
    shell = kernel.shell
    for _ in range(_HOT_ROUNDS):
        kernel.loop.open()
        kernel.loop.dispose()
    kernel.loop.open()
    # It ends as an agent, so that the usual first cell has no settings to switch.
    cells = [(code, agent) for agent in (False, True) for code in _FIRST_USE_CELLS]
    cells += [(code, True) for code in _HOT_CELLS * _HOT_ROUNDS]
    for count, (code, agent) in enumerate(cells, 1):
        kernel.cells.execute(code, b"", b"", count, False, True, agent)
    kernel.loop.dispose()
    shell.reset(new_session=True)
    shell.displayhook.flush()  # puts back _, __ and ___
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
