"""Knowing a process by more than its pid, which can come again."""

import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from roost.wire.starter import Identity

BOOT_ID = Path("/proc/sys/kernel/random/boot_id").read_text()
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PAGE_KIB = os.sysconf("SC_PAGE_SIZE") // 1024


class Process(NamedTuple):
    pid: int
    parent: int
    state: str
    # Its own and those of the children that it has waited for.
    user_seconds: float
    system_seconds: float
    resident_kib: int
    start_ticks: int
    caught_signals: int

    @property
    def identity(self) -> Identity:
        return Identity(self.pid, self.start_ticks)

    def catches(self, number: int) -> bool:
        return bool(self.caught_signals >> (number - 1) & 1)


def read_process(pid: int) -> Process | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            # The fields from the third on; the name before them may hold anything.
            fields = file.read(4096).rpartition(b") ")[2].split()
    except OSError:
        return None
    if not fields:
        return None
    return Process(
        pid=pid,
        parent=int(fields[1]),
        state=fields[0].decode(),
        user_seconds=(int(fields[11]) + int(fields[13])) / _TICKS_PER_SECOND,
        system_seconds=(int(fields[12]) + int(fields[14])) / _TICKS_PER_SECOND,
        resident_kib=int(fields[21]) * _PAGE_KIB,
        start_ticks=int(fields[19]),
        caught_signals=int(fields[31]),
    )


def find_again(known: Identity | Process) -> Process | None:
    process = read_process(known.pid)
    return process if process and process.start_ticks == known.start_ticks else None


def signal_each(processes: Iterable[Identity | Process], number: int) -> None:
    for process in processes:
        # It may have gone, its pid may now be a thread's, and a setuid program may be beyond our reach.
        with suppress(OSError):
            handle = os.pidfd_open(process.pid)
            try:
                if find_again(process):
                    signal.pidfd_send_signal(handle, number)
            finally:
                os.close(handle)
