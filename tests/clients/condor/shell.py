"""A shell with the condor_* commands on its PATH."""

import os
import subprocess

from roost.formats.settings.sources import account_name
from tests.pools import ROOST

USER = account_name()


class Shell:
    def __init__(self, shims, pool):
        self.shims, self.pool = shims, pool
        self.environment = pool.environment | {"PATH": f"{shims}:{os.environ['PATH']}"}

    @staticmethod
    def write_shims(folder):
        subprocess.run([ROOST, "shims", folder, "--python"], check=True, capture_output=True)
        return folder

    def run(self, command, code=0, input="", **variables):
        done = subprocess.run(
            command,
            shell=isinstance(command, str),
            cwd=self.pool.work,
            env=self.environment | variables,
            input=input,
            capture_output=True,
            text=True,
        )
        assert code in (None, done.returncode), f"{command}\n{done.stdout}{done.stderr}"
        assert "roost/condor/" not in done.stderr, done.stderr
        return done

    def __call__(self, command, input=""):
        """The output of a command that succeeds, with nothing on stderr."""
        done = self.run(command, input=input)
        assert not done.stderr, done.stderr
        return done.stdout

    def fails(self, command):
        return self.run(command, code=1).stderr

    def submit(self, text, flags=""):
        return int(self(f"condor_submit -terse {flags}", input=text).partition(".")[0])
