"""Turns the values of cells into MIME bundles.

Nothing here imports a data library before the user's code or the zygote has.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from . import audience, libraries, tables
from .encoding import RawJson
from .formatter import ResultFormatter

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__all__ = ["RawJson", "agent_mode", "install", "warm_up"]


def install(shell: InteractiveShell) -> None:
    """Give `shell` our formatter, and adapt each data library as it is imported."""
    configurables: list[Any] = shell.configurables
    configurables.remove(shell.display_formatter)
    shell.display_formatter = ResultFormatter(shell)
    configurables.append(shell.display_formatter)
    libraries.adapt(shell)


def agent_mode(enabled: bool, table_data: bool = True, table_files: bool = False) -> None:
    """Say, before each cell, whether a program or a notebook will read its results."""
    audience.begin_cell(enabled, table_data, table_files)


def warm_up() -> None:
    """Do the first-use work of the libraries already imported, so that forks need not."""
    if "matplotlib.pyplot" in sys.modules:
        from . import figures

        figures.warm_up()
    if "pandas" in sys.modules:
        tables.warm_up()
