"""No scheduler at all: what starting the processes alone costs."""

import subprocess
from contextlib import contextmanager

from contenders import work
from contenders.work import TRUE, timed


class Contender(work.Contender):
    @contextmanager
    def pool(self, slots):
        self.command = ["xargs", f"-P{slots}", "-n1", TRUE]
        yield

    def batch(self, jobs, folder):
        return timed(lambda: subprocess.run(self.command, input=b"x\n" * jobs, check=True))
