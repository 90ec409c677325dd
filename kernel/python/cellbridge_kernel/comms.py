"""Comms, which widgets speak over, through the `comm` package that they all use."""

from typing import Any

import comm
from comm.base_comm import BaseComm

from . import _native, parents, wire

MESSAGE_TYPES = ("comm_open", "comm_msg", "comm_close")


class Comm(BaseComm):
    def publish_msg(
        self,
        msg_type: str,
        data: dict[str, Any] | None = None,
        metadata: dict[str, Any] | None = None,
        buffers: list[bytes] | None = None,
        **keys: Any,
    ) -> None:
        content = wire.dumps({"comm_id": self.comm_id, "data": data or {}, **keys})
        frames = [bytes(buffer) for buffer in buffers or ()]
        _native.publish(msg_type, content, wire.dumps(metadata or {}), frames)


class WidgetHost:
    """What libraries look for in get_ipython().kernel."""

    def __init__(self) -> None:
        comm.create_comm = Comm
        self.comm_manager = comm.get_comm_manager()

    def get_parent(self, channel: str | None = None) -> parents.Message:
        return {} if channel == "control" else parents.get()

    def set_parent(self, ident: object, parent: parents.Message, channel: str = "shell") -> None:
        if channel == "shell":
            parents.HasParent().set_parent(parent)

    _parent_header = property(get_parent)

    def deliver(self, msg_type: str, message: dict[str, Any]) -> None:
        getattr(self.comm_manager, msg_type)(None, None, message)

    def describe(self, request: dict[str, Any]) -> dict[str, Any]:
        target = request.get("target_name")
        return {
            "comms": {
                comm_id: {"target_name": opened.target_name}
                for comm_id, opened in self.comm_manager.comms.items()
                if target in (None, opened.target_name)
            }
        }
