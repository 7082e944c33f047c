"""Roost with its defaults: the journal synced, logins on, each role a process."""

import compileall
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from temporary import ROOST, roost, temporary_pool

import roost as package
from contenders import work
from contenders.condor_commands import CondorCommands, typical, write, write_dag
from contenders.work import STAMP, TRUE, timed


class Contender(CondorCommands, work.Contender):
    schedd = "roost.schedd"

    def __init__(self, scale):
        super().__init__(scale)
        # As an installed copy would be.
        for folder in package.__path__:
            compileall.compile_dir(folder, quiet=1)
        self.shims = Path("shims").absolute()
        roost("shims", self.shims)

    @contextmanager
    def pool(self, slots):
        with temporary_pool(cpus=slots) as self.sdk:
            yield

    def run(self, name, *arguments):
        return subprocess.run(
            [self.shims / name, *arguments], check=True, capture_output=True, text=True
        ).stdout

    def batch(self, jobs, folder):
        names = {"log": "jobs.log", "output": "$(Process).out", "error": "$(Process).err"} if folder else {}
        commands = {"executable": TRUE} | {command: f"{folder}/{name}" for command, name in names.items()}
        return timed(lambda: self._finish(self.sdk.submit(commands, count=jobs)))

    def stamp(self, path):
        self._finish(self.sdk.submit(executable=STAMP[0], arguments=STAMP[1], output=path))

    def dag(self, parents):
        node = write(".sub", f"executable = {TRUE}", "queue")
        return timed(lambda: self._finish(self.sdk.submit_dag(write_dag(parents, node, node))))

    def submit_unrunnable(self, arguments):
        commands = {"executable": TRUE, "arguments": "--input $(Item)", "requirements": "false"}
        return timed(lambda: self.sdk.submit(commands, items=arguments))

    def commands(self):
        yield "imports", typical(subprocess.check_call, [sys.executable, "-c", "import nats, msgspec"])
        yield "help", typical(subprocess.check_output, [ROOST, "--help"])
        yield (
            "roost-q.process",
            typical(lambda: subprocess.run([ROOST, "q"], check=True, capture_output=True)),
        )
        yield from super().commands()

    def _finish(self, job):
        assert self.sdk.wait(job.cluster).ok
