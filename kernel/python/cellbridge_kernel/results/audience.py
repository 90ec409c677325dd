"""Who reads the running cell's results: an agent, or a notebook that expects ipykernel's."""

from collections.abc import Callable

_agent = False
_table_data = True
_table_files = False
_cell_number = 0
_listeners: list[Callable[[bool], None]] = []


def is_agent() -> bool:
    return _agent


def wants_table_data() -> bool:
    return _table_data


def wants_table_files() -> bool:
    return _table_files


class CellTally:
    """A count that starts from zero in every cell, silent ones included."""

    def __init__(self) -> None:
        self._cell = self._count = 0

    @property
    def count(self) -> int:
        return self._count if self._cell == _cell_number else 0

    def add(self, amount: int) -> None:
        self._cell, self._count = _cell_number, self.count + amount


def follow(listener: Callable[[bool], None]) -> None:
    """Call `listener(is_agent)` now, and again whenever the audience changes."""
    _listeners.append(listener)
    listener(_agent)


def begin_cell(agent: bool, table_data: bool = True, table_files: bool = False) -> None:
    global _agent, _table_data, _table_files, _cell_number
    _table_data, _table_files = table_data, table_files
    _cell_number += 1
    if agent != _agent:
        _agent = agent
        for listener in _listeners:
            listener(agent)
