"""Roost as people install it, used from outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments)], check=True, capture_output=True)


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_roost_runs_a_script_in_the_callers_virtualenv(pool, tmp_path, source):
    package = f"git+file://{CHECKOUT}"
    if source == "wheel":
        pip("wheel", "--no-deps", "--wheel-dir", tmp_path, CHECKOUT)
        (package,) = tmp_path.glob("roost-*.whl")
    own, callers = tmp_path / "own", tmp_path / "callers"
    for folder in (own, callers):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip("--python", own / "bin/python", "install", "--constraint", CHECKOUT / "requirements.txt", package)
    pool.write("script.py", "import sys; print(sys.prefix)")
    environment = pool.environment | {"PATH": f"{callers}/bin:/usr/bin:/bin"}
    command = [own / "bin/roost", "run", "--", "python", "script.py"]
    done = subprocess.run(command, cwd=pool.work, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"{callers}\n"), done.stderr


def test_the_readmes_first_command_starts_a_pool_and_leaves_its_results(pool):
    (line,) = [
        line for line in (CHECKOUT / "README.md").read_text().splitlines() if "./run roost submit" in line
    ]
    *arguments, example = line.partition("#")[0].split()[2:]
    assert "roost down" in pool.roost(*arguments, CHECKOUT / example).stderr
    assert len((pool.work / "compression.txt").read_text().splitlines()) == 8
