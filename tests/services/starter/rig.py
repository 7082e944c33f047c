"""A real starter, forked from a real template, with the test as its startd."""

import socket
import subprocess
import sys
import time
from contextlib import suppress

import msgspec
import psutil

from roost.formats.arguments import join_arguments
from roost.wire.execution import ClaimTerms
from roost.wire.frames import FrameReader, frame, socket_address
from roost.wire.jobs import AttemptId
from roost.wire.starter import Describe, Fork, FromStarter, Run, StarterFiles, Steer, Unfit

PATIENCE_SECONDS = 20


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


class Rig:
    def __init__(self, root, **fork):
        self.iwd, self.execute, folder = root / "iwd", root / "execute", root / "starters"
        self.iwd.mkdir()
        folder.mkdir()
        requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.connection, passed = socket.socketpair()
        with requests, theirs, passed:
            # As under nohup, which jobs must not inherit.
            command = [
                "sh",
                "-c",
                "trap '' HUP QUIT; exec \"$@\"",
                "sh",
                sys.executable,
                "-m",
                "roost.starter",
            ]
            self.template = subprocess.Popen([*command, folder], stdin=theirs)
            socket.send_fds(
                requests, [msgspec.msgpack.encode(Fork(str(self.execute), **fork))], [passed.fileno()]
            )
        self.hello = self._greet()
        if isinstance(self.hello, Unfit):
            return
        self.files = StarterFiles(folder, self.hello.name)
        self.count = self.serial = 0
        self.send(Describe({"Machine": "node1", "Memory": 128}))

    def _greet(self):
        self.connection.settimeout(PATIENCE_SECONDS)
        self.reader, self.unread = FrameReader(FromStarter), []
        return self.receive()

    def reconnect(self):
        self.connection = socket.socket(socket.AF_UNIX)
        with socket_address(self.files.socket) as address:
            self.connection.connect(address)
        return self._greet()

    def send(self, message):
        self.connection.sendall(frame(message))

    def receive(self, condition=lambda message: True):
        while True:
            while self.unread:
                if condition(message := self.unread.pop(0)):
                    return message
            data = self.connection.recv(65536)
            assert data, "the starter died"
            self.unread += self.reader.feed(data)

    def begin(self, script=None, environment=None, devices=None, terms=(), **ad):
        base = {"Iwd": str(self.iwd), "Environment": "PATH=/usr/bin:/bin", "Out": "out", "Err": "err"}
        if script is not None:
            base |= {
                "Cmd": "/bin/sh",
                "Arguments": join_arguments(["-c", script]),
                "TransferExecutable": False,
            }
        self.count, self.serial = self.count + 1, 0
        claim = ClaimTerms(1, "slot1@node1", "ann", {"Cpus": 3})
        attempt = AttemptId(1, self.count, 1)
        self.send(
            Run(attempt, claim, "slot1_2@node1", base | ad, environment or {}, devices or {}, **dict(terms))
        )

    def end(self):
        return self.receive(lambda progress: progress.ending)

    def run(self, script=None, **ad):
        self.begin(script, **ad)
        return self.end().ending

    def output(self, script, **ad):
        ending = self.run(script, **ad)
        assert ending.exit_code == 0, (ending, (self.iwd / "err").read_text())
        return (self.iwd / "out").read_text()

    def steer(self, **steer):
        self.serial += 1
        self.send(Steer(self.serial, **steer))

    def settle(self, **steer):
        self.steer(**steer)
        return self.receive(lambda progress: progress.serial == self.serial)

    def pids(self, count):
        """Those that the job has written to its `pids` file, once there are this many."""
        path = self.iwd / "pids"
        eventually(lambda: path.exists() and len(path.read_text().split()) >= count)
        return list(map(int, path.read_text().split()))

    def close(self):
        self.connection.close()
        with suppress(psutil.NoSuchProcess):
            for process in psutil.Process(self.template.pid).children():
                process.kill()
        self.template.wait(PATIENCE_SECONDS)
