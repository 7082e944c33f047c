"""The startd's core with a virtual clock, and starters that do as they are told when the test lets them."""

import msgspec

from roost import classad
from roost.formats.config import load_config
from roost.formats.settings.machine import read_machine_settings
from roost.startd.core import ads, attempts
from roost.startd.core import machine as whole
from roost.startd.core.state import Begin, Dismiss, Readings, Store, Tell
from roost.wire.execution import ClaimTerms, Launch, Orders, Start, Wish
from roost.wire.jobs import AttemptId, End, Ending, Usage
from roost.wire.starter import Describe, Lease, Progress

IDLE = Readings(keyboard_idle_seconds=10**6, console_idle_seconds=10**6, free_disk_kib=10**6)


def settings_of(path=None, shared=False, **overrides):
    overrides = {name: str(value) for name, value in ({"NUM_CPUS": 4, "MEMORY": 1024} | overrides).items()}
    settings = read_machine_settings(load_config(path, overrides=overrides, environ={}, subsystem="STARTD"))
    return msgspec.structs.replace(settings, shared_pool=shared)


def job(proc, cpus=1, memory=128, claim=None, slot="slot1@m", wish=None, resources=None, owner="ann", **ad):
    terms = ClaimTerms(claim or 100 + proc, slot, owner, {"Cpus": cpus, "Memory": memory} | (resources or {}))
    ad = {name: classad.parse(value) if isinstance(value, str) else value for name, value in ad.items()}
    return Start(AttemptId(1, proc, 1), terms, {"Owner": owner} | ad, wish or Wish())


class Process:
    def __init__(self, run, description, now):
        self.run, self.description, self.began = run, description, now
        self.told = self.steer = run.steer
        self.stopped_seconds = self.cpu_seconds = 0.0
        self.memory_kib = 0
        self.ending, self.lease_until = None, run.lease_until

    @property
    def running(self):
        return not self.ending and not self.steer.stopped

    def progress(self, now):
        usage = Usage(now - self.began + 1e-6, self.stopped_seconds, self.cpu_seconds, 0, self.memory_kib)
        launch = Launch(self.run.attempt.proc, self.run.slot, "")
        return Progress(self.run.attempt, self.steer.serial, launch, self.steer.stopped, usage, self.ending)


class Model:
    """With `prompt` false, starters act only through `catch_up`."""

    def __init__(self, path=None, prompt=True, account="ann", **overrides):
        self.now, self.prompt, self.readings = 1_000_000.0, prompt, IDLE
        self.processes, self.statuses, self.begun, self.standing = {}, {}, [], None
        self.machine = whole.boot("m", account, settings_of(path, **overrides), None, IDLE, self.now)
        self.flush()

    def do(self, function, *arguments):
        function(self.machine, *arguments, self.now)
        self.flush()

    def flush(self):
        for instruction in self.machine.take_instructions():
            match instruction:
                case Begin(run, description, account):
                    self.begun.append(run.attempt)
                    self.processes[run.attempt] = Process(run, description, self.now)
                    self.processes[run.attempt].account = account
                    if self.prompt:
                        self.catch_up(run)
                case Tell(attempt, Describe() as description):
                    self.processes[attempt].description = description
                case Tell(attempt, Lease(until)):
                    self.processes[attempt].lease_until = until
                case Tell(attempt, steer):
                    self.processes[attempt].told = steer
                    if self.prompt:
                        self.catch_up(self.processes[attempt].run)
                case Dismiss(attempt):
                    self.processes.pop(attempt, None)
                case Store(standing):
                    self.standing = standing
        if report := attempts.report(self.machine):
            self.statuses |= {status.attempt: status for status in report.statuses}
        self.check()

    def check(self):
        machine = self.machine
        holders = [attempt for attempt in machine.attempts.values() if attempt.holds_cores]
        assert machine.cores_held == sum(attempt.cores for attempt in holders)
        assert not set(holders) & set(machine.waiting) and set(machine.waiting) <= set(
            machine.attempts.values()
        )
        assert not machine.attempts.keys() & machine.results.keys()
        assert len(self.begun) == len(set(self.begun))

    def catch_up(self, start):
        process = self.processes[start.attempt]
        process.steer = process.told
        if process.steer.eviction and not process.steer.vacate_seconds:
            self.end(start)
        else:
            self.do(attempts.hear, process.progress(self.now))

    def end(self, start):
        process = self.processes[start.attempt]
        process.ending = Ending(End.EXITED, 0)
        if eviction := process.steer.eviction:
            process.ending = Ending(
                End.EVICTED, reason=eviction.reason, code=eviction.code, subcode=eviction.subcode
            )
        self.do(attempts.hear, process.progress(self.now))

    def order(self, **orders):
        self.do(attempts.obey, Orders(**orders))

    def start(self, *starts):
        self.order(starts=list(starts))
        return starts[0]

    def wish(self, start, revision, **wish):
        self.order(wishes=[(start.attempt, Wish(revision, **wish))])

    def wait(self, seconds, busy_cores=0.0, **readings):
        """Polls once a second."""
        self.readings = self.readings._replace(**readings)
        for _ in range(seconds):
            self.now += 1
            for process in [process for process in self.processes.values() if not process.ending]:
                process.stopped_seconds += process.steer.stopped
                process.cpu_seconds += busy_cores * process.running
                attempts.hear(self.machine, process.progress(self.now), self.now)
            self.do(whole.poll, self.readings)

    def restart(self):
        self.machine = whole.boot("m", "ann", self.machine.settings, self.standing, self.readings, self.now)
        for process in self.processes.values():
            run = msgspec.structs.replace(process.run, steer=process.told)
            attempts.adopt(self.machine, run, process.progress(self.now), self.now)
        self.do(whole.review)

    def told(self, start):
        return self.processes[start.attempt].told

    def status(self, start):
        return self.statuses[start.attempt]

    def refusal(self, start):
        """Why it is refused; None if it is taken."""
        self.start(start)
        ending = self.statuses[start.attempt].ending if start.attempt in self.statuses else None
        assert ending is None or (ending.kind is End.REFUSED and start.attempt not in self.begun)
        return ending and ending.reason

    def slots(self):
        advertised = ads.advertise(self.machine, self.now)
        return {slot["Name"]: advertised.ad | slot for slot in advertised.slots}

    def phase(self, name="slot1_1@m"):
        slot = self.slots()[name]
        return slot["State"], slot["Activity"]
