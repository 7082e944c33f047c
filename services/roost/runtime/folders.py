"""Folders that jobs have had their way with: of any depth, read-only in places, and full of links."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

_TICK_SECONDS = 0.02
_COARSE_TICK_SECONDS = 2.0


def settles_at(status: os.stat_result) -> float:
    """Times move in ticks. Until the tick of its last change is over, a file could change and keep them."""
    tick = _TICK_SECONDS if status.st_ctime_ns % 10**9 else _COARSE_TICK_SECONDS
    return min(status.st_ctime, time.time()) + tick


def remove_folder(path: str | Path) -> None:
    """As much of it as can be removed."""
    with suppress(OSError):
        empty_folder(path)
        os.rmdir(path)


def empty_folder(path: str | Path, sparing: Collection[str] = ()) -> bool:
    """Whether all went. It follows no link, and unlike `shutil.rmtree` it does not recurse."""
    folder, whole = _enter(path), True
    # For each folder above: itself, the name that led down from it, and the names that it has left.
    trail: list[tuple[os.stat_result, str, list[str]]] = []
    try:
        names = [name for name in os.listdir(folder) if name not in sparing]
        while names or trail:
            if not names:
                above, name, names = trail.pop()
                folder = _exchange(folder, os.open("..", os.O_RDONLY, dir_fd=folder))
                if not os.path.samestat(os.fstat(folder), above):
                    return False
                whole &= _has_removed(name, folder)
                continue
            name = names.pop()
            try:
                try:
                    os.unlink(name, dir_fd=folder)
                except IsADirectoryError:
                    here = os.fstat(folder)
                    folder = _exchange(folder, _enter(name, folder))
                    trail.append((here, name, names))
                    names = []
                    names += os.listdir(folder)
            except OSError:
                whole = False
        return whole
    finally:
        os.close(folder)


def _enter(name: str | Path, folder: int | None = None) -> int:
    place = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
    try:
        # Jobs leave read-only folders, as Go's module cache does.
        if os.fstat(place).st_mode & 0o700 != 0o700:
            os.chmod(f"/proc/self/fd/{place}", 0o700)
        return os.open(".", os.O_RDONLY, dir_fd=place)
    finally:
        os.close(place)


def _exchange(old: int, new: int) -> int:
    os.close(old)
    return new


def _has_removed(name: str, folder: int) -> bool:
    try:
        os.rmdir(name, dir_fd=folder)
    except OSError:
        return False
    return True
