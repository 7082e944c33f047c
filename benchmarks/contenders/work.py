"""The work of each row, and how it is timed. A contender lacks the methods for the rows that it cannot do."""

import os
import re
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path
from statistics import median

import psutil

TRUE = "/bin/true"
# A job that says when it ran, for what cannot be timed from outside without polling.
STAMP = ["/bin/date", "+%s.%N"]
FAN_WIDTH = 500
QUEUED = 100_000
_IDLE_SECONDS = 8
_serials = count()


def timed(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def until(condition, pause=0.01, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise SystemExit("the work was not done in time")
        time.sleep(pause)
    return value


def fresh(suffix=""):
    return Path(f"{next(_serials)}{suffix}")


def read_stamp(path):
    return float(until(lambda: path.exists() and path.read_text()))


def cpu_by_program():
    """Seconds so far, for all in this namespace. Jobs count once they are reaped."""
    seconds = Counter()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            role = re.search(r"roost\.(\w+)", " ".join(process.cmdline()))
            name = "client" if process.pid == os.getpid() else role[1] if role else process.name()
            threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
            seconds[name] += sum(int(path.read_text().split()[0]) for path in threads) / 1e9
            seconds["ended processes"] += sum(process.cpu_times()[2:4])
    return seconds


class Contender:
    """Has `pool(slots)`, a context manager, and some of these:

    batch(jobs, folder)   the seconds that so many jobs take; with a folder, each writes its output there
    stamp(path)           submits one STAMP job
    dag(parents)          the seconds that a graph takes, given each node's parents; its last node ends last
    queue(arguments)      submits jobs that cannot run, and gives the figures for what can be done to them
    commands()            the figures for its command line
    """

    jobs, chain, starts = 3000, 100, 20

    def __init__(self, scale):
        self.scaled = lambda number: max(3, round(number * scale))

    def measure(self, rows):
        if set(rows) - {"rate2"}:
            began = time.perf_counter()
            with self.pool(8):
                up = time.perf_counter() - began
                self.batch(16, None)
                yield from self._on_eight_slots(rows, up)
        if "rate2" in rows:
            with self.pool(2):
                self.batch(4, None)
                yield from self._rate("rate2", None)

    def _on_eight_slots(self, rows, up):
        if hasattr(self, "stamp"):
            if "up" in rows:
                yield "up", up
            if "idle" in rows:
                time.sleep(1)
                before = cpu_by_program()
                time.sleep(self.scaled(_IDLE_SECONDS))
                yield "idle", (cpu_by_program() - before).total() / self.scaled(_IDLE_SECONDS)
            if "start" in rows:
                yield "start", median(self._start() for _ in range(self.scaled(self.starts)))
        if "rate8" in rows:
            yield from self._rate("rate8", None)
        if hasattr(self, "dag"):
            if "files" in rows:
                (folder := fresh()).mkdir()
                folder.chmod(0o777)
                yield from self._rate("files", folder)
            if "chain" in rows:
                edges = self.scaled(self.chain)
                yield "chain", self.dag([[], *([node] for node in range(edges))]) / edges
            if "fan" in rows:
                width = self.scaled(FAN_WIDTH)
                yield "fan", self.dag([[], *[[0]] * width, list(range(1, width + 1))])
        if "commands" in rows and hasattr(self, "commands"):
            yield from self.commands()
        if "queue" in rows and hasattr(self, "queue"):
            yield from self.queue([f"data/{number}.csv" for number in range(self.scaled(QUEUED))])

    def _rate(self, row, folder):
        jobs, before = self.scaled(self.jobs), cpu_by_program()
        yield row, jobs / self.batch(jobs, folder)
        yield f"{row}.cpu", {name: seconds / jobs for name, seconds in (cpu_by_program() - before).items()}
        assert folder is None or len(list(folder.glob("*.out"))) >= jobs

    def _start(self):
        # So that each finds the pool idle.
        time.sleep(0.1)
        path, began = fresh(".stamp"), time.time()
        self.stamp(path)
        return read_stamp(path) - began
