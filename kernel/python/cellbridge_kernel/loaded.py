"""Recognising a library's objects without importing the library."""

import sys


def loaded_class(module: str, name: str) -> type | tuple[()]:
    """For isinstance or issubclass. If the module is not loaded, nothing matches."""
    return getattr(sys.modules.get(module), name, ())
