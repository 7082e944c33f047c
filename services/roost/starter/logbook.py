"""What a starter keeps on disk, so that neither its death nor a reboot hides an attempt or its result."""

import os
from contextlib import suppress
from pathlib import Path

from roost.runtime.files import sync_folder
from roost.starter import account
from roost.starter.tree import read_process
from roost.wire.frames import frame
from roost.wire.starter import LOGBOOK_FORMAT, Identity, Logbook, Progress, StarterFiles

# Claimed at the start, so that a disk which fills later still takes the result.
_RESERVED_BYTES = 16384


def identify(pid: int) -> Identity | None:
    process = read_process(pid)
    return process and Identity(pid, process.start_ticks)


class LogbookFile:
    def __init__(self, files: StarterFiles, scratch: str) -> None:
        starter = identify(os.getpid())
        assert starter is not None
        self._head = (LOGBOOK_FORMAT, Path("/proc/sys/kernel/random/boot_id").read_text(), starter, scratch)
        self._folder = files.folder
        self._named_durably = False
        self._descriptor = os.open(files.logbook, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        os.write(self._descriptor, frame(Logbook(*self._head)).ljust(_RESERVED_BYTES, b"\0"))

    def write(
        self, progress: Progress | None, job: Identity | None = None, cleanup: list[str] | None = None
    ) -> None:
        """Survives the death of any process. It takes `sync` to survive the machine's."""
        os.pwrite(self._descriptor, frame(Logbook(*self._head, progress, job, cleanup or [])), 0)

    def sync(self) -> None:
        # A failing disk is no reason to end the job.
        with suppress(OSError):
            os.fdatasync(self._descriptor)
            if not self._named_durably:
                with account.as_startd():
                    sync_folder(self._folder)
                self._named_durably = True
