"""Python values as strict JSON: floats exact, NaN and infinities null, dates in ISO 8601."""

import dataclasses
import datetime
import decimal
import enum
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import orjson

from ..loaded import loaded_class

_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS
_NATIVE_INTEGERS = range(-(2**63), 2**64)
_PANDAS_MISSING_TYPES = ("NAType", "NaTType")

Fallback = Callable[[Any], object]


class RawJson(bytearray):
    """A bundle value that is JSON text already, and goes into the message unchanged."""

    __slots__ = ()


def refuse(value: object) -> object:
    raise TypeError(f"{type(value).__name__} has no JSON form")


def encode(value: object, unknown: Fallback = refuse) -> bytes:
    """Encode `value`, passing objects of no known type through `unknown`."""
    try:
        return orjson.dumps(value, lambda item: plain(item, unknown), _OPTIONS)
    except TypeError:
        # orjson asks no one about huge integers, lone surrogates and unusual keys.
        return orjson.dumps(plain(value, unknown))


def encode_numbers(value: object) -> bytes:
    """Encode a structure of plain values and C-contiguous, native-order numpy arrays."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def valid_text(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def key_text(key: object) -> str:
    """The text that stands for `key` in a JSON object."""
    simple = plain(key, str)
    return simple if isinstance(simple, str) else orjson.dumps(simple).decode()


def plain(value: Any, unknown: Fallback) -> object:
    """Rewrite `value`, at every depth, in the types that orjson always accepts."""
    if value is None or type(value).__name__ in _PANDAS_MISSING_TYPES:
        return None
    if isinstance(value, bool):
        return value
    if isinstance(value, enum.Enum):
        return plain(value.value, unknown)
    if isinstance(value, str):
        return valid_text(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, int):
        return int(value) if int(value) in _NATIVE_INTEGERS else orjson.Fragment(str(int(value)))
    if isinstance(value, Mapping):
        return {key_text(key): plain(item, unknown) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item, unknown) for item in value]
    return _plain_object(value, unknown)


def duration_text(days: int, seconds: int, nanoseconds: int) -> str:
    """An ISO 8601 duration, in the form of pandas.Timedelta.isoformat."""
    fraction = f".{nanoseconds:09}".rstrip("0") if nanoseconds else ""
    return f"P{days}DT{seconds // 3600}H{seconds // 60 % 60}M{seconds % 60}{fraction}S"


def _plain_object(value: Any, unknown: Fallback) -> object:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        nanoseconds = value.microseconds * 1000 + getattr(value, "nanoseconds", 0)
        return duration_text(value.days, value.seconds, nanoseconds)
    if isinstance(value, decimal.Decimal):
        return orjson.Fragment(str(value)) if value.is_finite() else None
    if isinstance(value, uuid.UUID):
        return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = dataclasses.fields(value)
        return {field.name: plain(getattr(value, field.name), unknown) for field in fields}
    if isinstance(value, (loaded_class("numpy", "ndarray"), loaded_class("numpy", "generic"))):
        return _plain_numpy(value, unknown)
    return plain(unknown(value), unknown)


def _plain_numpy(value: Any, unknown: Fallback) -> object:
    kind = value.dtype.kind
    if kind in "Mm" and value.dtype.name.endswith("[ns]"):
        # At this unit tolist() gives bare integers.
        value = value.astype(f"{kind}8[us]")
    elif kind == "f":
        value = value.astype(float)
    elif kind == "c":
        value = value.astype(complex)
    return plain(value.tolist(), unknown)
