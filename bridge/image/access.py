"""Opens an image's folders to `user`, as little as will do. Owners stay as they are."""

import os
import stat
from pathlib import Path

from layout import USER_ID


def _users_rights(status: os.stat_result) -> int:
    shift = 6 if status.st_uid == USER_ID else 3 if status.st_gid == USER_ID else 0
    return status.st_mode >> shift & 0o7


def let_user_reach(path: Path) -> None:
    """An image that ran as root may keep its programs beneath /root."""
    for folder in {path, *path.parents, path.resolve(), *path.resolve().parents}:
        if folder.is_dir() and not _users_rights(folder.stat()) & os.X_OK:
            folder.chmod(stat.S_IMODE(folder.stat().st_mode) | 0o111)


def let_user_write(folder: Path) -> None:
    if not folder.is_dir():
        folder.mkdir(parents=True)
        os.chown(folder, USER_ID, USER_ID)
    let_user_reach(folder.parent)
    if _users_rights(folder.stat()) != 0o7:
        os.chown(folder, -1, USER_ID)
        folder.chmod(stat.S_IMODE(folder.stat().st_mode) | 0o770)


def let_user_change(tree: Path) -> None:
    """To replace a file, one needs only its folder. So the files can stay shared with the layer."""
    let_user_write(tree)
    for folder, _, _ in os.walk(tree):
        let_user_write(Path(folder))
