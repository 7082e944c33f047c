"""A starter's own cgroup, version 2, by which the kernel enforces its jobs' memory and shares out cores.

The starter lives in it, since moving a process takes longer than a short job does.
"""

import os
from contextlib import suppress

from roost.starter import account

# For the starter itself.
_ALLOWANCE_MB = 16
_WEIGHT_PER_CORE = 100
_GREATEST_WEIGHT = 10_000


class Cgroup:
    def __init__(self, path: str) -> None:
        self._path = path
        self._terms = (0, 1)
        os.makedirs(path, exist_ok=True)
        self._write("cgroup.procs", os.getpid())
        self._kills = self._count_kills()

    def limit(self, memory_mb: int, cores: int) -> None:
        """0 MB is no limit."""
        if (memory_mb, cores) == self._terms:
            return
        self._write("memory.max", (memory_mb + _ALLOWANCE_MB) << 20 if memory_mb else "max")
        self._terms = memory_mb, cores
        # A kernel may lack either.
        with suppress(OSError):
            self._write("memory.swap.max", 0 if memory_mb else "max")
        with suppress(OSError):
            self._write("cpu.weight", min(max(1, cores) * _WEIGHT_PER_CORE, _GREATEST_WEIGHT))

    def has_killed(self) -> bool:
        """Whether the kernel has ended a process for want of memory, since this was last asked."""
        before, self._kills = self._kills, self._count_kills()
        return self._kills > before

    def _count_kills(self) -> int:
        with suppress(OSError), open(f"{self._path}/memory.events") as events:
            return sum(int(line.split()[1]) for line in events if line.startswith("oom_kill "))
        return 0

    def _write(self, name: str, value: object) -> None:
        with account.as_startd(), open(f"{self._path}/{name}", "w") as file:
            file.write(str(value))
