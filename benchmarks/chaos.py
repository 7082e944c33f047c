"""Kills and freezes every role of a real pool at random while it runs jobs and DAGs, then checks the outcome.

python benchmarks/chaos.py [--jobs N] [--faults N] [--seed N]

Each job appends its name to a trace. The last third of the jobs runs without faults, to show whether memory,
descriptors and disk level off.
"""

import argparse
import random
import signal
import tempfile
import time
from collections import Counter
from contextlib import chdir, suppress
from itertools import pairwise
from pathlib import Path

import psutil

from roost.client import Haste, Pool
from roost.client.master import Master
from roost.formats.home import Home
from roost.wire.host import Launch

ROLES = ("master", "nats", "schedd", "negotiator", "collector", "dagman", "shadow", "startd", "starter")
LAUNCH = Launch(workers=2, cpus=4, memory_mb=8192)
JOB = {"executable": "/bin/sh", "should_transfer_files": "no", "log": "jobs.log"}
DAGS, DAG_WIDTH, DAG_DEPTH = 4, 5, 20


class Run:
    def __init__(self, folder, seed):
        self.folder, self.random = folder, random.Random(seed)
        self.master = Master(Home(folder / "home"))
        self.expected, self.clusters, self.faults = set(), [], Counter()

    def submit(self, pool, count):
        arguments = "\"-c 'echo $(Cluster).$(Process) >> trace'\""
        self.clusters.append(cluster := pool.submit(JOB | {"arguments": arguments}, count=count).cluster)
        self.expected |= {f"{cluster}.{proc}" for proc in range(count)}

    def submit_dag(self, pool, name):
        layers = [[f"{name}_{depth}_{n}" for n in range(DAG_WIDTH)] for depth in range(DAG_DEPTH)]
        lines = [f"JOB {node} node.sub" for layer in layers for node in layer]
        lines += [f"PARENT {' '.join(a)} CHILD {' '.join(b)}" for a, b in pairwise(layers)]
        commands = JOB | {"arguments": "\"-c 'echo $(JOB) >> trace'\"", "priority": 1}
        Path("node.sub").write_text("".join(f"{k} = {v}\n" for k, v in commands.items()) + "queue\n")
        Path(f"{name}.dag").write_text("\n".join(lines))
        self.clusters.append(pool.submit_dag(f"{name}.dag").cluster)
        self.expected |= {node for layer in layers for node in layer}

    def strike(self):
        role = self.random.choice(ROLES)
        if not (pids := [process.pid for process in self.master.processes() if process.role == role]):
            return
        with suppress(psutil.NoSuchProcess):
            victim = psutil.Process(self.random.choice(pids))
            if self.random.random() < 0.3:
                victim.send_signal(signal.SIGSTOP)
                time.sleep(self.random.uniform(0.1, 3))
                victim.send_signal(signal.SIGCONT)
                self.faults[f"{role} frozen"] += 1
            else:
                victim.kill()
                self.faults[f"{role} killed"] += 1
                if role == "master":
                    self.master.outlast()
                    self.master.bring_up(LAUNCH)

    def traces(self):
        path = self.folder / "trace"
        return path.read_text().split() if path.exists() else []

    def footprint(self):
        daemons = [psutil.Process(p.pid) for p in self.master.processes() if p.role != "starter"]
        files = [path for path in (self.folder / "home").rglob("*") if path.is_file()]
        sizes = Counter()
        for path in files:
            with suppress(FileNotFoundError):
                sizes[".sqlite" in path.name] += path.stat().st_size
        memory = sum(process.memory_info().rss for process in daemons)
        return (
            f"{memory >> 20} MB, {sum(process.num_fds() for process in daemons)} descriptors, "
            f"{sizes[False] >> 20} MB of journal, snapshots and logs, "
            f"{sizes[True] >> 20} MB of history and events"
        )

    def finish(self, pool):
        progress = pool.wait(self.clusters, timeout=900)
        assert progress.ok, progress

    def check(self, pool):
        runs = Counter(self.traces())
        assert runs.keys() == self.expected, f"lost: {sorted(self.expected - runs.keys())[:10]}"
        names = ["ClusterId", "ProcId", "DAGNodeName", "NumJobStarts", "ExitCode"]
        ads = pool.history(constraint="IsWorkflow =!= true", attributes=names)
        finished = {ad.get("DAGNodeName") or f"{ad['ClusterId']}.{ad['ProcId']}": ad for ad in ads}
        assert len(ads) == len(finished) and finished.keys() == self.expected, (
            "a job completed twice, or never"
        )
        logged = (self.folder / "jobs.log").read_text().count("Job terminated.\n")
        assert logged == len(self.expected), f"{logged} ends in the log"
        again = {name: count - 1 for name, count in runs.items() if count > 1}
        assert sum(again.values()) <= self.faults["starter killed"], f"ran twice: {again}"
        crashed = [
            log.name for log in (self.folder / "home/logs").iterdir() if "Traceback" in log.read_text()
        ]
        assert not crashed, f"a traceback in {crashed}"
        return len(again)


def storm(run, pool, jobs, faults):
    """Work is fed in step with the faults, so that each of them meets a busy pool."""
    calm, batches = jobs // 3, max(1, faults // 2)
    began = time.monotonic()
    for batch in range(batches):
        if batch % max(1, batches // DAGS) == 0:
            run.submit_dag(pool, f"dag{batch}")
        run.submit(pool, (jobs - calm) // batches)
        while run.faults.total() < faults * (batch + 1) // batches:
            time.sleep(run.random.uniform(0, 0.6))
            run.strike()
    run.finish(pool)
    print(
        f"{run.faults.total()} faults in {time.monotonic() - began:.0f} s: {dict(sorted(run.faults.items()))}"
    )
    for _ in range(4):
        run.submit(pool, calm // 4 + batches)
        run.finish(pool)
        print(f"after {len(run.expected):,} jobs: {run.footprint()}", flush=True)
    again = run.check(pool)
    print(f"All {len(run.expected):,} completed once; {again} ran again after their starter was killed.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("jobs", 100_000), ("faults", 200), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (options.keep or Path(scratch, "run")).absolute()).mkdir()
        run = Run(folder, options.seed)
        run.master.bring_up(LAUNCH)
        try:
            with chdir(folder), Pool(folder / "home") as pool:
                storm(run, pool, options.jobs, options.faults)
        finally:
            run.master.bring_up(LAUNCH)
            run.master.stop(Haste.FAST)


if __name__ == "__main__":
    main()
