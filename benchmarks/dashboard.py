"""Times the dashboard's pages with a long queue, a long history and a large DAG, and the Executor.

    python benchmarks/dashboard.py [--jobs 100000] [--finished 20000] [--nodes 100000]

Each figure is the time until the whole page has arrived: the first time, and the median of the next ten.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from contextlib import chdir
from pathlib import Path
from urllib.request import Request, urlopen

import psutil

from roost.client import DagBuilder, Executor, Pool

ROOST = str(Path(sys.executable).with_name("roost"))


def time_page(site: dict[str, str], title: str, path: str) -> None:
    request = Request(
        site["url"] + path, headers={"Authorization": f"Bearer {site['link'].partition('=')[2]}"}
    )
    times = []
    for _ in range(11):
        began = time.perf_counter()
        with urlopen(request) as response:
            size = len(response.read())
        times.append(1000 * (time.perf_counter() - began))
    print(
        f"{title:<44}{times[0]:>8.0f} ms{statistics.median(times[1:]):>8.1f} ms{size / 1000:>7.0f} kB",
        flush=True,
    )


def time_calls(count: int, chunksize: int) -> None:
    with Executor() as executor:
        executor.submit(abs, 0).result()
        began = time.perf_counter()
        assert sum(executor.map(abs, range(count), chunksize=chunksize)) == sum(range(count))
        print(
            f"Executor, chunks of {chunksize:,}: {count / (time.perf_counter() - began):,.0f} calls/s",
            flush=True,
        )


def large_dag(nodes: int) -> DagBuilder:
    """Many pipelines of four steps, between one first node and one last."""
    dag, job = DagBuilder("large"), {"executable": "/bin/true"}
    ends = [dag.job("split", job)] * (nodes // 4)
    for step in ("clean", "align", "sort", "count"):
        ends = [dag.job(f"{step}_{number}", job, after=end) for number, end in enumerate(ends)]
    dag.job("merge", job, after=ends)
    return dag


def measure(pool: Pool, jobs: int, finished: int, nodes: int) -> None:
    time_calls(200, 1)
    time_calls(100_000, 1000)
    done = pool.submit(executable="/bin/true", count=finished)
    done.wait(check=True)
    pool.switch_queue(paused=True)
    long = pool.submit(executable="/bin/true", arguments="$(Process)", count=jobs // 2)
    long[-1].hold()
    for _ in range(1000):
        pool.submit(executable="/bin/true", count=jobs // 2000)
    dag = pool.submit_dag(large_dag(nodes))
    pool.switch_queue(paused=False)
    while not pool.dags(dag) or pool.dags(dag)[0].state == "starting":
        time.sleep(0.1)
    pool.switch_queue(paused=True)

    with subprocess.Popen([ROOST, "web", "--json", "--port", "0"], stdout=subprocess.PIPE) as web:
        try:
            assert web.stdout
            site = json.loads(web.stdout.readline())
            queued = sum(own.total for own in pool.batches().owners.values())
            print(f"{f'{queued:,} jobs queued':<44}{'first':>11}{'median':>11}")
            for title, path in {
                "queue of 1,002 batches": "/",
                f"idle jobs of a batch of {long.jobs:,}": f"/batch/{long}?state=idle",
                "its one held job, which is its last": f"/batch/{long}?state=held",
                f"finished batch of {finished:,}": f"/batch/{done}",
                "one job": f"/job/{long}.5",
                f"DAG of {nodes + 2:,} nodes": f"/batch/{dag}",
                "a search among its nodes": f"/batch/{dag}?find=sort_77",
                "history": "/history",
                "a search of history that finds nothing": "/history?state=failed",
                "machines": "/machines",
                "users": "/users",
                "metrics": "/metrics",
            }.items():
                time_page(site, title, path)
            print(f"The dashboard's memory: {psutil.Process(web.pid).memory_info().rss >> 20} MiB")
        finally:
            web.terminate()


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    for name, usual in (("jobs", 100_000), ("finished", 20_000), ("nodes", 100_000)):
        parser.add_argument(f"--{name}", type=int, default=usual)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["ROOST_HOME"] = f"{folder}/home"
        try:
            with Pool(start=True) as pool:
                measure(pool, options.jobs, options.finished, options.nodes)
        finally:
            subprocess.run([ROOST, "down", "--fast"], stdout=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    main()
