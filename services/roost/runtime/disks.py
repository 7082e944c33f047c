"""Whole file systems: syncing one, and telling whether it is full."""

import ctypes
import errno
import os
import tempfile

_libc = ctypes.CDLL(None, use_errno=True)
_SYNC_FILE_RANGE_WRITE = 2
# With more than this free, a file system is not asked to prove it.
_ROOMY_BYTES = 4 << 20
_PROBE = bytes(1 << 16)


def sync_filesystem(folder: str) -> None:
    """One call in place of thousands of fsyncs."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if _libc.syncfs(descriptor):
            raise OSError(number := ctypes.get_errno(), os.strerror(number), folder)
    finally:
        os.close(descriptor)


def start_writing_back(descriptor: int, offset: int, length: int) -> None:
    """Without waiting, so that a later fsync finds little left to do."""
    _libc.sync_file_range(descriptor, ctypes.c_int64(offset), ctypes.c_int64(length), _SYNC_FILE_RANGE_WRITE)


def free_bytes(folder: str) -> int:
    space = os.statvfs(folder)
    return space.f_bavail * space.f_frsize


def is_full(folder: str) -> bool:
    """By trying, since some accounts may use what is reserved, and some file systems report no size."""
    try:
        if free_bytes(folder) < _ROOMY_BYTES:
            with tempfile.TemporaryFile(dir=folder) as probe:
                probe.write(_PROBE)
    except OSError as error:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return False
