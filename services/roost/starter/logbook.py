"""What a starter keeps on disk, so that neither its death nor a reboot hides an attempt or its result."""

import os
from contextlib import suppress

from roost.runtime.files import sync_folder
from roost.runtime.processes import BOOT_ID, read_process
from roost.starter import account
from roost.wire.frames import frame
from roost.wire.starter import LOGBOOK_FORMAT, Identity, Logbook, Progress, Salvage, StarterFiles

# Claimed at the start, so that a disk which fills later still takes the result.
_RESERVED_BYTES = 16384


class LogbookFile:
    def __init__(self, files: StarterFiles, scratch: str) -> None:
        starter = read_process(os.getpid())
        assert starter is not None
        self._head = (LOGBOOK_FORMAT, BOOT_ID, starter.identity, scratch)
        self._folder = files.folder
        self._named_durably = False
        self._descriptor = os.open(files.logbook, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        os.write(self._descriptor, frame(Logbook(*self._head)).ljust(_RESERVED_BYTES, b"\0"))

    def write(
        self,
        progress: Progress | None,
        job: Identity | None = None,
        cleanup: list[str] | None = None,
        salvage: Salvage | None = None,
    ) -> None:
        """Survives the death of any process. It takes `sync` to survive the machine's."""
        os.pwrite(self._descriptor, frame(Logbook(*self._head, progress, job, cleanup or [], salvage)), 0)

    def close(self) -> None:
        os.close(self._descriptor)

    def sync(self) -> None:
        # A failing disk is no reason to end the job.
        with suppress(OSError):
            os.fdatasync(self._descriptor)
            if not self._named_durably:
                with account.as_startd():
                    sync_folder(self._folder)
                self._named_durably = True
