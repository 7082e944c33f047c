"""Jobs a second beside xargs, and the time from an SDK submit to the job's process.

python benchmarks/throughput.py [--jobs N] [--slots N] [--rounds N]
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from roost.client import Haste, Pool
from roost.client.master import Master
from roost.formats.home import Home
from roost.wire.host import Launch


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def run_on_pool(pool, jobs):
    assert pool.wait(pool.submit({"executable": "/bin/true"}, count=jobs).cluster).succeeded == jobs


def run_with_xargs(slots, jobs):
    subprocess.run(["xargs", f"-P{slots}", "-n1", "/bin/true"], input=b"x\n" * jobs, check=True)


def start_latency(pool, folder):
    """Until the job itself reads the clock, so its own start-up is included."""
    stamp = folder / "stamp"
    began = time.time()
    cluster = pool.submit({"executable": "/bin/date", "arguments": "+%s.%N", "output": stamp}).cluster
    assert pool.wait(cluster).ok
    time.sleep(0.1)  # so that each finds the pool idle
    return float(stamp.read_text()) - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("jobs", 5000), ("slots", 8), ("rounds", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        master = Master(Home(folder / "home"), print)
        master.bring_up(Launch(cpus=options.slots))
        try:
            with Pool(folder / "home") as pool:
                latency = median(start_latency(pool, folder) for _ in range(30))
                rounds = [
                    (
                        timed(lambda: run_on_pool(pool, options.jobs)),
                        timed(lambda: run_with_xargs(options.slots, options.jobs)),
                    )
                    for _ in range(options.rounds)
                ]
        finally:
            master.stop(Haste.FAST)
    roost, xargs = (options.jobs / median(times) for times in zip(*rounds, strict=True))
    print(f"{os.cpu_count()} cores, {options.slots} slots, {options.jobs:,} jobs, median of {options.rounds}")
    print(f"Roost {roost:,.0f} jobs/s; xargs {xargs:,.0f} jobs/s; ratio {roost / xargs:.2f}")
    print(f"SDK submit to process start: {latency * 1000:.1f} ms")


if __name__ == "__main__":
    main()
