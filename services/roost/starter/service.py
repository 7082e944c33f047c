"""A starter's loop: orders from whichever startd is connected, children that end, and deadlines."""

import errno
import math
import os
import select
import socket
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from roost.runtime.processes import read_process
from roost.starter import account, tree
from roost.starter.ads import KeptAd
from roost.starter.cgroup import Cgroup
from roost.starter.course import Fittings
from roost.starter.door import Door
from roost.starter.execution import Execution
from roost.starter.job import Job
from roost.starter.logbook import LogbookFile
from roost.starter.scratch import Scratch
from roost.starter.visits import Visits
from roost.starter.wakeup import Wakeup
from roost.wire.frames import READ_BYTES, FrameReader, frame, socket_address
from roost.wire.jobs import HoldCode
from roost.wire.starter import (
    Call,
    Describe,
    Forget,
    Fork,
    Hello,
    Identity,
    Lease,
    Progress,
    Run,
    StarterFiles,
    Steer,
    ToStarter,
    Unfit,
)
from roost.wire.visits import CloseShell

# Syncing costs more than a trivial job does. So the logbook is synced only once this much is at stake.
_UNSYNCED_SECONDS = 1.0
# A result that the schedd commits within this time needs no sync of ours.
_ACKNOWLEDGEMENT_SECONDS = 0.05


def serve_starter(connection: socket.socket, folder: Path, request: Fork) -> None:
    os.setsid()
    files = StarterFiles(folder, f"{os.getpid()}.{os.urandom(4).hex()}")
    scratch = Scratch(Path(request.execute, f"dir_{files.name}"))
    has_result = False
    try:
        starter = Starter(files, scratch, request)
    except (OSError, KeyError) as error:
        with suppress(OSError):
            connection.sendall(frame(_unfit(error, request)))
    else:
        starter.serve(connection)
        if has_result := starter.execution is not None:
            starter.logbook.sync()
    scratch.remove()
    with account.as_startd():
        for path in (files.socket,) if has_result else (files.socket, files.logbook):
            with suppress(OSError):
                path.unlink()


def _unfit(error: Exception, request: Fork) -> Unfit:
    if isinstance(error, KeyError):
        return Unfit(f"there is no account {request.account}", HoldCode.NO_ACCOUNT)
    if isinstance(error, PermissionError) and account.is_assumed():
        reason = (
            f"{request.account} cannot reach the EXECUTE folder {request.execute}; all users must be able to"
        )
        return Unfit(reason, HoldCode.CANNOT_START)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Unfit(f"the disk with {error.filename or request.execute} is full", HoldCode.OUT_OF_RESOURCES)
    return Unfit(str(error))


