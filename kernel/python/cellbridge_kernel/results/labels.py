"""A table's labels."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from .encoding import key_text


def levels_of(index: Any) -> list[Any]:
    # get_level_values would take a position for the name of another level.
    unnamed = index.set_names([None] * index.nlevels)
    return [unnamed.get_level_values(level) for level in range(index.nlevels)]


def label_text(label: object) -> str:
    if isinstance(label, tuple):
        return ".".join(text for text in map(key_text, label) if text)
    return key_text(label)


def unique_keys(labels: Iterable[object]) -> Iterator[str]:
    """Name repeated columns as pandas.read_csv does: a, a.1, a.2."""
    keys = [label_text(label) for label in labels]
    taken = set(keys)
    counters: dict[str, Iterator[int]] = {}
    for key in keys:
        if key not in counters:
            counters[key] = itertools.count(1)
            yield key
            continue
        numbered = (f"{key}.{number}" for number in counters[key])
        free = next(candidate for candidate in numbered if candidate not in taken)
        taken.add(free)
        yield free
