"""The account of what a checkpoint could not keep: a reason for each name."""

import itertools
from typing import Any

Losses = dict[str, str]

_MAX_ROWS = 1000
_MAX_TEXT_LENGTH = 200


class NotKeptError(Exception):
    """An object that would come back as something else. The message says why."""


def reason_for(error: BaseException) -> str:
    if isinstance(error, NotKeptError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def reply_fields(losses: Losses) -> dict[str, Any]:
    listed = itertools.islice(losses.items(), _MAX_ROWS)
    rows = [{"name": _bounded(name), "reason": _bounded(reason)} for name, reason in listed]
    return {"not_kept": rows, "not_kept_total": len(losses)}


def _bounded(text: str) -> str:
    return text[:_MAX_TEXT_LENGTH].encode(errors="replace").decode()
