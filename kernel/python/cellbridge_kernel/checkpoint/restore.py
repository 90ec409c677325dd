"""Brings a checkpoint back into a fresh kernel."""

from __future__ import annotations

import contextlib
import gc
import glob
import linecache
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import crashes, module_state
from .container import DamagedError, Reader
from .loader import Loader
from .losses import Losses, reply_fields
from .settings import Settings
from .snapshot import Progress

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def restore(shell: InteractiveShell, path: Path, wary: bool) -> dict[str, Any]:
    """Return the fields of the reply. `wary` says that a kernel has died loading this file."""
    _remove_drafts(path)
    try:
        reader = Reader(path)
    except FileNotFoundError:
        return {"outcome": "absent"}
    except DamagedError as error:
        with contextlib.suppress(OSError):
            path.replace(path.with_name(f"{path.name}.damaged"))
        return {"outcome": "damaged", "reason": str(error)}

    manifest = reader.manifest
    losses = manifest["not_kept"] | load(shell, reader, wary=wary)
    for file, lines in manifest["sources"].items():
        linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
    count = manifest["execution_count"]
    shell.execution_count = count + 1
    return {"outcome": "restored", "execution_count": count, **reply_fields(losses)}


def load(
    shell: InteractiveShell,
    reader: Reader,
    *,
    wary: bool = False,
    progress: Progress = lambda _: None,
) -> Losses:
    """Put the settings, variables and options into effect. Returns what did not come back."""
    usual_recursion_limit = sys.getrecursionlimit()
    losses = Settings.apply(reader.manifest["settings"])
    with _collector_paused(), _recursion_limit_at_least(usual_recursion_limit):
        loader = Loader(shell, reader, progress)
        if not wary or crashes.survives(loader.load):
            losses |= loader.load()
        else:
            losses |= loader.salvage(crashes.find(loader.salvage))
        return losses | module_state.apply(shell.user_ns)


def _remove_drafts(path: Path) -> None:
    """Remove what saves had half written when their sandbox stopped."""
    for draft in path.parent.glob(f"{glob.escape(path.name)}.draft-*"):
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def _recursion_limit_at_least(least: int) -> Iterator[None]:
    """A cell may have lowered it after its imports, which go deep."""
    chosen = sys.getrecursionlimit()
    sys.setrecursionlimit(max(chosen, least))
    try:
        yield
    finally:
        sys.setrecursionlimit(chosen)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    # A collection for every few hundred new objects would find nothing, slowly.
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
