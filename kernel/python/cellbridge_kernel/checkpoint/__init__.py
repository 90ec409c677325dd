"""The kernel's side of checkpoints.

The supervisor says when; docs/internals/python-kernel.md has the rest.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import environment
from . import restore, seeds
from .saver import Reply, Saver
from .settings import Settings

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

Handler = Callable[[dict[str, Any], Reply], None]

DEFAULT_DEADLINE_MS = 120_000


def install(shell: InteractiveShell, on_request: Callable[[str, Handler], None]) -> Settings:
    """Register our requests. The handlers must be run on the main thread, between cells.

    A zygote may call this. Call the result's `note_environment` once the process has its own.
    """
    settings = Settings()
    saver = Saver(shell, settings)

    def on_checkpoint(content: dict[str, Any], reply: Reply) -> None:
        deadline_s = content.get("deadline_ms", DEFAULT_DEADLINE_MS) / 1000
        saver.start(Path(content["path"]), deadline_s, content.get("verify", False), reply)

    def on_restore(content: dict[str, Any], reply: Reply) -> None:
        fields = restore.restore(shell, Path(content["path"]), content.get("wary", False))
        if content.get("fresh_seeds"):
            seeds.renew(list(shell.user_ns.values()))
        reply({"status": "ok", **fields})

    def on_renew(content: dict[str, Any], reply: Reply) -> None:
        environment.change(content["env"])
        if content["fresh_seeds"]:
            seeds.renew(list(shell.user_ns.values()))
        reply({"status": "ok"})

    on_request("renew_request", on_renew)
    on_request("checkpoint_request", on_checkpoint)
    on_request("restore_request", on_restore)
    return settings
