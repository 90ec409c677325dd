"""The user's own modules: those outside the standard library and the installed packages.

Importing one again would repeat its side effects, and its file may have changed or gone. So each
comes back as an empty module, and its attributes are saved as variables named `module.attribute`.
"""

import builtins
import functools
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

Modules = dict[str, ModuleType]

_OUR_PACKAGE = __name__.partition(".")[0]
_SITE_FOLDERS = ("/site-packages/", "/dist-packages/")


def find(namespace: dict[str, Any]) -> Modules:
    """Each one once, by the name that it was imported as, or else that of its variable."""
    found: Modules = {}
    # Looking at each of a library's modules would cost every save milliseconds.
    is_library = functools.cache(_is_library)
    for name, module in sys.modules.copy().items():
        if (
            not is_library(name.partition(".")[0])
            and _is_module(module)
            and _is_users(name, module)
        ):
            found |= {} if module in found.values() else {name: module}
    # These were made by hand, or loaded from a path.
    for name, value in namespace.items():
        if _is_module(value) and value not in found.values():
            known_as = _import_name(value)
            if known_as is None or _is_handmade(known_as, value):
                found[known_as or (f"{name}'" if name in found else name)] = value
    return {name: module for name, module in found.items() if globals_of(module) is not namespace}


def globals_of(module: Any) -> dict[str, Any]:
    # vars() would make a lazy module run.
    namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return namespace


def variables(modules: Modules) -> dict[str, object]:
    found: dict[str, object] = {}
    for label, module in modules.items():
        found |= {f"{label}.{name}": value for name, value in globals_of(module).items()}
        found.pop(f"{label}.__builtins__", None)
        if type(module) is not ModuleType:
            found[f"{label}.__class__"] = type(module)
    return found


def import_names(modules: Modules) -> dict[str, list[str]]:
    """The keys that each has in sys.modules."""
    names: dict[int, list[str]] = {id(module): [] for module in modules.values()}
    for name, module in sys.modules.items() if modules else ():
        names.get(id(module), []).append(name)
    return {label: names[id(module)] for label, module in modules.items()}


def make_empty(names: dict[str, list[str]]) -> Modules:
    """Takes what `import_names` gave."""
    modules = {label: ModuleType(label) for label in names}
    for label, module in modules.items():
        vars(module)["__builtins__"] = vars(builtins)
        sys.modules.update(dict.fromkeys(names[label], module))
    return modules


def _is_module(value: Any) -> bool:
    return issubclass(type(value), ModuleType)


def _import_name(module: Any) -> str | None:
    name: str = globals_of(module).get("__name__", "")
    if sys.modules.get(name) is module:
        return name
    return next((name for name, each in sys.modules.items() if each is module), None)


def _is_handmade(name: str, module: Any) -> bool:
    attributes = globals_of(module)
    return "." not in name and not attributes.get("__spec__") and "__file__" not in attributes


def _is_library(package: str) -> bool:
    module: Any = sys.modules.get(package)
    has_file = _is_module(module) and bool(globals_of(module).get("__file__"))
    return has_file and not _is_users(package, module)


def _is_users(name: str, module: ModuleType) -> bool:
    attributes = globals_of(module)
    package = name.partition(".")[0]
    if package in (_OUR_PACKAGE, "__main__", "__mp_main__"):
        return False
    file = attributes.get("__file__")
    if file is None and attributes.get("__spec__") and "__path__" in attributes:
        try:
            file = f"{next(iter(attributes['__path__']))}/__init__.py"  # A namespace package.
        except Exception:
            return False
    if not isinstance(file, str) or not file.endswith((".py", ".pyc")):
        return False
    if file.startswith(_standard_library()) or any(part in file for part in _SITE_FOLDERS):
        return False
    # `pip install --target` puts packages anywhere.
    return not any(_was_installed_in(folder, file) for folder in map(str, sys.path))


@functools.cache
def _standard_library() -> str:
    return os.path.join(os.path.dirname(os.__file__), "")


def _was_installed_in(folder: str, file: str) -> bool:
    try:
        prefix = os.path.join(os.path.abspath(folder), "")
    except FileNotFoundError:  # The working folder has been removed.
        return False
    return file.startswith(prefix) and _top_name(file[len(prefix) :]) in _installed_names(prefix)


@functools.cache
def _installed_names(folder: str) -> set[str]:
    records = (path.read_text(errors="replace") for path in Path(folder).glob("*.dist-info/RECORD"))
    return {_top_name(line) for record in records for line in record.splitlines()}


def _top_name(path: str) -> str:
    return path.partition(",")[0].partition("/")[0]
