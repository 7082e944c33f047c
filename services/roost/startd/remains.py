"""What a starter leaves when it has gone: a logbook, a scratch folder, and perhaps processes."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil
import structlog

from roost.runtime.disks import sync_filesystem
from roost.runtime.folders import remove_folder
from roost.runtime.processes import BOOT_ID, find_again
from roost.wire.errors import require_format
from roost.wire.frames import FrameReader
from roost.wire.jobs import End, Ending, VacateCode
from roost.wire.starter import LOGBOOK_FORMAT, Identity, Logbook, Progress, Salvage, StarterFiles

_FIRST_PAUSE_SECONDS = 0.002
_LONGEST_PAUSE_SECONDS = 1.0
_CLEANUP_SECONDS = 60

log = structlog.get_logger()


def read_logbook(files: StarterFiles) -> Logbook | None:
    try:
        logbook: Logbook | None = next(FrameReader(Logbook).feed(files.logbook.read_bytes()), None)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        # Power failed while it was young. The schedd will find the attempt missing and send it again.
        log.warning("unreadable logbook", path=str(files.logbook), cause=str(error))
        return None
    if logbook:
        require_format(files.logbook, logbook.format, LOGBOOK_FORMAT)
    return logbook


def is_alive(logbook: Logbook) -> bool:
    return logbook.boot_id == BOOT_ID and _is_running(logbook.starter)


def clear_up(files: StarterFiles, *, just_died: bool) -> Progress | None:
    """Waits until nothing of its job runs, and gives the attempt's ending, if it had an attempt.

    The logbook stays if there is an ending, until that is acknowledged.
    """
    logbook = read_logbook(files)
    progress = logbook and logbook.progress
    if logbook and progress and not progress.ending:
        same_boot = logbook.boot_id == BOOT_ID
        if same_boot:
            _kill_all(logbook, files.marker, just_died)
        reason = "the job's starter died" if same_boot else "the machine restarted while the job ran"
        ending = Ending(End.LOST, reason=reason, code=VacateCode.LOST)
        if progress.redelivery:
            # Nothing ran, and the files are still there.
            ending = Ending(End.REFUSED, reason=reason)
        # A sandbox is not synced, so after a loss of power its files may only seem whole.
        elif same_boot and logbook.salvage and _has_kept(Path(logbook.scratch), logbook.salvage):
            ending = logbook.salvage.ending
        if logbook.cleanup:
            with suppress(OSError, subprocess.SubprocessError):
                subprocess.run(logbook.cleanup, capture_output=True, timeout=_CLEANUP_SECONDS)
        progress = msgspec.structs.replace(progress, stopped=False, ending=ending)
    if logbook:
        remove_folder(logbook.scratch)
    files.socket.unlink(missing_ok=True)
    if not progress:
        files.logbook.unlink(missing_ok=True)
    return progress or None


def _has_kept(scratch: Path, salvage: Salvage) -> bool:
    kept = scratch.with_name(salvage.name)
    try:
        # The starter, or an earlier startd, may have got this far.
        if not kept.exists():
            scratch.rename(kept)
        sync_filesystem(str(kept))
    except OSError:
        return False
    return True


def _is_running(identity: Identity) -> bool:
    return (process := find_again(identity)) is not None and process.state != "Z"


def _kill_all(logbook: Logbook, marker: str, just_died: bool) -> None:
    """The template kills them too, if it lives; this finds them by their marks."""
    # After a longer time the session's number may have gone to someone else.
    session = logbook.starter.pid if just_died else None
    pause = _FIRST_PAUSE_SECONDS
    doomed: set[psutil.Process] = set()
    while True:
        job = logbook.job.pid if logbook.job and _is_running(logbook.job) else None
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if pid == job or os.getsid(pid) == session or marker in process.environ():
                    doomed.update([process, *process.children(recursive=True)])
        doomed = {process for process in doomed if _kill(process)}
        if not doomed:
            return
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _kill(process: psutil.Process) -> bool:
    """Whether it was still there."""
    try:
        process.kill()
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
