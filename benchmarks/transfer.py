"""File transfer through the shadow and the bus: one large file, many small ones, and many small jobs.

python benchmarks/transfer.py [--megabytes N] [--files N] [--jobs N] [--folder DIR]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from roost.client import Haste, Pool
from roost.client.master import Master
from roost.formats.home import Home
from roost.wire.host import Launch

MB = 10**6
# The job reads the clock as it starts and ends, which divides the time between the two directions.
STAMP = "date +%s.%N"


class Watch(threading.Thread):
    """The most that any process of the pool grows, and how long `roost q` takes meanwhile."""

    def __init__(self, home):
        super().__init__()
        self.home, self.done = home, threading.Event()
        self.first, self.growth, self.queries = {}, {}, []
        self.master = psutil.Process(json.loads(self.roost("ps", "--json"))[0]["pid"])
        self.sample()

    def roost(self, *arguments):
        command = [Path(sys.executable).with_name("roost"), *arguments]
        environment = os.environ | {"ROOST_HOME": str(self.home)}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout

    def query(self):
        began = time.perf_counter()
        self.roost("q")
        return time.perf_counter() - began

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:4]) for process in self.master.children(recursive=True))

    def sample(self):
        for process in self.master.children(recursive=True):
            with suppress(psutil.Error, IndexError):
                name = next((w for w in process.cmdline() if w.startswith("roost.")), process.name())
                resident = process.memory_info().rss
                # A process that is forked for a transfer starts from its parent's size.
                first = self.first.setdefault(name, resident)
                self.growth[name] = max(self.growth.get(name, 0), resident - first)

    def run(self):
        while not self.done.wait(0.2):
            self.sample()

    def __enter__(self):
        self.start()
        self.asking = threading.Thread(target=self.keep_asking)
        self.asking.start()
        return self

    def keep_asking(self):
        while not self.done.wait(2):
            self.queries.append(self.query())

    def __exit__(self, *_):
        self.done.set()
        self.join()
        self.asking.join()


def round_trip(pool, work, name):
    """Seconds for `name` to reach a job, and to come back under another name."""
    commands = {
        "shell": f"{STAMP}; mv {name} {name}.back; {STAMP}",
        "initialdir": work,
        "output": "stamps",
        "should_transfer_files": "yes",
        "transfer_input_files": name,
        "transfer_output_files": f"{name}.back",
        "skip_filechecks": "true",
    }
    began = time.time()
    assert pool.wait(pool.submit(commands).cluster).ok
    ended = time.time()
    started, exited = map(float, (work / "stamps").read_text().split())
    subprocess.run(["diff", "-r", work / name, work / f"{name}.back"], check=True)
    return started - began, ended - exited


def job_rate(pool, work, jobs, **commands):
    began = time.perf_counter()
    commands |= {"executable": "/bin/true", "initialdir": work, "transfer_executable": "false"}
    assert pool.wait(pool.submit(commands, count=jobs).cluster).succeeded == jobs
    return jobs / (time.perf_counter() - began)


def measure(pool, home, work, options):
    with open(work / "large", "wb") as file:
        for _ in range(options.megabytes):
            file.write(os.urandom(MB))
    (work / "small").mkdir()
    for number in range(options.files):
        (work / "small" / str(number)).write_bytes(os.urandom(1000))
    os.sync()
    watch = Watch(home)
    idle = median(watch.query() for _ in range(3))
    with watch:
        cpu_before = watch.cpu_seconds()
        inward, outward = (options.megabytes / seconds for seconds in round_trip(pool, work, "large"))
        print(f"{options.megabytes:,} MB file: in {inward:,.0f} MB/s, out {outward:,.0f} MB/s", end="")
        print(f"; {2 * options.megabytes / (watch.cpu_seconds() - cpu_before):,.0f} MB for each CPU second")
        inward, outward = (options.files / seconds for seconds in round_trip(pool, work, "small"))
        print(f"{options.files:,} files of 1 kB: in {inward:,.0f} files/s, out {outward:,.0f} files/s")
    name = max(watch.growth, key=watch.growth.get)
    print(f"Most extra memory in one process: {watch.growth[name] / MB:.0f} MB, in {name}")
    busy = watch.queries or [idle]
    print(f"roost q: {idle:.2f} s when idle; meanwhile {median(busy):.2f} s, at worst {max(busy):.2f} s")
    streams = {"output": "$(Cluster).$(Process).out", "error": "$(Cluster).$(Process).err", "log": "log"}
    sandboxed = {"should_transfer_files": "yes", "transfer_input_files": "stamps"}
    kinds = ({}, streams, streams | sandboxed)
    rounds = [[job_rate(pool, work, options.jobs, **kind) for kind in kinds] for _ in range(3)]
    plain, logged, moved = map(median, zip(*rounds, strict=True))
    print(f"{options.jobs:,} jobs: {plain:,.0f}/s plain; with a log and output files {logged:,.0f}/s", end="")
    print(f" ({logged / plain:.2f} of that); with file transfer too {moved:,.0f}/s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("megabytes", 2000), ("files", 10_000), ("jobs", 2000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--folder", help="on the disk to measure; it needs four times the file's size")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        home, work = Path(name, "home"), Path(name, "work")
        work.mkdir()
        master = Master(Home(home), print)
        master.bring_up(Launch(cpus=8))
        try:
            with Pool(home) as pool:
                measure(pool, home, work, options)
        finally:
            master.stop(Haste.FAST)


if __name__ == "__main__":
    main()
