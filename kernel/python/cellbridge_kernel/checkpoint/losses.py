"""The account of what a checkpoint could not keep: a reason for each name."""

Losses = dict[str, str]

_MAX_ROWS = 1000
_MAX_TEXT_LENGTH = 200


class NotKeptError(Exception):
    """An object that would come back as something else. The message says why."""


def reason_for(error: BaseException) -> str:
    if isinstance(error, NotKeptError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def rows(losses: Losses) -> list[dict[str, str]]:
    """`losses` as a reply holds them: bounded, with a last row that counts any others."""
    items = list(losses.items())
    if len(items) > _MAX_ROWS:
        items[_MAX_ROWS - 1 :] = [(f"{len(items) - _MAX_ROWS + 1} more", "too many to list")]
    return [{"name": _bounded(name), "reason": _bounded(reason)} for name, reason in items]


def _bounded(text: str) -> str:
    return text[:_MAX_TEXT_LENGTH].encode(errors="replace").decode()