class Starter:
    def __init__(self, files: StarterFiles, scratch: Scratch, request: Fork) -> None:
        tree.adopt_orphans()
        self.execution: Execution | None = None
        self.logbook = LogbookFile(files, scratch.path)
        self._name, self._marker = files.name, files.marker
        self._scratch = scratch
        self._leader: Identity | None = None
        self._job_ad, self._machine_ad = KeptAd(), KeptAd()
        self._description = Describe({})
        self._sync_due = math.inf
        self._wakeup = Wakeup()
        self._listener = socket.socket(socket.AF_UNIX)
        with socket_address(files.socket) as address:
            self._listener.bind(address)
        self._listener.listen()
        self._connection: socket.socket | None = None
        self._reader = FrameReader(ToStarter)
        self._unsent = b""
        self._poll = select.poll()
        self._poll.register(self._wakeup.fileno, select.POLLIN)
        self._poll.register(self._listener, select.POLLIN)
        self._visits = Visits(self._poll, lambda answer: self._send(frame(answer)))
        door = Door(files.folder.parent)
        cgroup = Cgroup(f"{request.cgroup}/starter_{files.name}") if request.cgroup else None
        self._fittings = Fittings(
            scratch, self._machine_ad, door, self._visits, cgroup, self._leave, self._write_logbook
        )
        if request.account:
            account.assume(request.account)
        scratch.make()

    def serve(self, connection: socket.socket) -> None:
        """Returns when there is neither a startd nor a running job."""
        self._attach(connection)
        while self._connection or (self.execution and not self.execution.ending):
            due = min(self._sync_due, self._visits.due) if self._visits.sessions else self._sync_due
            if execution := self.execution:
                due = min(due, execution.due, math.inf if self._unsent else execution.news_due)
            timeout_ms = None if due == math.inf else min(max(0.0, due - time.monotonic()), 60.0) * 1000
            child_ended = False
            for descriptor, _ in self._poll.poll(timeout_ms):
                if descriptor == self._wakeup.fileno:
                    self._wakeup.clear()
                    child_ended = True
                elif descriptor == self._listener.fileno():
                    self._attach(self._listener.accept()[0])
                elif self._connection and descriptor == self._connection.fileno():
                    self._receive()
                    if self._unsent:
                        self._send(b"")
            now = time.monotonic()
            if execution := self.execution:
                if child_ended or now >= execution.due:
                    execution.advance(now)
                if self._visits.sessions:
                    self._visits.attend(now)
                # A startd that does not read gets only the latest news, and never holds the starter up.
                if now >= execution.news_due and not self._unsent:
                    self._tell(execution, now)
            if now >= self._sync_due:
                self._sync_due = math.inf
                self.logbook.sync()

    def _leave(self) -> None:
        """In a forked child. The startd must see the starter's connection end when the starter does."""
        self._listener.close()
        self.logbook.close()
        if self._connection:
            self._connection.close()
            self._connection = None
        self._visits.close()

    def _write_logbook(self) -> None:
        assert self.execution is not None
        course = self.execution.course
        cleanup = course.enclosure.cleanup if course.enclosure else None
        self.logbook.write(self.execution.progress(time.monotonic()), self._leader, cleanup, course.salvage)

    def _attach(self, connection: socket.socket) -> None:
        # What the last startd said before it died still counts.
        while self._receive():
            pass
        self._detach()
        connection.setblocking(False)
        self._connection = connection
        self._poll.register(connection, select.POLLIN)
        if execution := self.execution:
            run = msgspec.structs.replace(
                execution.run,
                ad=self._job_ad.whole,
                amends=False,
                steer=execution.steer,
                lease_until=execution.lease_until,
            )
            self._send(frame(Hello(self._name, run, self._note(execution, time.monotonic()))))
        else:
            self._send(frame(Hello(self._name)))

    def _detach(self) -> None:
        if self._connection:
            self._poll.unregister(self._connection)
            self._connection.close()
            self._connection, self._unsent, self._reader = None, b"", FrameReader(ToStarter)

    def _receive(self) -> bool:
        """Whether there was anything."""
        if self._connection is None:
            return False
        try:
            data = self._connection.recv(READ_BYTES)
        except BlockingIOError:
            return False
        except ConnectionError:
            data = b""
        if not data:
            self._detach()
        for order in self._reader.feed(data):
            self._obey(order, time.monotonic())
        return bool(data)

    def _obey(self, order: ToStarter, now: float) -> None:
        execution = self.execution
        match order:
            case Run():
                self.logbook.write(Progress(order.attempt, redelivery=order.kept is not None))
                self._leader, self._sync_due = None, now + _UNSYNCED_SECONDS
                self._job_ad.take(order.ad, order.amends)
                job = Job(order, self._job_ad, self._description, self._marker)
                self.execution = Execution(job, self._fittings, now)
                self.execution.begin(now)
            case Steer() if execution:
                execution.obey(order, now)
            case Lease() if execution:
                execution.renew(order.until, now)
            case Call():
                live = execution if execution and not execution.ending else None
                self._visits.take(order, live.course.site if live else None, now)
                if live and isinstance(order.action, CloseShell):
                    live.advance(now)
            case Describe():
                self._machine_ad.take(order.ad, order.amends)
                self._description = Describe(self._machine_ad.whole, order.equipment)
                if execution and not execution.ending:
                    self._scratch.replace_machine_ad(self._machine_ad.text())
            case Forget():
                self.logbook.write(None)
                self.execution, self._sync_due = None, math.inf

    def _note(self, execution: Execution, now: float) -> Progress:
        """Nothing is said that is not in the logbook."""
        progress = execution.progress(now)
        if progress.ending:
            self.logbook.write(progress)
        elif (pid := execution.course.leader) and not (self._leader and self._leader.pid == pid):
            # Once it has been waited for, its pid may be another's.
            leader = read_process(pid)
            if leader and leader.parent == os.getpid():
                self._leader = leader.identity
                self._write_logbook()
        return progress

    def _tell(self, execution: Execution, now: float) -> None:
        execution.news_due = math.inf
        progress = self._note(execution, now)
        self._send(frame(progress))
        if progress.ending:
            if progress.usage.wall_seconds >= _UNSYNCED_SECONDS:
                self._sync_due = now + _ACKNOWLEDGEMENT_SECONDS
            self._visits.close()
            self._scratch.clear()

    def _send(self, data: bytes) -> None:
        if self._connection is None:
            return
        waited, data = bool(self._unsent), self._unsent + data
        try:
            self._unsent = data[self._connection.send(data) :]
        except BlockingIOError:
            self._unsent = data
        except ConnectionError:
            # The end of the connection is noticed once all that came over it has been read.
            self._unsent = b""
        if waited or self._unsent:
            self._poll.modify(self._connection, select.POLLIN | (select.POLLOUT if self._unsent else 0))
