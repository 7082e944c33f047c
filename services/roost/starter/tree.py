"""The descendants of this process, a subreaper: no setsid or double fork takes one out of the tree."""

import ctypes
import os
import signal
from collections.abc import Collection

from roost.runtime.processes import Process, read_process, signal_each

_PR_SET_CHILD_SUBREAPER = 36
_WHOLE = (b"RssAnon:", b"RssShmem:", b"VmSwap:")
_PROPORTIONAL = (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:")
_prctl = ctypes.CDLL(None, use_errno=True).prctl

# Pids, each with the inode of its folder in /proc, which a later process of that number does not share.
Strangers = set[tuple[int, int]]


def adopt_orphans() -> None:
    if _prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), "cannot become a child subreaper")


def descendants(
    sparing: Collection[int] = (), strangers: Strangers | None = None, root: int = 0
) -> list[Process]:
    """Parents come before their children. The children in `sparing` are left out, with all below them.

    `strangers` remembers between calls who is outside the tree, so that they are not read again. With `root`
    they are another process's descendants.
    """
    with os.scandir("/proc") as entries:
        inodes = {int(entry.name): entry.inode() for entry in entries if entry.name.isdigit()}
    if strangers is None:
        strangers = set()
    strangers.intersection_update(inodes.items())
    children: dict[int, list[Process]] = {}
    known = {0, *(pid for pid, _ in strangers)}
    for pid in inodes.keys() - known:
        if process := read_process(pid):
            children.setdefault(process.parent, []).append(process)
            known.add(pid)
    found = [child for child in children.pop(root or os.getpid(), []) if child.pid not in sparing]
    for process in found:
        found += children.pop(process.pid, [])
    # One whose parent ended during the scan may yet turn out to be ours.
    if known.issuperset(children):
        strangers.update((other.pid, inodes[other.pid]) for family in children.values() for other in family)
    return found


def private_kib(process: Process, proportional: bool) -> int:
    """What it holds that no file backs. `proportional` divides shared pages, and takes far longer."""
    name, fields = ("smaps_rollup", _PROPORTIONAL) if proportional else ("status", _WHOLE)
    try:
        with open(f"/proc/{process.pid}/{name}", "rb") as file:
            return sum(int(line.split()[1]) for line in file if line.startswith(fields))
    except (FileNotFoundError, ProcessLookupError):
        return 0
    except OSError:
        return private_kib(process, False) if proportional else process.resident_kib


def continue_all(processes: list[Process]) -> None:
    """Children first, and stopping goes parents first, so that no shell sees a child of its own stopped."""
    signal_each(reversed(processes), signal.SIGCONT)
