"""A real pool with a very long queue: each command's time, memory, and the rate behind a backlog.

    ./run python benchmarks/large_queue.py [--jobs 100000] [--backlog 1000000]

Beside each time are the schedd's CPU time, and the longest that another client waited for it meanwhile.
"""

import argparse
import os
import subprocess
from pathlib import Path
from statistics import median

from stopwatch import Stopwatch
from temporary import ROOST, daemon, roost, temporary_pool, timed, until

TRANSFORM = """JOB_TRANSFORM_NAMES = tag
JOB_TRANSFORM_tag @=end
  EVALSET Tag strcat(Owner, "-", Arguments)
@end
"""


def sweep(pool, jobs, **commands):
    """Each job has its own arguments, and none can run."""
    commands |= {"executable": "/bin/true", "arguments": "--input $(Item)", "requirements": "false"}
    items = [f"data/{number}.csv" for number in range(jobs)]
    return lambda: pool.submit(commands, items=items)


def shim(name, *arguments):
    subprocess.run([Path("shims", name), *arguments], check=True, stdout=subprocess.DEVNULL)


def commands(jobs):
    with temporary_pool() as pool:
        roost("shims", "shims")
        with Stopwatch(pool) as measure:
            measure("roost q, empty", roost, "q")
            before = measure.schedd.memory_info().rss
            measure(f"submit {jobs:,}", sweep(pool, jobs))
            grown = measure.schedd.memory_info().rss - before
            measure("roost q", roost, "q")
            measure("condor_q", shim, "condor_q")
            measure("condor_q -af", shim, "condor_q", "-af", "ClusterId", "ProcId", "JobStatus", "Arguments")
            measure("constraint on state", roost, "q", "--constraint", "JobStatus == 2")
            measure("constraint on each job's own", roost, "q", "--constraint", "ProcId % 1000 == 7")
            measure("hold", roost, "hold", "--all")
            measure("release", roost, "release", "--all")
        measure.schedd.kill()
        print(f"{'kill -9 of the schedd, to an answer':<34}{timed(pool.progress, 1):6.2f} s")
        with Stopwatch(pool) as measure:
            measure("remove", roost, "rm", "--all")
            measure("rerun", roost, "rerun", 1)
            measure("submit with a job log", sweep(pool, jobs, log="sweep.log"))
            with (pool.home.root / "roost.conf").open("a") as config:
                config.write(TRANSFORM)
            subprocess.run([ROOST, "reconfig"], check=True, capture_output=True)
            measure("submit with a per-job transform", sweep(pool, jobs))
    print(f"schedd memory for each idle job: {grown / jobs / 1024:.2f} KiB")


def indivisible(jobs):
    """Changes that must be one commit, however many jobs they cover."""
    with temporary_pool() as pool, Stopwatch(pool) as measure:
        measure("submit on hold", sweep(pool, jobs, hold="true"))
        measure("submit, each with its own priority", sweep(pool, jobs, priority="$(Process)"))
        measure("change their accounting group", roost, "edit", 1, "AcctGroup", '"physics"')
        Path("node.sub").write_text(f"executable = /bin/true\nrequirements = false\nqueue {jobs}\n")
        Path("one.dag").write_text("JOB node node.sub\n")
        roost("dag", "submit", "one.dag")
        until(lambda: pool.jobs(f"4.{jobs - 1}"), pause=0.2)
        for verb in ("hold", "release", "rm"):
            measure(f"{verb} a DAG that has them all", roost, verb, 3)


def behind_a_backlog(backlog, jobs=5000, rounds=3):
    def rate(pool):
        def run():
            assert pool.wait(pool.submit({"executable": "/bin/true", "priority": 1}, count=jobs).cluster).ok

        return jobs / median(timed(run) for _ in range(rounds))

    with temporary_pool() as pool:
        plain, before = rate(pool), daemon(pool, "schedd").memory_info().rss
        for _ in range(10):
            sweep(pool, backlog // 10)()
        grown = daemon(pool, "schedd").memory_info().rss - before
        behind = rate(pool)
    print(
        f"{plain:,.0f} jobs/s plain; {behind:,.0f} behind {backlog:,} idle jobs; ratio {behind / plain:.2f}"
    )
    print(f"schedd memory for each of those: {grown / backlog / 1024:.2f} KiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--backlog", type=int, default=1_000_000)
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores")
    if options.jobs:
        commands(options.jobs)
        indivisible(options.jobs)
    if options.backlog:
        behind_a_backlog(options.backlog)


if __name__ == "__main__":
    main()
