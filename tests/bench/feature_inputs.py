"""Inputs made from a seed. Kernels run this source too, so a caller knows what they should say."""

import random

import numpy as np
import pandas as pd

SCRIPTS = [
    (0x61, 0x7A),  # Latin
    (0xE0, 0xF6),  # Latin with accents
    (0x430, 0x44F),  # Cyrillic
    (0x627, 0x63A),  # Arabic
    (0x915, 0x928),  # Devanagari
    (0x4E00, 0x4FFF),  # Chinese
    (0x1F600, 0x1F637),  # emoji
]
SIGNS = ['"', "\\", "<", "&", "%", "|", "12.5", "{}"]


def vocabulary(seed):
    draw = random.Random(seed)

    def word(script):
        return "".join(chr(draw.randint(*script)) for _ in range(draw.randint(1, 9)))

    return [word(each) for each in draw.choices(SCRIPTS, [12, 2, 2, 1, 1, 1, 1], k=500)] + SIGNS


def ragged_lines(seed, count):
    """About 80 bytes each on average, and a few of them ten times that."""
    draw, words = random.Random(seed), vocabulary(seed)
    lengths = [1 + int(draw.expovariate(1 / 8)) for _ in range(count)]
    return [f"{n} " + " ".join(draw.choices(words, k=length)) for n, length in enumerate(lengths)]


def mixed_table(seed, rows):
    """48 columns: numbers, text, flags, times and categories, some with gaps."""
    draw, words = np.random.default_rng(seed), np.array(vocabulary(seed), dtype=object)
    kinds = {
        "count": lambda: draw.integers(-(10**9), 10**9, rows),
        "price": lambda: np.where(draw.random(rows) < 0.1, np.nan, draw.normal(size=rows)),
        "note": lambda: np.where(draw.random(rows) < 0.1, None, draw.choice(words, rows)),
        "flag": lambda: draw.random(rows) < 0.5,
        "time": lambda: draw.integers(0, 2**31, rows).astype("datetime64[s]"),
        "kind": lambda: pd.Categorical(draw.choice(words[:12], rows)),
    }
    return pd.DataFrame({f"{name}{n}": make() for n in range(8) for name, make in kinds.items()})


def nested_records(seed, count):
    """As from a web API."""
    return [
        {"id": n, "text": line, "tags": line.split()[:3], "place": {"x": n / 7, "near": None}}
        for n, line in enumerate(ragged_lines(seed, count))
    ]


def small_files(seed, count):
    """Texts by path, in folders of 25."""
    lines = ragged_lines(seed, count)
    return {
        f"tree{count}/{n // 25}/{n}.txt": (line + "\n") * (1 + n * 7 % 40)
        for n, line in enumerate(lines)
    }
