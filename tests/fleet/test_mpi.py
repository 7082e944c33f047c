import shutil
import subprocess
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "mpi"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("mpicc"), reason="needs Open MPI")
def test_the_open_mpi_example_runs_across_two_workers_without_ssh(fleet):
    alice = fleet.host("lab").account("alice")
    for name in ("mpirun.sh", "pi.sub"):
        shutil.copy(EXAMPLE / name, alice.work)
    subprocess.run(["mpicc", "-o", alice.work / "pi", EXAMPLE / "pi.c"], check=True)
    # Each node fills a worker.
    alice.roost("up", "--detach", "--workers", 2, "--cpus", 2)
    done = alice.run("submit", "--wait", "pi.sub")
    assert done.returncode == 0, done.stderr + (alice.work / "pi.0.err").read_text()
    ranks = {f"rank {rank} of 4 is on node {rank // 2}" for rank in range(4)}
    assert set((alice.work / "pi.0.out").read_text().splitlines()) == {*ranks, "pi is about 3.14159265"}
    alice.roost("down")
    assert not alice.host.processes() and not list(alice.work.glob(".mpi.*"))
