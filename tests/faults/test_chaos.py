import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_random_kills_and_freezes_lose_no_job_and_complete_none_twice(tmp_path):
    script = Path(__file__).parents[2] / "benchmarks" / "chaos.py"
    command = [sys.executable, script, "--jobs", "9000", "--faults", "40", "--keep", tmp_path / "run"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "completed once" in done.stdout, done.stdout + done.stderr
