"""Dask in memory, with a worker process for each core and a thread for each slot."""

import logging
import os
import subprocess
from contextlib import contextmanager

from distributed import Client, LocalCluster

from contenders import work
from contenders.work import STAMP, TRUE, timed


def run(*parents):
    subprocess.run([TRUE], check=True)


def run_numbered(number, folder):
    if folder is None:
        return run()
    with open(f"{folder}/{number}.out", "w") as output, open(f"{folder}/{number}.err", "w") as errors:
        subprocess.run([TRUE], check=True, stdout=output, stderr=errors)
    return None


def stamp(path):
    with open(path, "w") as output:
        subprocess.run(STAMP, check=True, stdout=output)


class Contender(work.Contender):
    @contextmanager
    def pool(self, slots):
        workers = max(n for n in range(1, len(os.sched_getaffinity(0)) + 1) if slots % n == 0)
        options = {"dashboard_address": None, "host": "127.0.0.1", "silence_logs": logging.CRITICAL}
        cluster = LocalCluster(n_workers=workers, threads_per_worker=slots // workers, **options)
        with cluster, Client(cluster) as self.client:
            yield

    def batch(self, jobs, folder):
        client = self.client
        return timed(lambda: client.gather(client.map(run_numbered, range(jobs), folder=folder, pure=False)))

    def stamp(self, path):
        self.client.submit(stamp, path, pure=False).result()

    def dag(self, parents):
        """Unfused, so that each node is a task."""
        name = str(work.fresh())
        graph = {f"{name}-{n}": (run, *(f"{name}-{p}" for p in own)) for n, own in enumerate(parents)}
        return timed(self.client.get, graph, f"{name}-{len(parents) - 1}")
