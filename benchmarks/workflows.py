"""A chain, a fan, a very large DAG, and many DAGs at once. Every node runs /bin/true.

python benchmarks/workflows.py [chain] [fan] [large] [many] [--slots N] [--rounds N]

Each line also gives the CPU time of the daemons, and the longest that dagman took to answer meanwhile.
"""

import argparse
import asyncio
import os
import time
from collections import Counter
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path
from statistics import median

import psutil
from temporary import cpu_seconds, temporary_pool

from roost.client import AsyncPool
from roost.client.dags import dags, submit_dag
from roost.client.master import Master

_serials = count()


def write_dag(nodes, edges="", more=""):
    path = Path(f"{next(_serials)}.dag")
    path.write_text("".join(f"JOB n{node} true.sub\n" for node in range(nodes)) + edges + more)
    return path


def chain_of(nodes):
    return write_dag(nodes, "".join(f"PARENT n{node - 1} CHILD n{node}\n" for node in range(1, nodes)))


def fan_of(width):
    middle = " ".join(f"n{node}" for node in range(2, width + 2))
    return write_dag(width + 2, f"PARENT n0 CHILD {middle}\nPARENT {middle} CHILD n1\n")


async def run(pool, path):
    began = time.perf_counter()
    assert (await (await submit_dag(pool, path))).ok
    return time.perf_counter() - began


async def until(condition):
    while not await condition():
        await asyncio.sleep(0.02)


async def chain(pool, rounds):
    seconds = median([await run(pool, chain_of(200)) for _ in range(rounds)])
    return f"chain of 200: {seconds / 199 * 1000:.1f} ms an edge"


async def fan(pool, rounds):
    return f"1 -> 500 -> 1: {median([await run(pool, fan_of(500)) for _ in range(rounds)]):.2f} s"


async def large(pool, _):
    """From the call that submits it until one of the 100,000 that follow its first node has finished."""
    path, began = fan_of(99_998), time.perf_counter()
    job = await submit_dag(pool, path)

    async def under_way():
        return any(dag.nodes.done > 1 for dag in await dags(pool, job))

    await until(under_way)
    seconds = time.perf_counter() - began
    await job.remove()
    await job
    return f"100,000 nodes: under way after {seconds:.2f} s"


async def many(pool, _):
    """Each DAG's first node is held until all of them are live."""
    paths = [write_dag(2, "PARENT n0 CHILD n1\n", 'VARS n0 hold="true"\n') for _ in range(1000)]
    began = time.perf_counter()
    jobs = [await submit_dag(pool, path) for path in paths]

    async def all_live():
        await asyncio.sleep(0.1)
        return sum(dag.held for dag in await dags(pool)) == len(jobs)

    await until(all_live)
    live = time.perf_counter()
    await pool.release(constraint="JobStatus == 5")
    assert (await pool.wait(jobs)).ok
    later = time.perf_counter() - live
    return f"1,000 DAGs: all live after {live - began:.1f} s, and all finished {later:.1f} s later"


@asynccontextmanager
async def watching(pool, master, report):
    processes = [(process.role, psutil.Process(process.pid)) for process in master.processes()]
    slowest = 0.0

    def cpu():
        seconds = Counter()
        for role, process in processes:
            seconds[role] += cpu_seconds(process)
        return seconds

    async def probe():
        nonlocal slowest
        while True:
            began = time.perf_counter()
            await dags(pool, [])
            slowest = max(slowest, time.perf_counter() - began)
            await asyncio.sleep(0.05)

    before, prober = cpu(), asyncio.create_task(probe())
    yield
    prober.cancel()
    used = ", ".join(f"{role} {seconds:.2f}" for role, seconds in (cpu() - before).most_common(6))
    report.append(f"    CPU seconds: {used}; slowest answer {slowest * 1000:.0f} ms")


async def measure(master, options):
    async with AsyncPool() as pool:
        await run(pool, fan_of(50))
        for name in options.parts or PARTS:
            async with watching(pool, master, report := []):
                report.append(await PARTS[name](pool, options.rounds))
            print(*report, sep="\n", flush=True)


PARTS = {part.__name__: part for part in (chain, fan, large, many)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=" ".join(PARTS))
    parser.add_argument("--slots", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, {options.slots} slots; chain and fan are medians of {options.rounds}")
    with temporary_pool(cpus=options.slots) as pool:
        Path("true.sub").write_text("executable = /bin/true\nqueue\n")
        asyncio.run(measure(Master(pool.home), options))


if __name__ == "__main__":
    main()
