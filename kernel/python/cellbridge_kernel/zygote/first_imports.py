"""The imports with which a cell begins, as the key of a branch that has made them.

A key's first character is the number of processors, which libraries note as they load. Each other
character is one of MODULES, in the order in which the cell imports them.
"""

import ast
import os
import sys
import warnings
from collections.abc import Iterator

_ZERO = ord("0")
_MOST_PROCESSORS = ord("~") - _ZERO

# These import polars, which starts a thread that a fork would lack. So a branch loads only what
# they need of other packages, and nothing that the cell imports after them.
LEFT_TO_THE_CELL = ("statsmodels.api", "statsmodels.formula.api")

# tests/e2e/test_branches.py compares each of these in a branch with an ordinary import. sympy is
# not here, as forks would share the random numbers that it draws as it loads.
MODULES = (
    *("altair", "openpyxl", "seaborn", "sklearn"),
    *(f"plotly.{name}" for name in ("express", "graph_objects", "io", "subplots")),
    *(f"scipy.{name}" for name in ("interpolate", "linalg", "optimize", "signal", "sparse")),
    "scipy.stats",
    *(f"sklearn.{name}" for name in ("cluster", "compose", "datasets", "decomposition")),
    *(f"sklearn.{name}" for name in ("ensemble", "feature_selection", "impute", "linear_model")),
    *(f"sklearn.{name}" for name in ("metrics", "model_selection", "naive_bayes", "neighbors")),
    *(f"sklearn.{name}" for name in ("pipeline", "preprocessing", "svm", "tree")),
    *LEFT_TO_THE_CELL,
)
_LETTERS = {module: chr(_ZERO + index) for index, module in enumerate(MODULES)}


def read_key(key: str) -> tuple[int, list[str]]:
    """The processors and the modules. Raises for a key that no kernel would have made."""
    modules = {letter: module for module, letter in _LETTERS.items()}
    processors = ord(key[0]) - _ZERO
    if not 0 < processors <= _MOST_PROCESSORS:
        raise ValueError(f"{key!r} is not a key")
    return processors, [modules[letter] for letter in key[1:]]


def key_for(source: str) -> str:
    """Empty if a branch would be of no use. `source` is a cell that has been made Python."""
    letters = "".join(dict.fromkeys(_LETTERS[module] for module in _listed_modules(source)))
    processors = os.cpu_count() or 0
    return chr(_ZERO + processors) + letters if letters and processors <= _MOST_PROCESSORS else ""


def _leading_imports(source: str) -> Iterator[tuple[str, str | None]]:
    """Each module, and the name that is taken from it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for statement in statements:
        match statement:
            case ast.Import(names):
                yield from ((alias.name, None) for alias in names)
            case ast.ImportFrom(str(module), names, 0) if module != "__future__":
                yield from ((module, alias.name) for alias in names)
            case ast.Expr(ast.Constant()):
                continue
            case _:
                return


def _listed_modules(source: str) -> Iterator[str]:
    """It stops at whatever might fail or run other code, since that would come before the rest."""
    for module, name in _leading_imports(source):
        parts = [*module.split("."), *filter(None, [name])]
        paths = [".".join(parts[:count]) for count in range(1, len(parts) + 1)]
        yield from (path for path in paths if path in _LETTERS)
        if any(path in LEFT_TO_THE_CELL for path in paths):
            return
        if paths[-1] in _LETTERS:
            continue
        if loaded := sys.modules.get(module):
            if name and name not in vars(loaded):
                return
        # Whether a listed module has the name is checked by the branch's fork, which has loaded it.
        elif module not in _LETTERS:
            return
