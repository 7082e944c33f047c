"""A real pool whose only worker, `far`, shares no files with the submit host.

As root, the worker has a mount namespace in which the submit folder is empty. Otherwise it only says that it
is in another file system domain.
"""

import os
import shlex
import socket
import subprocess
import sys

import msgspec

from roost.formats.config import load_config
from roost.formats.home import Home
from roost.formats.settings.machine import read_machine_settings
from roost.wire.frames import frame
from roost.wire.host import Assignment, Stop
from roost.wire.jobs import Haste
from roost.wire.logins import Credentials
from tests.pools import RealPool, until

CAN_MOUNT = os.geteuid() == 0 and not subprocess.run(["unshare", "--mount", "true"]).returncode
_SETTINGS = {"NUM_CPUS": 4, "MEMORY": 4096, "FILESYSTEM_DOMAIN": "far.example", "DOCKER": "", "PODMAN": ""}


class RemotePool(RealPool):
    def up(self, *, config="", execute_size=None, **settings):
        super().up(config=f"EXTRA_WORKERS = far\nSTART = false\n{config}")
        self.execute = self.work.parent / "execute"
        self.execute.mkdir()
        self.settings = _SETTINGS | {"EXECUTE": self.execute} | settings
        self._holder, self.inside = None, []
        if CAN_MOUNT:
            script = f"mount -t tmpfs -o ro none {shlex.quote(str(self.work))}"
            if execute_size:
                script += f"; mount -t tmpfs -o size={execute_size} none {shlex.quote(str(self.execute))}"
            command = ["unshare", "--mount", "sh", "-ec", f"{script}; echo; exec cat"]
            self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert self._holder.stdout.readline()
            self.inside = ["nsenter", f"--target={self._holder.pid}", "--mount"]
        self.start_worker()
        until(lambda: any(ad["Machine"] == "far" for ad in self.json("status")))
        return self

    def start_worker(self):
        overrides = {name: str(value) for name, value in self.settings.items()}
        settings = read_machine_settings(load_config(None, overrides=overrides, environ={}))
        login = (Home(self.home).data("startd", "far") / "credentials.json").read_bytes()
        self._lifeline, theirs = socket.socketpair()
        with theirs, open(self.home / "logs" / "far.log", "ab") as log:
            command = [*self.inside, sys.executable, "-m", "roost.startd"]
            self.worker = subprocess.Popen(command, stdin=theirs, stderr=log, env=self.environment)
        raw = msgspec.Raw(msgspec.msgpack.encode(settings))
        credentials = msgspec.json.decode(login, type=Credentials)
        self._lifeline.sendall(frame(Assignment(credentials, str(self.home), raw)))

    def restart_worker(self):
        self.worker.kill()
        self.worker.wait()
        self._lifeline.close()
        self.start_worker()

    def shell(self, script, count=1, **commands):
        """The id of the first job, which runs this with sh."""
        commands = {name.replace("my_", "+"): value for name, value in commands.items()}
        usual = {"shell": script, "initialdir": self.work, "environment": "PATH=/usr/bin:/bin"}
        usual |= {"output": "out", "error": "err"}
        return f"{self.sdk.submit(usual | commands, count=count).cluster}.0"

    def settled(self, job, seconds=30):
        self.sdk.wait(job, timeout=seconds)
        return self.ad(job)

    def printed(self, script, **commands):
        ad = self.settled(self.shell(script, **commands))
        assert ad.get("ExitCode") == 0 and ad["JobStatus"] == 4, (ad.get("HoldReason"), self.read("err"))
        return self.read("out")

    def read(self, name):
        return (self.work / name).read_text() if (self.work / name).exists() else None

    def close(self):
        if hasattr(self, "worker"):
            self._lifeline.sendall(frame(Stop(Haste.FAST)))
            self.worker.wait(60)
            self._lifeline.close()
        if getattr(self, "_holder", None):
            self._holder.communicate()
        super().close()
