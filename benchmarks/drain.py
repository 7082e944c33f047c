"""Drains and turns off a pool of many workers with one command, while `roost status` is timed.

    ./run python benchmarks/drain.py [--workers 1000] [--processes 4]

The pool is real, and so is each worker's startd, with its own login and connection. Only the starters are
stand-ins: each worker has one job, which ends when its machine's ad says that the machine is closing.
"""

import argparse
import json
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import structlog
from simulated import run_startds

from roost.formats.home import Home
from roost.startd.core.state import Begin, Tell
from roost.wire.execution import Launch
from roost.wire.jobs import End, Ending, Usage
from roost.wire.starter import Describe, Progress, Steer

ROOST = str(Path(sys.executable).with_name("roost"))
PATIENCE_SECONDS = 120
STATUS_PAUSE_SECONDS = 0.25


class StandInStarters:
    def __init__(self, folder, inbox):
        self.execute, self.inbox, self.running, self.cgroup = folder, inbox, {}, ""

    async def recover(self):
        return []

    def configure(self, execute):
        self.execute = execute

    def carry_out(self, instructions):
        for instruction in instructions:
            match instruction:
                case Begin(run):
                    launch = self.running[run.attempt] = Launch(1, run.slot, "")
                    self.inbox.put(Progress(run.attempt, launch=launch, usage=Usage(0.001)))
                case Tell(attempt, Describe(ad)) if "ShuttingDown" in ad and attempt in self.running:
                    self.end(attempt, Ending(End.EXITED, 0))
                case Tell(attempt, Steer() as steer) if steer.eviction and attempt in self.running:
                    self.end(attempt, Ending(End.EVICTED), steer.serial)

    def end(self, attempt, ending, serial=0):
        self.inbox.put(Progress(attempt, serial, self.running.pop(attempt), ending=ending))

    def retire_idle(self):
        pass

    async def close(self):
        pass


def run_workers(home, names):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    overrides = {
        "NUM_CPUS": "1",
        "MEMORY": "1024",
        "DISK": "1000000",
        "StandIn": "true",
        "STARTD_ATTRS": "StandIn",
    }
    run_startds(home, names, overrides, StandInStarters)


def roost(*arguments):
    done = subprocess.run([ROOST, *arguments], capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    if done.returncode:
        raise SystemExit(f"roost {arguments[0]} failed: {done.stderr}")
    return done.stdout


def count(command, constraint):
    return len(json.loads(roost(command, "--constraint", constraint, "--json")))


def await_count(command, constraint, wanted):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (found := count(command, constraint)) != wanted:
        if time.monotonic() > deadline:
            raise SystemExit(f"roost {command} finds {found} of {wanted} with {constraint}")
        time.sleep(0.5)


def time_status(hosts, seconds):
    """Until the last worker has gone; after that the pool itself is meant to stop answering."""
    while any(host.is_alive() for host in hosts):
        began = time.monotonic()
        answered = subprocess.run([ROOST, "status"], capture_output=True).returncode == 0
        if answered or any(host.is_alive() for host in hosts):
            seconds.append(time.monotonic() - began if answered else float("inf"))
        time.sleep(STATUS_PAUSE_SECONDS)


def measure(folder, names, hosts):
    for host in hosts:
        host.start()
    await_count("status", "StandIn", len(names))
    submit_file = folder / "jobs.sub"
    submit_file.write_text(f"executable = /bin/true\nrequirements = StandIn\nqueue {len(names)}\n")
    roost("submit", str(submit_file))
    await_count("status", 'Activity == "Busy"', len(names))

    status_seconds = []
    watcher = threading.Thread(target=time_status, args=(hosts, status_seconds), daemon=True)
    watcher.start()
    began = time.monotonic()
    roost("off", "--peaceful")
    off_seconds = time.monotonic() - began
    watcher.join(PATIENCE_SECONDS)
    if [host.exitcode for host in hosts] != [0] * len(hosts):
        raise SystemExit("some workers did not stop cleanly")

    roost("up", "--detach")
    completed = count("history", "JobStatus == 4 && NumJobStarts == 1")
    print(f"{len(names):,} busy workers drained, and the pool off, in {off_seconds:.2f} s")
    print(f"{completed:,} of {len(names):,} jobs recorded as completed once")
    median, worst = statistics.median(status_seconds), max(status_seconds)
    print(f"roost status meanwhile: median {median:.2f} s, worst {worst:.2f} s, {len(status_seconds)} calls")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--workers", type=int, default=1000)
    parser.add_argument("--processes", type=int, default=4)
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    names = [f"worker{number}" for number in range(options.workers)]
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(Path(scratch, "home"))
        home.root.mkdir(mode=0o700)
        home.config_file.write_text(f"EXTRA_WORKERS = {' '.join(names)}\n")
        os.environ["ROOST_HOME"] = str(home.root)
        shares = [names[first :: options.processes] for first in range(options.processes)]
        hosts = [
            multiprocessing.Process(target=run_workers, args=(home, share), daemon=True) for share in shares
        ]
        roost("up", "--detach", "--cpus", "1")
        try:
            measure(Path(scratch), names, hosts)
        finally:
            for host in hosts:
                if host.is_alive():
                    host.kill()
            subprocess.run([ROOST, "down", "--fast"], capture_output=True)


if __name__ == "__main__":
    main()
