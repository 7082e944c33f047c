"""HTCondor on one host, tuned for short jobs, in a scratch layer over the Debian root in HTCONDOR_ROOT."""

import os
import shutil
import subprocess
import time
from contextlib import chdir, contextmanager
from pathlib import Path

from contenders import work
from contenders.condor_commands import CondorCommands, write, write_dag
from contenders.work import STAMP, TRUE, fresh, read_stamp, timed, until

_USER = 4321
_CONFIG = """
use ROLE : Personal
CONDOR_HOST = 127.0.0.1
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
BASE_CGROUP =
ENABLE_KERNEL_TUNING = false
RUNBENCHMARKS = false
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
SEC_DEFAULT_AUTHENTICATION = REQUIRED
ALLOW_READ = *
ALLOW_WRITE = *
ALLOW_DAEMON = condor@* root@*
ALLOW_NEGOTIATOR = $(ALLOW_DAEMON)
MAX_JOBS_PER_SUBMISSION = 1000000
MAX_JOBS_PER_OWNER = 1000000
MASTER_BACKOFF_CONSTANT = 1
NUM_CPUS = {slots}
MEMORY = 16384
SLOT_TYPE_1 = cpus=1
SLOT_TYPE_1_PARTITIONABLE = false
NUM_SLOTS_TYPE_1 = {slots}
NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
SCHEDD_MIN_INTERVAL = 1
CLAIM_WORKLIFE = -1
CONDOR_FSYNC = false
DAGMAN_USER_LOG_SCAN_INTERVAL = 1
DAGMAN_MAX_SUBMITS_PER_INTERVAL = 1000
DAGMAN_AGGRESSIVE_SUBMIT = true
"""
_IN_PLACE = ("should_transfer_files = no", "transfer_executable = false")
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/work"}


class Contender(CondorCommands, work.Contender):
    jobs, chain, starts = 300, 8, 5
    schedd = "condor_schedd"

    @contextmanager
    def pool(self, slots):
        layers = fresh().absolute()
        self.root = root = layers / "root"
        for name in ("root", "upper", "spare", "work"):
            (layers / name).mkdir(parents=True)
        options = f"lowerdir={os.environ['HTCONDOR_ROOT']},upperdir={layers}/upper,workdir={layers}/spare"
        subprocess.check_call(["mount", "-t", "overlay", "-o", options, "overlay", root])
        (root / "work").mkdir(exist_ok=True)
        os.chown(layers / "work", _USER, _USER)
        for source, target in (("/proc", "proc"), ("/dev", "dev"), (layers / "work", "work")):
            subprocess.check_call(["mount", "--rbind", source, root / target])
        with (root / "etc/passwd").open("a") as accounts:
            accounts.write(f"bench:x:{_USER}:{_USER}::/work:/bin/sh\n")
        (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
        shutil.rmtree(settings := root / "etc/condor/config.d")
        settings.mkdir()
        (settings / "benchmark").write_text(_CONFIG.format(slots=slots))
        master = subprocess.Popen(["chroot", root, "condor_master", "-f"], env=_ENVIRONMENT)
        try:
            with chdir(layers / "work"):
                until(lambda: self.queued() == 0, 0.2, 60)
                until(lambda: len(self.run("condor_status", "-af", "Name").split()) == slots, 0.2, 60)
                yield
        finally:
            master.send_signal(3)
            master.wait()

    def run(self, *words):
        def enter():
            os.chroot(self.root)
            os.chdir("/work")
            os.setgid(_USER)
            os.setuid(_USER)

        options = {"preexec_fn": enter, "env": _ENVIRONMENT, "capture_output": True, "text": True}
        return subprocess.run(words, check=True, **options).stdout

    def batch(self, jobs, folder):
        """From the first job's start to the last one's, since so few would not hide the wait for a match."""
        first, last = fresh(".stamp"), fresh(".stamp")
        files = f"log = {folder}/jobs.log\noutput = {folder}/$(Process).out\nerror = {folder}/$(Process).err"
        middle = (
            f"executable = {TRUE}",
            "arguments = x",
            files if folder else "output = /dev/null",
            f"queue {jobs}",
        )
        self.run("condor_submit", write(".sub", *_stamping(first), *middle, *_stamping(last)))
        seconds = read_stamp(last) - read_stamp(first)
        until(lambda: self.queued() == 0, 0.2)
        return abs(seconds) * jobs / (jobs + 1)

    def stamp(self, path):
        self.run("condor_submit", write(".sub", *_stamping(path)))

    def dag(self, parents):
        """Until its last node starts."""
        node, last = write(".sub", f"executable = {TRUE}", *_IN_PLACE, "queue"), fresh(".stamp")
        path, began = write_dag(parents, node, write(".sub", *_stamping(last))), time.time()
        self.run("condor_submit_dag", path)
        seconds = read_stamp(last) - began
        until(lambda: self.queued() == 0, 0.2)
        return seconds

    def submit_unrunnable(self, arguments):
        commands = f"executable = {TRUE}", "arguments = --input $(Item)", "requirements = false"
        path = write(".sub", *commands, *_IN_PLACE, f"queue from {write('.txt', *arguments)}")
        return timed(self.run, "condor_submit", "-terse", path)


def _stamping(path: Path):
    return f"executable = {STAMP[0]}", f"arguments = {STAMP[1]}", f"output = {path}", *_IN_PLACE, "queue"
