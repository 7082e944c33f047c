"""A pool that lasts for one measurement."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from roost.client import Pool
from roost.client.master import Master

ROOST = str(Path(sys.executable).with_name("roost"))


@contextmanager
def temporary_pool(config="", cpus=8, workers=1, memory=16384):
    """The SDK's pool. The current directory is a scratch folder meanwhile, and `roost` finds the pool."""
    before = Path.cwd()
    with tempfile.TemporaryDirectory() as scratch:
        (home := Path(scratch, "home")).mkdir(mode=0o700)
        (home / "roost.conf").write_text(config)
        os.environ["ROOST_HOME"] = str(home)
        os.chdir(scratch)
        try:
            roost("up", "--detach", "--cpus", cpus, "--workers", workers, "--memory", memory)
            with Pool(home) as pool:
                yield pool
        finally:
            roost("down", "--fast")
            os.chdir(before)


def roost(*arguments):
    subprocess.run([ROOST, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def daemon(pool, role):
    return psutil.Process(next(one.pid for one in Master(pool.home).processes() if one.role == role))


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def timed(work, *arguments, **options):
    began = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - began


def until(condition, seconds=120, pause=0.002):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise SystemExit("the pool did not get there in time")
        time.sleep(pause)
    return value
