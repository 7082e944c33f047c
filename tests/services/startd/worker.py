"""A real startd on a real bus, with the test in the place of the master and of the pool's other daemons."""

import asyncio
import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import psutil

from roost.formats.arguments import join_arguments
from roost.formats.config import load_config
from roost.formats.home import Home
from roost.formats.settings.machine import read_machine_settings
from roost.formats.settings.sources import account_name
from roost.master.program import find_nats_server
from roost.wire.addresses import COLLECTOR, NEGOTIATOR, SCHEDD, Address, Role
from roost.wire.bus import Bus
from roost.wire.execution import ClaimTerms, Orders, Report, Start, Wish
from roost.wire.frames import FrameReader, frame
from roost.wire.host import Assignment, FromDaemon, NewSettings, Ready, Stop
from roost.wire.jobs import AttemptId
from roost.wire.logins import Credentials
from roost.wire.machines import Advertise, Goodbye, Offer

STARTD = Address(Role.STARTD, "node1")
PATIENCE_SECONDS = 20


@contextmanager
def nats_server(folder):
    command = [find_nats_server(print), "-a", "127.0.0.1", "-p", "-1", "--ports_file_dir", folder]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not any(ports := [path.read_text() for path in Path(folder).glob("*.ports")]):
                assert time.monotonic() < deadline
                time.sleep(0.01)
            yield json.loads(ports[0])["nats"]
        finally:
            server.kill()


async def until(condition):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not (found := condition()):
            await asyncio.sleep(0.005)
    return found


def state_of(pid):
    """The kernel's letter for it, or None once it has gone."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return None
    return None if state == "Z" else state


class Worker:
    def __init__(self, folder, servers):
        self.folder = folder
        self.home = Home(folder / "home")
        self.servers = servers
        self.process = None
        self.overrides = {}
        self.statuses = {}
        self.reports, self.offers, self.adverts, self.goodbyes, self.to_master = [], [], [], [], []
        self.buses = {}

    async def connect(self):
        for address in (SCHEDD, NEGOTIATOR, COLLECTOR):
            bus = self.buses[address] = await Bus.connect(Credentials(self.servers, address, ""))
            await bus.listen(address, {Role.STARTD: Report | Offer | Advertise | Goodbye}, self.take)
            await bus.echoes(PATIENCE_SECONDS)

    def take(self, envelope):
        message = envelope.message
        logs = {Report: self.reports, Offer: self.offers, Advertise: self.adverts, Goodbye: self.goodbyes}
        logs[type(message)].append(message)
        if isinstance(message, Report):
            self.statuses |= {status.attempt: status for status in message.statuses}

    def settings(self, overrides):
        self.overrides |= {name: str(value) for name, value in overrides.items()}
        base = {"NUM_CPUS": "2", "MEMORY": "1024", "DOCKER": "", "PODMAN": ""}
        config = load_config(None, overrides=base | self.overrides, environ={}, subsystem="STARTD")
        return msgspec.Raw(msgspec.msgpack.encode(read_machine_settings(config)))

    async def boot(self, ready=True, **overrides):
        self.lifeline, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen([sys.executable, "-m", "roost.startd"], stdin=theirs)
        credentials = Credentials(self.servers, STARTD, "")
        self.lifeline.sendall(frame(Assignment(credentials, str(self.home.root), self.settings(overrides))))
        self.lifeline.setblocking(False)
        self.reader, self.to_master = FrameReader(FromDaemon), []
        offers, reports = len(self.offers), len(self.reports)
        if ready:
            await until(lambda: Ready() in self.said())
            await until(lambda: len(self.offers) > offers and len(self.reports) > reports)

    def said(self):
        with suppress(BlockingIOError, ConnectionError):
            self.to_master += self.reader.feed(self.lifeline.recv(65536))
        return self.to_master

    def crash(self):
        self.process.kill()
        self.process.wait()
        self.lifeline.close()

    def reconfigure(self, **overrides):
        self.lifeline.sendall(frame(NewSettings(self.settings(overrides))))

    def stop(self, haste):
        self.lifeline.sendall(frame(Stop(haste)))

    async def exit_code(self):
        await until(lambda: self.process.poll() is not None)
        return self.process.returncode

    async def send(self, message, sender=SCHEDD):
        await self.buses[sender].send(STARTD, message)

    def job(self, proc, script, cpus=1, claim=None, **ad):
        ad = {
            "Owner": account_name(),
            "Iwd": str(self.folder),
            "Cmd": "/bin/sh",
            "Arguments": join_arguments(["-c", script]),
            "Environment": "PATH=/usr/bin:/bin",
            **ad,
        }
        terms = ClaimTerms(claim or 100 + proc, "slot1@node1", ad["Owner"], {"Cpus": cpus, "Memory": 128})
        return Start(AttemptId(1, proc, 1), terms, ad)

    async def start(self, start):
        """Its pid."""
        await self.send(Orders(starts=[start]))
        return (await self.status(start, lambda status: status.launch)).launch.pid

    async def wish(self, start, revision, **wish):
        await self.send(Orders(wishes=[(start.attempt, Wish(revision, **wish))]))

    async def status(self, start, condition):
        return await until(lambda: (found := self.statuses.get(start.attempt)) and condition(found) and found)

    async def ending(self, start):
        return (await self.status(start, lambda status: status.ending)).ending

    async def acknowledge(self, start):
        await self.send(Orders(acknowledged=[start.attempt], released=[start.claim.id]))

    def processes(self):
        """Its starters and their templates."""
        folder = str(self.home.starters(STARTD.name))
        found = psutil.process_iter(["cmdline"])
        return [process for process in found if folder in (process.info["cmdline"] or ())]

    def files(self):
        return list(self.home.starters(STARTD.name).iterdir())

    async def close(self):
        if self.process and self.process.poll() is None:
            self.crash()
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                for child in [*process.children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
        for bus in self.buses.values():
            await bus.close()
