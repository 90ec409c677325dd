"""Comms, which widgets speak over, through the `comm` package that they all use."""

import json
from typing import Any

import comm
from comm.base_comm import BaseComm

from . import _native, wire

MESSAGE_TYPES = ("comm_open", "comm_msg", "comm_close")


def parse(header: bytes, metadata: bytes, content: bytes, buffers: list[bytes]) -> dict[str, Any]:
    """A message in the form that comm callbacks get from ipykernel."""
    fields = json.loads(header)
    return {
        "header": fields,
        "msg_id": fields["msg_id"],
        "msg_type": fields["msg_type"],
        "parent_header": {},
        "metadata": json.loads(metadata),
        "content": json.loads(content),
        "buffers": [memoryview(buffer) for buffer in buffers],
    }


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

    def get_parent(self, channel: str | None = None) -> dict[str, Any]:
        header = _native.parent_header()
        return {"header": json.loads(header)} if header else {}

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
