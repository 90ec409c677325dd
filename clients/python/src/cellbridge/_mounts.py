"""Mounts, written as for `--mount`: HOST[:GUEST][:ro], and for `--volume`: NAME:GUEST[:ro]."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

_HOME = PurePosixPath("/home/user")
_FORM = re.compile(r"(?P<host>[^:]+|.+(?=:/))(:(?P<guest>/[^:]*))?(:(?P<mode>ro|rw))?", re.I)

Mounts = Sequence[str | os.PathLike[str]]


def _default_guest(typed: Path, real: Path) -> PurePosixPath:
    if real == Path.cwd():
        return _HOME
    keeps_path = not typed.is_absolute() and ".." not in typed.parts
    return _HOME / (typed.as_posix() if keeps_path else real.name)


def _parse(text: str) -> tuple[Path, str | None, bool]:
    found = _FORM.fullmatch(text)
    if not found:
        raise ValueError(f"a mount is HOST[:GUEST][:ro], with an absolute GUEST, not {text!r}")
    return Path(found["host"]).expanduser(), found["guest"], (found["mode"] or "").lower() == "ro"


def mount_fields(mounts: Mounts) -> list[dict[str, object]]:
    if isinstance(mounts, str) or not isinstance(mounts, Sequence):
        raise TypeError("mounts must be a list, such as ['.', '/srv/data:/data:ro']")
    parsed = [_parse(m) if isinstance(m, str) else (Path(m), None, False) for m in mounts]
    writable = [typed.resolve() for typed, _, read_only in parsed if not read_only]
    fields: list[dict[str, object]] = []
    for typed, guest, read_only in parsed:
        # An earlier sandbox with the same mounts could have pointed such a link anywhere.
        for link in filter(Path.is_symlink, (typed, *typed.parents)):
            if any(link.parent.resolve().is_relative_to(folder) for folder in writable):
                raise ValueError(f"{link} is a link that the sandbox could change")
        real = typed.resolve()
        path = PurePosixPath(guest) if guest else _default_guest(typed, real)
        fields.append({"hostPath": str(real), "path": str(path), "readOnly": read_only})
    return fields


def volume_fields(volumes: Sequence[str]) -> list[dict[str, object]]:
    if isinstance(volumes, str) or not isinstance(volumes, Sequence):
        raise TypeError("volumes must be a list, such as ['results:/mnt/results']")
    fields: list[dict[str, object]] = []
    for text in volumes:
        found = _FORM.fullmatch(text)
        if not found or not found["guest"]:
            raise ValueError(f"a volume is NAME:GUEST[:ro], with an absolute GUEST, not {text!r}")
        path, mode = PurePosixPath(found["guest"]), (found["mode"] or "").lower()
        fields.append({"name": found["host"], "path": str(path), "readOnly": mode == "ro"})
    return fields
