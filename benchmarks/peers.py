"""Roost and its peers in turn on the same work, as a Markdown table against the targets.

    ./run python benchmarks/peers.py [--rows ROW...] [--peers PEER...] [--rounds 3] [--scale 1]

It needs root and Debian's apt. The first run installs the peers into a cache folder. Each round of each
contender has network, mount and process namespaces of its own, so it reaches nothing and leaves nothing.
HTCONDOR_ROOT may name another Debian root that has HTCondor; it is only read.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from contenders import installing, table

ROWS = ("rate8", "rate2", "files", "start", "chain", "fan", "queue", "commands", "up", "idle")
_NAMESPACES = ("unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child")
# The shell stays, to reap orphans.
_INSIDE = 'ip link set lo up && hostname localhost && "$@"; exit $?'
_ROUND_SECONDS = 900
_METHOD = """\
Every job is /bin/true. Rates are of 3,000 jobs, from the submit call to the last job's end, and chains
have 100 edges. HTCondor is tuned (static slots, 1 s timers, no fsync) and runs one round, with 300 jobs
timed from its first job's start, 8 edges, and `condor_submit` in place of an API. The rows on 100,000
queued jobs run the same `condor_*` commands on both, less the time of one on an empty queue; a restart
is timed from when the new schedd's process appears. HyperQueue and Dask keep nothing on disk, and write
output files but no log."""


def environment_of(peer):
    paths = [Path(__file__).absolute().parent]
    paths += [installing.python_packages(peer)] if peer in ("hyperqueue", "dask") else []
    own = {}
    if peer == "htcondor" and "HTCONDOR_ROOT" not in os.environ:
        own = {"HTCONDOR_ROOT": str(installing.htcondor_root())}
    if peer == "roost":
        from roost.master.program import find_nats_server

        own = {"ROOST_NATS_SERVER": str(find_nats_server(lambda line: print(line, file=sys.stderr)))}
    return os.environ | own | {"PYTHONPATH": os.pathsep.join(map(str, paths))}


def one_round(peer, environment, options, samples):
    """Whether it got to its end."""
    command = [*_NAMESPACES, "sh", "-c", _INSIDE, "sh", "timeout", str(_ROUND_SECONDS)]
    command += [sys.executable, "-m", "contenders", peer, str(options.scale), *options.rows]
    with tempfile.TemporaryDirectory() as folder:
        variables = environment | {"TMPDIR": folder}
        done = subprocess.run(command, cwd=folder, env=variables, stdout=subprocess.PIPE)
    for line in done.stdout.splitlines():
        row, value = json.loads(line)
        samples[peer, row].append(value)
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, metavar="ROW", help=" ".join(ROWS))
    parser.add_argument("--peers", nargs="+", choices=table.NAMES, default=list(table.NAMES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0, help="of every count, for a quick look")
    options = parser.parse_args()
    if os.geteuid():
        parser.error("namespaces and HTCondor's chroot need root")
    environments = {peer: environment_of(peer) for peer in options.peers}
    samples, failed, began = defaultdict(list), [], time.monotonic()
    for number in range(options.rounds):
        for peer, environment in environments.items():
            if peer != "htcondor" or number == options.rounds // 2:
                print(f"{time.monotonic() - began:4.0f} s  round {number + 1}: {peer}", file=sys.stderr)
                failed += [] if one_round(peer, environment, options, samples) else [peer]
    versions = [
        f"{table.NAMES[peer]} {v}" for peer, v in installing.VERSIONS.items() if peer in options.peers
    ]
    facts = [f"{len(os.sched_getaffinity(0))} cores", f"Python {platform.python_version()}", *versions]
    scaled = f" **All counts are scaled by {options.scale:g}.**" if options.scale != 1 else ""
    print(f"Medians of {options.rounds}, in {time.monotonic() - began:.0f} s; {', '.join(facts)}.{scaled}\n")
    print(table.table(samples), _METHOD, table.cpu_table(samples), sep="\n\n")
    if failed:
        raise SystemExit(f"These did not finish every round: {', '.join(dict.fromkeys(failed))}")


if __name__ == "__main__":
    main()
