"""What the machine's policy can know of the machine: its load, its owner's idleness, its free disk."""

import os
import time
from contextlib import suppress
from pathlib import Path

import psutil

from roost.startd.core.state import Readings

# The virtual consoles that a keyboard can switch to.
_CONSOLES = [f"/dev/tty{number}" for number in range(1, 13)]
# A PS/2 keyboard or mouse, as in most laptops, interrupts whichever program is reading it.
_INPUT_CONTROLLER = "i8042"


class Sensors:
    def __init__(self) -> None:
        self._console_used = psutil.boot_time()
        self._interrupts = _input_interrupts()

    def read(self, console_devices: list[str], execute: Path, now: float) -> Readings:
        if self._interrupts and (interrupts := _input_interrupts()) != self._interrupts:
            self._interrupts, self._console_used = interrupts, now
        console_used = max(self._console_used, _last_read(console_devices))
        keyboard_used = max(console_used, _last_read(_CONSOLES + _terminals()))
        free_kib = 0
        with suppress(OSError):
            space = os.statvfs(execute)
            free_kib = space.f_bavail * space.f_frsize // 1024
        clock = time.localtime(now)
        return Readings(
            load_average=os.getloadavg()[0],
            keyboard_idle_seconds=max(0, int(now - keyboard_used)),
            console_idle_seconds=max(0, int(now - console_used)),
            free_disk_kib=free_kib,
            clock_day=(clock.tm_wday + 1) % 7,
            clock_minute=clock.tm_hour * 60 + clock.tm_min,
        )


def _terminals() -> list[str]:
    try:
        return [f"/dev/pts/{name}" for name in os.listdir("/dev/pts") if name.isdecimal()]
    except OSError:
        return []


def _last_read(paths: list[str]) -> float:
    latest = 0.0
    for path in paths:
        with suppress(OSError):
            latest = max(latest, os.stat(path).st_atime)
    return latest


def _input_interrupts() -> list[str]:
    try:
        with open("/proc/interrupts") as file:
            return [line for line in file if _INPUT_CONTROLLER in line]
    except OSError:
        return []
