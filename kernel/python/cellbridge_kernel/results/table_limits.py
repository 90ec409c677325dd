"""How large a table's other forms may be, so that showing one cannot use up the sandbox."""

import os

MAX_CELLS = 20_000_000
# For all of a cell's tables, so that they leave room for its other output in the 256 MiB it has.
MAX_JSON_MIB = 224
MAX_ARROW_MIB = 1024
_LEAST_MIB = 64


class TooLargeError(Exception):
    pass


def json_mib() -> int:
    # Sending a table holds its JSON several times over.
    return _share_of_memory(8, MAX_JSON_MIB)


def _share_of_memory(parts: int, most_mib: int) -> int:
    memory_mb = int(os.environ.get("CELLBRIDGE_MEMORY_MB", 0))
    return min(most_mib, max(_LEAST_MIB, memory_mb // parts)) if memory_mb else most_mib


class ArrowRoom:
    """Counts the bytes of one table as it is turned into Arrow."""

    def __init__(self) -> None:
        self._mib = _share_of_memory(4, MAX_ARROW_MIB)
        self._taken = 0

    def take(self, size: int) -> None:
        self._taken += size
        if self._taken > self._mib << 20:
            raise TooLargeError(f"as Arrow it is over the limit of {self._mib} MiB")
