"""Looks up finished jobs by id and by owner in a very long history.

    ./run python benchmarks/history.py [--jobs 5000000]

The history is written by the schedd's own code, from one real finished job copied under other ids and owners.
A real pool then answers from it. The file is in the page cache.
"""

import argparse
import random
from statistics import median

from msgspec.structs import replace
from temporary import roost, temporary_pool, timed

from roost.classad import AdTable
from roost.schedd.core.state import Queue
from roost.schedd.history import History

CLUSTER_JOBS, OWNERS = 1000, 200


def fill(path, clusters):
    history = History(path)
    job, cluster, queue = history.job(1, 0), history.cluster(1), Queue(archived=1)
    common = {name: value for name, value in cluster.table.common.items() if name != "Arguments"}
    table = AdTable(CLUSTER_JOBS, common, {"Arguments": [f"--input {n}" for n in range(CLUSTER_JOBS)]})
    for number in range(2, clusters + 2):
        owner = "early" if number == 2 else f"user{number % OWNERS}"
        queue.departed_clusters[number] = replace(
            cluster, id=number, owner=owner, key=str(number), table=table
        )
        queue.departed_jobs += [replace(job, cluster=number, proc=proc) for proc in range(CLUSTER_JOBS)]
        history.absorb(queue)
    history.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=5_000_000)
    clusters = parser.parse_args().jobs // CLUSTER_JOBS
    with temporary_pool() as pool:
        assert pool.wait(pool.submit({"executable": "/bin/true"}).cluster).ok
        roost("down")
        fill(path := pool.home.data("schedd", "main") / "history.sqlite", clusters)
        print(f"{clusters * CLUSTER_JOBS:,} jobs, {path.stat().st_size / clusters / CLUSTER_JOBS:.0f} B each")
        print(f"roost up: {timed(roost, 'up', '--detach'):.2f} s")

        def look(count, ids=None, constraint=None):
            assert len(pool.history(ids, constraint=constraint, limit=50)) == count

        def cluster():
            return random.randrange(2, clusters + 2)

        for name, work in {
            "one job by id": lambda: look(1, f"{cluster()}.{random.randrange(CLUSTER_JOBS)}"),
            "a cluster's last 50": lambda: look(50, cluster()),
            "an owner's last 50": lambda: look(50, constraint=f'Owner == "user{cluster() % OWNERS}"'),
            "the same, for an owner of long ago": lambda: look(50, constraint='Owner == "early"'),
            "an owner with none": lambda: look(0, constraint='Owner == "nobody"'),
        }.items():
            times = [timed(work) * 1000 for _ in range(21)]
            print(f"{name}: median {median(times):.1f} ms, worst {max(times):.0f} ms")


if __name__ == "__main__":
    main()
