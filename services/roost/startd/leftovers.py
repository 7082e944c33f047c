"""What jobs leave on the machine on purpose: kept results, cached inputs, and their starters' cgroups."""

import os
import time
from contextlib import suppress
from pathlib import Path

from roost.runtime.folders import remove_folder
from roost.wire.jobs import AttemptId
from roost.wire.starter import CACHE_PREFIX, kept_name

CACHE_SECONDS = 3600.0


def kept_results(execute: Path, machine: str) -> list[AttemptId]:
    found = []
    for path in execute.glob("kept_*"):
        with suppress(ValueError, TypeError):
            attempt = AttemptId(*map(int, path.name.split("_")[-len(AttemptId._fields) :]))
            if path.name == kept_name(machine, attempt):
                found.append(attempt)
    return found


def discard(execute: Path, machine: str, attempt: AttemptId) -> None:
    remove_folder(execute / kept_name(machine, attempt))


def tidy(execute: Path, cgroup: str, unused_seconds: float = CACHE_SECONDS) -> None:
    for cache in execute.glob(f"{CACHE_PREFIX}*"):
        # It is a user's, so nothing in it is followed.
        with suppress(OSError):
            folder = os.open(cache, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                for entry in os.scandir(folder):
                    if time.time() - entry.stat(follow_symlinks=False).st_mtime >= unused_seconds:
                        os.unlink(entry.name, dir_fd=folder)
            finally:
                os.close(folder)
            if not unused_seconds:
                cache.rmdir()
    for group in Path(cgroup).glob("starter_*") if cgroup else ():
        # The kernel refuses while any process is in it.
        with suppress(OSError):
            group.rmdir()
