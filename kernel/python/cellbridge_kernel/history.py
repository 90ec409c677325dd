"""IPython's history, in memory and bounded."""

import fnmatch
from collections.abc import Iterator
from typing import Any

from IPython.core.history import HistoryManager

MAX_INPUTS = 1000
MAX_INPUT_CHARACTERS = 8_000_000
MAX_RESULTS = 100
MAX_RESULT_TEXT = 10_000

Entry = tuple[int, int, Any]


class Inputs:
    """Stands in for the list `In`. A cell that has been forgotten reads as empty."""

    def __init__(self) -> None:
        self.cells: dict[int, str] = {}

    def __len__(self) -> int:
        return next(reversed(self.cells), 0) + 1

    def __getitem__(self, index: int | slice) -> str | list[str]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self.cells.get(number, "") for number in chosen]
        return self.cells.get(chosen, "")

    def __setitem__(self, index: slice, blanks: object) -> None:
        """How IPython empties it."""
        self.cells.update(dict.fromkeys(self.cells, ""))

    def __iter__(self) -> Iterator[str]:
        return iter(self[:])

    def __reduce__(self) -> tuple[type, tuple[object]]:
        """A saved session must load where there is no cellbridge."""
        return list, (self[:],)

    def __repr__(self) -> str:
        return repr(self[:])


class History(HistoryManager):
    shell: Any = None
    input_hist_parsed: Any = None
    input_hist_raw: Any = None
    output_hist: Any = None
    output_hist_reprs: Any = None
    exceptions: Any = None

    def __init__(self, shell: Any) -> None:
        self.input_hist_parsed = Inputs()
        self.input_hist_raw = Inputs()
        self.output_hist, self.output_hist_reprs, self.exceptions = {}, {}, {}
        self._sizes: dict[int, int] = {}
        self._characters = 0
        self.shell = shell
        super().__init__(shell=shell, parent=shell, enabled=False, hist_file=":memory:")
        self.session_number = 1

    def store_inputs(self, line_num: int, source: str, source_raw: str | None = None) -> None:
        raw = (source_raw or source).rstrip("\n")
        parsed = source.rstrip("\n")
        self.input_hist_raw.cells[line_num] = raw
        self.input_hist_parsed.cells[line_num] = raw if parsed == raw else parsed
        self._characters += len(raw) - self._sizes.get(line_num, 0)
        self._sizes[line_num] = len(raw)

        earlier = self.input_hist_raw.cells.get
        names = {
            "_i": earlier(line_num - 1, ""),
            "_ii": earlier(line_num - 2, ""),
            "_iii": earlier(line_num - 3, ""),
            f"_i{line_num}": raw,
        }
        self.shell.user_ns.update(names)
        self.shell.user_ns_hidden.update(names)
        while len(self._sizes) > MAX_INPUTS or self._characters > MAX_INPUT_CHARACTERS:
            self._forget(next(iter(self._sizes)))

    def store_output(self, line_num: int) -> None:
        """There is no database to write it to."""

    def _forget(self, number: int) -> None:
        self._characters -= self._sizes.pop(number)
        del self.input_hist_raw.cells[number], self.input_hist_parsed.cells[number]
        self.output_hist_reprs.pop(number, None)
        self.shell.forget_hidden(f"_i{number}")

    def store_result_text(self, number: int, text: object) -> None:
        if isinstance(text, str) and number in self._sizes:
            cut = len(text) > MAX_RESULT_TEXT
            self.output_hist_reprs[number] = text[:MAX_RESULT_TEXT] + "…" if cut else text

    def reset(self, new_session: bool = True) -> None:
        super().reset(new_session=False)
        for number in list(self._sizes) if new_session else ():
            self._forget(number)

    def entries(self, raw: bool, output: bool) -> list[Entry]:
        cells = (self.input_hist_raw if raw else self.input_hist_parsed).cells
        texts = self.output_hist_reprs
        return [
            (self.session_number, number, (cell, texts.get(number)) if output else cell)
            for number, cell in cells.items()
        ]

    def get_tail(
        self,
        n: int | None = 10,
        raw: bool = True,
        output: bool = False,
        include_latest: bool = False,
    ) -> list[Entry]:
        entries = self.entries(raw, output)
        return _last(entries if include_latest else entries[:-1], n)

    def search(
        self,
        pattern: str = "*",
        raw: bool = True,
        search_raw: bool = True,
        output: bool = False,
        n: int | None = None,
        unique: bool = False,
    ) -> list[Entry]:
        searched = (self.input_hist_raw if search_raw else self.input_hist_parsed).cells
        found = [
            entry
            for entry in self.entries(raw, output)
            if fnmatch.fnmatchcase(searched[entry[1]], pattern)
        ]
        if unique:
            found = sorted({searched[entry[1]]: entry for entry in found}.values())
        return _last(found, n)


def _last(entries: list[Entry], count: int | None) -> list[Entry]:
    return entries if count is None else entries[max(len(entries) - count, 0) :]
