"""Each condor_* command as a whole process, on a small queue and a large one.

python benchmarks/shims.py [--jobs N] [--finished N] [--rounds N]
"""

import argparse
import compileall
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from temporary import roost, temporary_pool

import roost as package

SMALL = 10
# Run in this order. {c} is a cluster of jobs that no machine will take, and {d} one that has ended.
COMMANDS = (
    "condor_version",
    "condor_config_val UID_DOMAIN",
    "condor_submit -terse one.sub",
    "condor_submit_dag -force -no_submit one.dag",
    "condor_q",
    "condor_q -nobatch",
    "condor_q -totals",
    "condor_q -af ClusterId ProcId JobStatus",
    "condor_q -af:j Arguments RequestMemory*2 NoSuch",
    "condor_q -json -attributes ClusterId,ProcId,JobStatus",
    "condor_q -constraint ProcId==7 -long",
    "condor_q -better-analyze {c}.3",
    "condor_q -long",
    "condor_history",
    "condor_history {d}.3 -af ExitCode",
    "condor_wait done{d}.log",
    "condor_status",
    "condor_who",
    "condor_userprio",
    "condor_prio +1 {c}",
    "condor_qedit {c} Note 1",
    "condor_hold {c}.3",
    "condor_release {c}.3",
    "condor_hold {c}",
    "condor_release {c}",
    "condor_reschedule",
    "condor_reconfig",
)


def timed(command):
    """Milliseconds of wall-clock time, and of the command's own processor time."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(f"{' '.join(command)}: {done.stderr}")
    return wall * 1000, (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000


def measure(pool, queued, finished, rounds):
    done = pool.submit({"executable": "/bin/true", "log": "done$(Cluster).log"}, count=finished).cluster
    assert pool.wait(done).ok
    Path("many.sub").write_text(
        f"executable = /bin/echo\narguments = $(Process)\nrequirements = false\nqueue {queued}"
    )
    figures = {"condor_submit many.sub": [timed(["condor_submit", "many.sub"])]}
    cluster = done + 1
    for _ in range(rounds):
        figures.setdefault("python: import nats, msgspec", []).append(
            timed([sys.executable, "-c", "import nats, msgspec"])
        )
        for command in COMMANDS:
            figures.setdefault(command, []).append(timed(command.format(c=cluster, d=done).split()))
    figures["condor_rm -all"] = [timed(["condor_rm", "-all"])]
    return {name: [median(column) for column in zip(*runs, strict=True)] for name, runs in figures.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("jobs", 100_000), ("finished", 10_000), ("rounds", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    # An installed package has its bytecode; a checkout may not.
    for folder in package.__path__:
        compileall.compile_dir(folder, quiet=1)
    with temporary_pool(cpus=4) as pool:
        roost("shims", "bin")
        os.environ["PATH"] = f"{Path('bin').absolute()}:{os.environ['PATH']}"
        Path("one.sub").write_text("executable = /bin/true\nlog = one.log\nqueue")
        Path("one.dag").write_text("JOB A one.sub")
        small = measure(pool, SMALL, SMALL, options.rounds * 3)
        large = measure(pool, options.jobs, options.finished, options.rounds)
    print(f"{os.cpu_count()} cores; median milliseconds, and in brackets the command's own processor time")
    print(f"{'':54} {f'{SMALL} jobs':>15} {f'{options.jobs:,} queued, {options.finished:,} finished':>33}")
    for name in small:
        print(
            f"{name:54}", "{:8.0f} ({:4.0f})".format(*small[name]), "{:25.0f} ({:5.0f})".format(*large[name])
        )


if __name__ == "__main__":
    main()
