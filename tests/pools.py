"""A real pool in a temporary home, driven as a user would drive it."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import psutil

from roost.client import Pool

ROOST = str(Path(sys.executable).with_name("roost"))

# Records each start, and runs until SIGUSR1 ends it well.
_WAITER = """#!/bin/sh
trap 'exit 0' USR1
echo $$ >> "pids.$1"
sleep 1000 &
wait
"""

# So that no test talks to a container engine that it did not start.
_NO_ENGINES = {"_CONDOR_DOCKER": "", "_CONDOR_PODMAN": ""}


def until(condition, timeout=30):
    """The first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def is_stopped(pid):
    return psutil.Process(pid).status() == psutil.STATUS_STOPPED


def logged_events(path):
    """(number, "cluster.proc") for each event of a job log."""
    heads = [block.split()[:2] for block in Path(path).read_text().split("...\n") if block]
    return [
        (int(number), ".".join(str(int(n)) for n in job.strip("()").split(".")[:2])) for number, job in heads
    ]


class RealPool:
    # What each command is run under.
    prefix = ()

    def __init__(self, folder):
        self.home, self.work = folder / "home", folder / "work"
        self.work.mkdir(parents=True)
        self.environment = os.environ | _NO_ENGINES | {"ROOST_HOME": str(self.home)}
        self.script("waiter", _WAITER)

    def up(self, *, workers=1, cpus=2, memory=8192, config=""):
        self.configure(config)
        self.roost("up", "--detach", "--workers", workers, "--cpus", cpus, "--memory", memory)
        return self

    def configure(self, text):
        self.home.mkdir(exist_ok=True)
        (self.home / "roost.conf").write_text(text)

    def run(self, *arguments, input=None):
        feed = {"stdin": subprocess.DEVNULL} if input is None else {"input": input}
        command = [*self.prefix, ROOST, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.work, env=self.environment, capture_output=True, text=True, timeout=150, **feed
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def roost(self, *arguments, code=0, input=None):
        done = self.run(*arguments, input=input)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def spawn(self, *arguments):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [*self.prefix, ROOST, *map(str, arguments)],
            cwd=self.work,
            env=self.environment,
            text=True,
            **pipes,
        )

    def json(self, verb, *arguments, **options):
        return json.loads(self.roost(verb, "--json", *arguments, **options).stdout)

    @cached_property
    def sdk(self):
        return Pool(self.home)

    def write(self, name, text):
        (path := self.work / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, newline="")
        return path

    def script(self, name, text):
        (path := self.write(name, text if text.startswith("#!") else f"#!/bin/sh\n{text}\n")).chmod(0o755)
        return path

    def submit(self, executable, count=1, items=None, **commands):
        """The cluster. A name that starts with my_ is a custom attribute."""
        commands = {name.replace("my_", "+"): value for name, value in commands.items()}
        commands |= {"executable": self.work / executable, "initialdir": self.work}
        return self.sdk.submit(commands, count=count, items=items).cluster

    def waiters(self, count=1, items=None, arguments="$(Cluster).$(Process)", **commands):
        return self.submit("waiter", count, items, arguments=arguments, **commands)

    def running_waiter(self, **commands):
        job = f"{self.waiters(**commands)}.0"
        self.pid(job)
        return job

    def pids(self, job):
        """One for each time that a waiter has started."""
        path = self.work / f"pids.{job}"
        return [int(word) for word in path.read_text().split()] if path.exists() else []

    def pid(self, job):
        return until(lambda: self.pids(job))[-1]

    def finish(self, job):
        os.kill(self.pid(job), signal.SIGUSR1)

    def ad(self, job):
        (ad,) = self.sdk.jobs(job) or self.sdk.history(job)
        return ad

    def until_status(self, job, status):
        return until(lambda: (ad := self.ad(job))["JobStatus"] == status and ad)

    def why(self, job):
        return " ".join(sentence for story in self.sdk.why(job) for sentence in story.sentences)

    def daemon(self, role, name=None):
        found = [p["pid"] for p in self.json("ps") if p["role"] == role and name in (None, p["name"])]
        return found[0] if found else None

    def kill(self, role, name=None):
        """Kills a daemon, and waits for the master to start another."""
        os.kill(pid := until(lambda: self.daemon(role, name)), signal.SIGKILL)
        until(lambda: self.daemon(role, name) not in (None, pid))

    def processes(self):
        """Everything that this pool has started, jobs included."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                variables = process.environ()
                inside = variables.get("_CONDOR_JOB_IWD", "").startswith(str(self.work.parent))
                if (variables.get("ROOST_HOME") == str(self.home) or inside) and is_alive(process.pid):
                    found.append(process)
        return found

    def close(self):
        if "sdk" in self.__dict__:
            self.sdk.close()
        try:
            self.roost("down", "--fast")
            until(lambda: not self.processes(), 10)
        finally:
            for process in self.processes():
                process.kill()
        for log in self.home.glob("**/logs/*.log"):
            assert "Traceback" not in log.read_text(), log.read_text()[-4000:]
