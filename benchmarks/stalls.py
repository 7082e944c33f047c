"""Runs another benchmark, and gives the longest that each daemon kept its event loop waiting.

    ./run python benchmarks/stalls.py fleet.py [ARGUMENT]...

The times are of the CPU, so they leave out waits for a core or the disk, and are up to 4 ms too high.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile

SHOWN_OVER_SECONDS = 0.08


def main():
    here = Path(__file__).resolve().parent
    with NamedTemporaryFile("r") as notes:
        environment = os.environ | {"PYTHONPATH": str(here / "probe"), "ROOST_STALLS": notes.name}
        code = subprocess.call([sys.executable, here / sys.argv[1], *sys.argv[2:]], env=environment)
        rows = [line.rstrip("\n").split("\t") for line in notes]
    shown = set()
    for role, seconds, collecting, place in sorted(rows, key=lambda row: (row[0], -float(row[1]))):
        if role not in shown or ((role, place) not in shown and float(seconds) > SHOWN_OVER_SECONDS):
            whole, part = (round(float(figure) * 1000) for figure in (seconds, collecting))
            print(f"{role} stalled {whole} ms ({part} collecting garbage): {place}")
        shown |= {role, (role, place)}
    print("No other daemon stalled for 30 ms.")
    sys.exit(code)


if __name__ == "__main__":
    main()
