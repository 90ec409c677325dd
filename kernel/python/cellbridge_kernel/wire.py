"""The JSON of outgoing messages."""

import base64
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from .results import RawJson
from .results.encoding import encode, refuse


def _as_jupyter_does(value: object) -> object:
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    return list(value) if isinstance(value, Iterable) else refuse(value)


def dumps(value: object) -> bytes:
    return encode(value, _as_jupyter_does)


def with_bundle(data: Mapping[str, Any], **fields: object) -> bytes:
    """An object of `fields` and "data". A format with no JSON form costs only itself."""
    if len(data) == 1 and type(data.get("text/plain")) is str:
        return dumps({**fields, "data": data})
    pieces: list[bytes | RawJson] = [dumps(fields)[:-1], b',"data":{']
    separator = b""
    for mime_type, value in data.items():
        try:
            text = value if isinstance(value, RawJson) else dumps(value)
        except (TypeError, RecursionError) as error:
            print(f"[{mime_type} was left out: {error}]", file=sys.stderr)
            continue
        pieces += (separator, dumps(str(mime_type)), b":", text)
        separator = b","
    pieces.append(b"}}")
    return b"".join(pieces)
