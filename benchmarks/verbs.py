"""Each verb and SDK call on a queue of single-job clusters, as workflow tools make it, at two sizes.

    ./run python benchmarks/verbs.py [--clusters 3000]

The second queue is ten times the first. A third of each has finished, and the rest waits in 50 shapes.
"""

import argparse
import asyncio
import subprocess

from stopwatch import Stopwatch
from temporary import ROOST, roost, temporary_pool

from roost.client import AsyncPool

# {last} is the newest cluster.
COMMANDS = (
    *("q", "q {last}", "q --json", "q --constraint RequestMemory>1020", "watch --once", "status", "userprio"),
    *("history", "history --all", "history --constraint ExitCode!=0"),
    *("events --no-follow", "events 1 --no-follow"),
    *("why {last}", "why 1", "logs 1", "wait 1", "hold {last}", "release {last}", "prio {last} 1"),
    *("hold --all", "release --all", "edit --all Note 1", "queue pause", "queue resume", "reconfig"),
    *("ps", "backup saved"),
)
CONDOR_COMMANDS = (
    "condor_q",
    "condor_q -totals",
    "condor_q {last} -af JobStatus",
    "condor_history -limit 10",
)


async def submit_singly(home, clusters, describe):
    async with AsyncPool(home) as pool:
        for number in range(clusters):
            await pool.submit(executable="/bin/true", arguments=str(number), **describe(number))


def run(*words):
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def measure_all(clusters):
    print(f"\n{clusters:,} clusters")
    finished = clusters // 3
    with temporary_pool() as pool, Stopwatch(pool) as measure:
        roost("shims", "shims")
        runnable = submit_singly(pool.home.root, finished, lambda number: {"output": "out"})
        measure(f"submit {finished:,} that run", asyncio.run, runnable)
        measure("SDK: wait for them", pool.wait, list(range(1, finished + 1)))
        waiting = submit_singly(
            pool.home.root,
            clusters - finished,
            lambda number: {"requirements": "false", "request_memory": 1000 + number % 50},
        )
        measure(f"submit {clusters - finished:,} that wait", asyncio.run, waiting)
        measure("SDK: one more, to its end", lambda: pool.wait(pool.submit(executable="/bin/true").cluster))
        measure("SDK: progress of all", pool.progress, list(range(1, clusters + 1)))
        measure("SDK: batches", pool.batches)
        for command in COMMANDS:
            measure(command, run, ROOST, *command.format(last=clusters).split())
        for command in CONDOR_COMMANDS:
            measure(command, run, *f"shims/{command}".format(last=clusters).split())
        measure("rm --all", roost, "rm", "--all")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--clusters", type=int, default=3000)
    usual = parser.parse_args().clusters
    for clusters in (usual, 10 * usual):
        measure_all(clusters)


if __name__ == "__main__":
    main()
