"""How soon fair share, parallel jobs and reservations act, on a real pool.

    ./run python benchmarks/scheduling.py [--rounds 5]

Each job writes down the time as it starts and as it ends, so process start-up is included.
"""

import argparse
import os
import random
import time
from pathlib import Path
from statistics import median

from temporary import temporary_pool, until

# Its arguments are a name and seconds. A negative time means until the file NAME.gate is written to.
JOB = """#!/bin/bash
echo $EPOCHREALTIME > "$1.start"
if [[ $2 == -* ]]; then read -r < "$1.gate"; else sleep "$2"; fi
echo $EPOCHREALTIME > "$1.end"
"""


def submit(pool, name, seconds, count=1, items=None, **commands):
    if not (script := Path("job.sh")).exists():
        script.write_text(JOB)
        script.chmod(0o755)
    commands |= {"executable": "job.sh", "arguments": f"{name} {seconds}", "environment": "LC_ALL=C"}
    return pool.submit(commands | {"should_transfer_files": "no"}, count=count, items=items).cluster


def stamp(name):
    path = Path(name)
    return float(until(lambda: path.exists() and path.read_text()))


def fair_share(cores=8):
    """Seconds from the second user's submit until they have half the cores, give or take one."""
    with temporary_pool("PREEMPT_BY = fairshare", cpus=cores) as pool:
        long = submit(pool, "long$(Process)", 4, cores, accounting_group_user="first")
        for proc in range(cores):
            stamp(f"long{proc}.start")
        began = time.time()
        submit(pool, "short$(Process)", 1, cores + 4, accounting_group_user="second")
        starts = sorted(stamp(f"short{proc}.start") for proc in range(cores + 4))
        assert abs(sum(start < starts[0] + 1 for start in starts) - cores // 2) <= 1
        assert pool.wait(long).ok and all(ad["NumJobStarts"] == 1 for ad in pool.history(long))
        return starts[cores // 2 - 2] - began


def parallel():
    """Seconds from the third job's submit to its start, and from the first's end to the second's start."""

    def on(machine, name, seconds):
        where = f'Machine == "{machine}"'
        return submit(
            pool, f"{name}$(Node)", seconds, universe="parallel", machine_count=4, requirements=where
        )

    def all_started(name):
        return max(stamp(f"{name}{node}.start") for node in range(4))

    with temporary_pool(cpus=4, workers=2) as pool:
        for node in range(4):
            os.mkfifo(f"first{node}.gate")
        first = on("node1", "first", -1)
        all_started("first")
        second = on("node1", "second", 1)
        time.sleep(0.2)
        began = time.time()
        on("node2", "third", 1)
        third = all_started("third") - began
        assert f"job {first}.0" in " ".join(pool.why(second)[0].sentences)
        Path("first0.gate").write_text("\n")
        return third, all_started("second") - stamp("first0.end")


def wide(narrow, wide, config="", cores=8, units=8):
    """Seconds until a wide job starts under a stream of 1 to 4 s jobs, and how busy the machine is."""
    with temporary_pool(config, cpus=cores) as pool:
        lengths = [f"{random.uniform(1, 4):.2f}" for _ in range(1000)]
        submit(pool, "stream$(Process)", "$(Item)", items=lengths, **narrow)
        stamp(f"stream{units + 2}.start")
        began = time.time()
        submit(pool, "wide", 0, **wide)
        started = stamp("wide.start")
        busy = 0.0
        for path in Path().glob("stream*.start"):
            end = path.with_suffix(".end")
            busy += max(0.0, min(started, stamp(end) if end.exists() else started) - max(began, stamp(path)))
        return started - began, busy / units / (started - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=5)
    rounds = range(parser.parse_args().rounds)

    def medians(measure, *arguments, **options):
        return map(median, zip(*(measure(*arguments, **options) for _ in rounds), strict=True))

    print(f"{os.cpu_count()} cores, median of {len(rounds)}")
    print(f"Second user has half the cores after {median(fair_share() for _ in rounds) * 1000:.0f} ms")
    third, second = medians(parallel)
    print(f"Parallel job behind a blocked one starts {third * 1000:.0f} ms after its submit")
    print(f"The blocked one starts {second * 1000:.0f} ms after the job in its way ends")
    wait, busy = medians(wide, {}, {"request_cpus": 8, "request_memory": 8192})
    print(
        f"Whole-machine job under 1-4 s jobs starts after {wait:.1f} s, with cores {busy:.0%} busy meanwhile"
    )
    wait, _ = medians(wide, {"request_gpus": 1}, {"request_gpus": 8}, "MACHINE_RESOURCE_GPUs = 8", cores=16)
    print(f"8-GPU job under 1-4 s one-GPU jobs starts after {wait:.1f} s")


if __name__ == "__main__":
    main()
