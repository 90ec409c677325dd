"""Streams of the Connect protocol: JSON messages, each behind a flag byte and a length."""

import json
import struct
from collections.abc import Mapping

from . import errors
from ._api import Json, encode_json
from ._http import Response

CONTENT_TYPE = "application/connect+json"
_PREFIX = struct.Struct(">BI")
_END_OF_STREAM = 2
_STATUS_OF_CODE = {
    "invalid_argument": 400,
    "unauthenticated": 401,
    "permission_denied": 403,
    "not_found": 404,
    "resource_exhausted": 429,
    "unimplemented": 501,
    "unavailable": 502,
    "deadline_exceeded": 504,
}


def envelope(fields: Mapping[str, object]) -> bytes:
    message = encode_json(fields)
    return _PREFIX.pack(0, len(message)) + message


class MessageReader:
    def __init__(self, response: Response) -> None:
        self.response = response
        self._received = bytearray()

    async def _take(self, size: int) -> bytearray:
        while len(self._received) < size:
            if not (data := await self.response.read_some()):
                raise errors.BridgeUnavailableError("the stream broke off")
            self._received += data
        taken = self._received[:size]
        del self._received[:size]
        return taken

    async def read(self) -> Json | None:
        """The next message, or None at the end. An error that ends the stream is raised."""
        flags, size = _PREFIX.unpack(await self._take(_PREFIX.size))
        message = json.loads((await self._take(size)).decode())
        if not flags & _END_OF_STREAM:
            return message
        await self.response.read()
        if failure := message.get("error"):
            raise errors.from_status(_STATUS_OF_CODE.get(failure["code"], 500), failure["message"])
        return None
