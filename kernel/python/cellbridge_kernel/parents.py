"""The request that running code works for, which is the parent of its output.

It is a context variable, so a task keeps the cell that made it. A thread starts with none, and
follows the latest cell.
"""

import contextvars
import json
from collections.abc import Mapping
from typing import Any

from . import _native, wire

# Header, metadata and content, left as JSON since few cells ever ask for them.
Request = tuple[bytes, bytes, bytes]
Message = dict[str, Any]
Token = contextvars.Token[Request | None]

current = contextvars.ContextVar[Request | None]("parent", default=None)


def parse(request: Request, buffers: list[bytes] | None = None) -> Message:
    """The message in the form that ipykernel hands out."""
    header, metadata, content = map(json.loads, request)
    return {
        "header": header,
        "msg_id": header.get("msg_id"),
        "msg_type": header.get("msg_type"),
        "parent_header": {},
        "metadata": metadata,
        "content": content,
        "buffers": [memoryview(buffer) for buffer in buffers or ()],
    }


def _as_request(parent: Mapping[str, Any] | None) -> Request | None:
    """Takes a whole message or only its header."""
    if not parent:
        return None
    message = parent if "header" in parent else {"header": parent}
    header = wire.dumps(dict(message["header"]))
    if len(header) > _native.MESSAGE_MAX_HEADER_BYTES:
        raise ValueError(f"a header may have at most {_native.MESSAGE_MAX_HEADER_BYTES} bytes")
    return header, wire.dumps(message.get("metadata", {})), wire.dumps(message.get("content", {}))


def get() -> Message:
    request = current.get() or (_native.parent_header(), b"{}", b"{}")
    return parse(request) if request[0] else {}


class HasParent:
    """ipykernel's calls, which it has on the shell, the streams and both display hooks.

    Here they all lead to the one variable, and so never affect another thread or task.
    """

    @property
    def parent_header(self) -> Message:
        header: Message = get().get("header", {})
        return header

    @parent_header.setter
    def parent_header(self, parent: Message) -> None:
        self.set_parent(parent)

    def set_parent(self, parent: Message | None) -> None:
        self.set_thread_parent(parent)

    def set_thread_parent(self, parent: Message | None) -> Token:
        return current.set(_as_request(parent))

    def reset_thread_parent(self, token: Token) -> None:
        current.reset(token)
