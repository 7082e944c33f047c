"""What Roost and HTCondor are asked in the very same words. `self.run(*words)` gives a command's output."""

import subprocess
from contextlib import suppress
from statistics import median

import psutil

from contenders.work import TRUE, fresh, timed, until

_TIMES = 9


def write(suffix, *lines):
    (path := fresh(suffix)).write_text("".join(f"{line}\n" for line in lines))
    return path


def write_dag(parents, node, last_node):
    lines = [f"JOB n{n} {last_node if n == len(parents) - 1 else node}" for n in range(len(parents))]
    lines += [f"PARENT {' '.join(f'n{p}' for p in own)} CHILD n{n}" for n, own in enumerate(parents) if own]
    return write(".dag", *lines)


def typical(work, *arguments):
    return median(timed(work, *arguments) for _ in range(_TIMES))


class CondorCommands:
    # In the command line of the schedd's process.
    schedd: str

    def queued(self):
        with suppress(subprocess.CalledProcessError):
            return int(self.run("condor_q", "-totals").partition("Total for query:")[2].split()[0])
        return None

    def commands(self):
        yield "q.process", typical(self.run, "condor_q")
        one = write(".sub", f"executable = {TRUE}", "requirements = false", "queue")
        yield "submit.process", typical(self.run, "condor_submit", one)
        self.run("condor_rm", "-all")

    def queue(self, arguments):
        until(lambda: self.queued() == 0, 0.2)
        start_up = typical(self.run, "condor_q", "-totals")

        def net(*words, times=1):
            return max(1e-3, median(timed(self.run, *words) for _ in range(times)) - start_up)

        yield "submit", self.submit_unrunnable(arguments)
        assert self.queued() == len(arguments)
        yield "q", net("condor_q", times=3)
        yield "af", net("condor_q", "-af", "ClusterId", "ProcId", "JobStatus", times=3)
        yield "constraint", net("condor_q", "-constraint", "ProcId % 1000 == 7", times=3)
        yield "hold", net("condor_hold", "-all")
        yield "release", net("condor_release", "-all")
        (old := self._find_schedd()).kill()
        until(lambda: self._find_schedd() not in (None, old))
        yield "restart", timed(until, lambda: self.queued() == len(arguments), 0.1) - start_up
        removing = net("condor_rm", "-all")
        yield "remove", removing + max(0.0, timed(until, lambda: self.queued() == 0, 0.2) - start_up)

    def _find_schedd(self):
        """The oldest, since HTCondor's forks to answer queries."""
        found = psutil.process_iter(["cmdline"])
        return next((one for one in found if self.schedd in " ".join(one.info["cmdline"] or ())), None)
