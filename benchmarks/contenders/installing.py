"""The peers, at fixed versions, in the cache folder that the tests use for programs."""

import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))

from tests.docker_engine import cached, debian_root

VERSIONS = {"hyperqueue": "0.27.0", "dask": "2026.11.0", "htcondor": "23.9.6"}
_PACKAGES = {"hyperqueue": ["hyperqueue"], "dask": ["dask", "distributed"]}


def python_packages(peer):
    """The folder to put on the path."""
    wanted = [f"{package}=={VERSIONS[peer]}" for package in _PACKAGES[peer]]

    def install(folder):
        print(f"Installing {' '.join(wanted)} ...", file=sys.stderr)
        subprocess.check_call(
            [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, *wanted]
        )

    return cached(f"{peer}-{VERSIONS[peer]}-{sys.implementation.cache_tag}", install)


def htcondor_root():
    """Debian 13 keeps to one release of HTCondor, and takes only fixes for it."""
    # debootstrap cannot follow the virtual package by which the first needs the second.
    root = debian_root(["condor", "python3-cffi-backend"], "trixie")
    query = ["dpkg-query", f"--admindir={root}/var/lib/dpkg", "--show", "--showformat=${Version}", "condor"]
    if not (version := subprocess.check_output(query, text=True)).startswith(VERSIONS["htcondor"]):
        raise SystemExit(f"{root} has HTCondor {version}, not {VERSIONS['htcondor']}")
    return root
