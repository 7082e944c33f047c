"""One account's large inputs on this worker, so that each crosses the network once however many jobs use it.

A file is named by its stamp and only ever grows, so it is whole when it has its size, and a transfer that was
cut short carries on from where it is. Nothing is synced: the name includes the boot's id instead.
"""

import fcntl
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from io import FileIO

from roost.runtime.disks import free_bytes
from roost.runtime.processes import BOOT_ID

_WAIT_SECONDS = 0.02
# The job that is fetching a file may have been suspended.
_STALL_SECONDS = 20.0
# The copy in the cache and the one in the sandbox must leave the job room to work.
_ROOM_FACTOR = 4


class Cache:
    def __init__(self, folder: str, limit_bytes: int) -> None:
        self._folder = folder
        self._limit_bytes = limit_bytes

    def copy(
        self,
        stamp: str,
        size: int,
        target: str,
        fetch: Callable[[FileIO, int], None],
        wait: Callable[[], None],
    ) -> bool:
        """Whether it did. `fetch` appends what follows an offset."""
        path = os.path.join(self._folder, f"{BOOT_ID[:8]}-{stamp}")
        if not os.path.isdir(self._folder) or os.lstat(self._folder).st_uid != os.geteuid():
            return False
        if not os.path.exists(path):
            if size > self._limit_bytes or size * _ROOM_FACTOR > free_bytes(self._folder):
                return False
            self.shrink(self._limit_bytes - size)
        with FileIO(path, "a") as file:
            seen, grown_at = -1, time.monotonic()
            while (have := os.fstat(file.fileno()).st_size) < size:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    if have != seen:
                        seen, grown_at = have, time.monotonic()
                    elif time.monotonic() - grown_at > _STALL_SECONDS:
                        return False
                    wait()
                    time.sleep(_WAIT_SECONDS)
                else:
                    fetch(file, os.fstat(file.fileno()).st_size)
            os.utime(file.fileno())
            # By descriptor, as another job may be making room. A copy, as this one may change it.
            shutil.copyfile(f"/proc/self/fd/{file.fileno()}", target)
        return True

    def shrink(self, limit_bytes: int) -> None:
        """Those that were used longest ago go first."""
        with suppress(OSError), os.scandir(self._folder) as entries:
            files = sorted((entry.stat().st_mtime, entry.stat().st_size, entry.path) for entry in entries)
            excess = sum(size for _, size, _ in files) - limit_bytes
            for _, size, path in files:
                if excess > 0:
                    os.unlink(path)
                    excess -= size
