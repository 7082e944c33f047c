"""What a job's owner may do beside it: read its output, feed its input, and run shells where it runs."""

import fcntl
import math
import os
import select
import stat
import struct
import termios
from collections.abc import Callable
from contextlib import suppress

import msgspec

from roost.formats.transfers import cause_of
from roost.starter.containers import Enclosure
from roost.starter.job import JobError
from roost.starter.spawn import enter, redirections
from roost.wire.message import Done, Refusal
from roost.wire.starter import Answer, Call
from roost.wire.visits import (
    JOB_INPUT,
    LISTEN_SECONDS,
    VISIT_BYTES,
    CloseShell,
    Fed,
    Feed,
    Listen,
    OpenShell,
    Peek,
    Peeked,
    Reaction,
    Said,
    Terminal,
)

_ABANDONED_SECONDS = 120.0
_MAX_SHELLS = 16


class Site(msgspec.Struct, frozen=True, gc=False):
    attempt: int
    enclosure: Enclosure
    streams: dict[str, str]


class _Session:
    def __init__(self, input: int, outputs: list[int], pid: int, now: float) -> None:
        self.input: int | None = input
        # Standard output and error, or a terminal alone; each until it has ended.
        self.outputs = dict(enumerate(outputs))
        self.pid = pid
        self.exit_code: int | None = None
        self.fed = 0
        self.said: tuple[int, Said] = (-1, Said())
        # The call that waits for output, and the number that it asks for.
        self.listener: tuple[int, int] | None = None
        self.heard_at = now
        for descriptor in (input, *outputs):
            os.set_blocking(descriptor, False)

    def end_input(self) -> None:
        if self.input is not None:
            os.close(self.input)
            self.input = None

    def close(self) -> None:
        self.end_input()
        while self.outputs:
            os.close(self.outputs.popitem()[1])

    def feed(self, feed: Feed) -> Fed:
        # A job that has started again gets what is left.
        self.fed = max(self.fed, feed.offset)
        end = feed.offset + len(feed.content)
        try:
            if self.input is None:
                raise BrokenPipeError
            if feed.resized:
                _resize(self.input, feed.resized)
            if self.fed < end:
                self.fed += os.write(self.input, feed.content[self.fed - feed.offset :])
        except BlockingIOError:
            pass
        except OSError:
            self.fed = end
        if feed.end and self.fed >= end:
            self.end_input()
        return Fed(self.fed)

    def collect(self) -> Said:
        blocks = [b"", b""]
        for index, descriptor in list(self.outputs.items()):
            try:
                while len(blocks[index]) < VISIT_BYTES // 2:
                    if not (block := os.read(descriptor, VISIT_BYTES // 4)):
                        raise EOFError
                    blocks[index] += block
            except BlockingIOError:
                pass
            except (OSError, EOFError):
                os.close(self.outputs.pop(index))
        return Said(blocks[0], blocks[1], None if any(blocks) else self.exit_code)


class Visits:
    def __init__(self, poll: select.poll, answer: Callable[[Answer], None]) -> None:
        self.sessions: dict[str, _Session] = {}
        # Whether the job has had a shell.
        self.visited = False
        self._poll = poll
        self._answer = answer

    @property
    def due(self) -> float:
        waits = ((s, LISTEN_SECONDS if s.listener else _ABANDONED_SECONDS) for s in self.sessions.values())
        return min((session.heard_at + wait for session, wait in waits if session.pid), default=math.inf)

    def job_input(self, now: float) -> int:
        """The end of a pipe for the job to read, which the caller closes."""
        self._close(JOB_INPUT)
        theirs, ours = os.pipe()
        self.sessions[JOB_INPUT] = _Session(ours, [], 0, now)
        return theirs

    def take(self, call: Call, site: Site | None, now: float) -> None:
        try:
            reaction = self._react(call, site, now) if site else Refusal("the job has not started yet")
        except (OSError, ValueError, JobError) as error:
            reaction = Refusal(cause_of(error))
        if reaction:
            self._answer(Answer(call.serial, reaction))

    def note_exit(self, pid: int, status: int) -> None:
        for session in self.sessions.values():
            if session.pid == pid:
                code = os.waitstatus_to_exitcode(status)
                session.exit_code = code if code >= 0 else 128 - code

    def attend(self, now: float) -> None:
        """Answers those who listen, if there is anything to say or they have waited long enough."""
        for name, session in list(self.sessions.items()):
            if session.listener:
                self._watch(session, False)
                said = session.collect()
                if said == Said() and now < session.heard_at + LISTEN_SECONDS:
                    self._watch(session, True)
                    continue
                (serial, number), session.listener = session.listener, None
                session.said = number, said
                self._answer(Answer(serial, said))
            elif session.pid and now >= session.heard_at + _ABANDONED_SECONDS:
                self._close(name)

    def close(self) -> None:
        for name in list(self.sessions):
            self._close(name)
        self.visited = False

    def _react(self, call: Call, site: Site, now: float) -> Reaction | None:
        action = call.action
        if isinstance(action, Peek):
            return _peek(action, site)
        if isinstance(action, CloseShell):
            self._close(action.session)
            return Done()
        session = self.sessions.get(action.session)
        if isinstance(action, OpenShell):
            if len(self.sessions) >= _MAX_SHELLS:
                return Refusal(f"the job has {_MAX_SHELLS} shells already")
            self.sessions[action.session] = session or _open(action, site.enclosure, now)
            self.visited = True
            return Done()
        if session is None:
            return Refusal("the shell has ended" if action.session else "the job reads no input from here")
        if isinstance(action, Feed):
            return session.feed(action)
        assert isinstance(action, Listen)
        session.heard_at = now
        if action.number == session.said[0]:
            return session.said[1]
        session.listener = call.serial, action.number
        return None

    def _watch(self, session: _Session, wanted: bool) -> None:
        for descriptor in session.outputs.values():
            with suppress(KeyError):
                if wanted:
                    self._poll.register(descriptor, select.POLLIN)
                else:
                    self._poll.unregister(descriptor)

    def _close(self, name: str) -> None:
        """A shell whose terminal has gone gets SIGHUP from the kernel."""
        if session := self.sessions.pop(name, None):
            self._watch(session, False)
            if session.listener:
                self._answer(Answer(session.listener[0], Refusal("the job has ended")))
            session.close()


def _peek(peek: Peek, site: Site) -> Reaction:
    path = os.path.join(site.enclosure.cwd, peek.name) if peek.is_file else site.streams.get(peek.name[3:])
    if not path:
        return Peeked(site.attempt, 0, b"", 0)
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return Refusal(f"{peek.name} is not a file")
        offset = peek.offset if peek.offset >= 0 else max(0, status.st_size + peek.offset)
        return Peeked(site.attempt, offset, os.pread(descriptor, VISIT_BYTES, offset), status.st_size)
    finally:
        os.close(descriptor)


def _open(request: OpenShell, enclosure: Enclosure, now: float) -> _Session:
    terminal = request.terminal
    command = enclosure.visit(request.command, {"TERM": terminal.kind} if terminal else {}, bool(terminal))
    if terminal:
        master, slave = os.openpty()
        _resize(master, terminal)
        ours, theirs = [master, os.dup(master)], [slave]
        # Opened by a session's leader, it becomes the controlling terminal.
        actions = [(os.POSIX_SPAWN_OPEN, 0, os.ttyname(slave), os.O_RDWR, 0), *redirections([0, 0, 0])[1:]]
    else:
        pipes = [os.pipe()[::-1], os.pipe(), os.pipe()]
        ours, theirs = [pipe[0] for pipe in pipes], [pipe[1] for pipe in pipes]
        actions = [*redirections(theirs)]
    try:
        enter(enclosure.cwd)
        return _Session(ours[0], ours[1:], command.spawn(actions, session=True), now)
    except (OSError, ValueError, JobError):
        theirs += ours
        raise
    finally:
        os.chdir("/")
        for descriptor in theirs:
            os.close(descriptor)


def _resize(descriptor: int, terminal: Terminal) -> None:
    fcntl.ioctl(descriptor, termios.TIOCSWINSZ, struct.pack("4H", terminal.rows, terminal.columns, 0, 0))
