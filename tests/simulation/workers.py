"""The real startd core in a shell that can fail, with stand-in starters that outlive it and keep leases."""

import math
from dataclasses import dataclass

from msgspec.structs import replace

from roost.simulate.worker import READINGS
from roost.startd.core import ads, attempts
from roost.startd.core import machine as startd
from roost.startd.core.state import Begin, Dismiss, Store, Tell
from roost.wire.addresses import NEGOTIATOR, SCHEDD
from roost.wire.execution import Launch, Orders
from roost.wire.jobs import End, Ending, JobId, Usage
from roost.wire.leases import LeaseRenewed, RenewLease
from roost.wire.machines import MachineOrders
from roost.wire.starter import Lease, Progress, Run, Steer
from tests.simulation.daemons import CONNECTED, Daemon

OWNER = "sim"


@dataclass(eq=False)
class Starter:
    """Its job needs its ad's Seconds on the cores. Times are the network's, as is CLOCK_BOOTTIME."""

    run: Run
    left: float
    launched: bool = False
    since: float | None = None
    ending: Ending | None = None
    turn: object = None

    @property
    def job(self):
        return JobId(*self.run.attempt[:2])

    def progress(self):
        launch = Launch(1, self.run.slot, "/") if self.launched else None
        stopped = self.since is None and not self.ending
        return Progress(self.run.attempt, self.run.steer.serial, launch, stopped, Usage(1.0), self.ending)


class WorkerDaemon(Daemon):
    def __init__(self, network, address, settings, on_cores, on_end):
        super().__init__(network, address)
        self.settings, self._on_cores, self._on_end = replace(settings, shared_pool=True), on_cores, on_end
        self.starters, self._standing = {}, None

    def start(self):
        self.machine = startd.boot(
            self.address.name, OWNER, self.settings, self._standing, READINGS, self.clock
        )
        for starter in self.starters.values():
            attempts.adopt(self.machine, starter.run, starter.progress(), self.clock)
        startd.review(self.machine, self.clock)
        self._spoke_at = -math.inf

    def reboot(self, seconds):
        self.crash(seconds)
        for starter in self.starters.values():
            if not starter.ending:
                starter.since, starter.turn, starter.ending = None, None, Ending(End.LOST, reason="rebooted")

    def due_at(self):
        return self.machine.due

    def work(self, items):
        machine, now, inventory = self.machine, self.clock, False
        for item in items:
            message = getattr(item, "message", item)
            if isinstance(message, Progress):
                attempts.hear(machine, message, now)
            elif isinstance(message, Orders):
                attempts.obey(machine, message, now)
            elif isinstance(message, LeaseRenewed):
                attempts.renew(machine, message, now)
            elif isinstance(message, MachineOrders):
                startd.take_orders(machine, message, now)
            else:
                inventory |= item is CONNECTED or item.sender == SCHEDD
                machine.offer_due = True
        if now >= machine.due:
            startd.meet_deadlines(machine, now)
        for instruction in machine.take_instructions():
            self._carry_out(instruction)
        heartbeat = self.network.now >= self._spoke_at + 5
        report = attempts.inventory(machine) if inventory else attempts.report(machine)
        outgoing = [(SCHEDD, report)] if report else []
        if inventory or heartbeat:
            self._spoke_at = self.network.now
            outgoing.append((SCHEDD, RenewLease(self.network.now)))
        if heartbeat or (machine.offer_due and not machine.in_flight):
            machine.offer_due = False
            outgoing.append((NEGOTIATOR, ads.offer(machine)))
        return [], outgoing

    def _carry_out(self, instruction):
        match instruction:
            case Store(standing):
                self._standing = standing
            case Begin(run):
                assert run.attempt not in self.starters, "2: one attempt begun twice"
                self.starters[run.attempt] = Starter(run, run.ad["Seconds"])
                self._advance(self.starters[run.attempt])
            case Dismiss(attempt):
                self.starters.pop(attempt, None)
            case Tell(attempt, Steer() | Lease() as message) if attempt in self.starters:
                starter = self.starters[attempt]
                change = {"steer": message} if isinstance(message, Steer) else {"lease_until": message.until}
                starter.run = replace(starter.run, **change)
                self._advance(starter)

    def _advance(self, starter):
        if starter.ending:
            return
        network, steer, before = self.network, starter.run.steer, starter.progress()
        lease_left = starter.run.lease_until - network.now
        if starter.since is not None:
            starter.left -= network.now - starter.since
        starter.since, starter.turn = None, (turn := object())
        if starter.left <= 1e-3:
            starter.ending = Ending(End.EXITED, exit_code=0)
        elif steer.eviction:
            kind = End.EVICTED if starter.launched else End.REFUSED
            starter.ending = Ending(kind, reason=steer.eviction.reason, code=steer.eviction.code)
        elif not steer.stopped and lease_left > 1e-3:
            starter.since, is_new, starter.launched = network.now, not starter.launched, True
            self._on_cores(self, starter, is_new)
            network.after(
                min(starter.left, lease_left), lambda: starter.turn is turn and self._advance(starter)
            )
        if starter.ending:
            self._on_end(starter)
        if self.running and (starter.progress() != before or steer.serial != self._heard_serial(starter)):
            self.take(starter.progress())

    def _heard_serial(self, starter):
        attempt = self.machine.attempts.get(starter.run.attempt)
        return attempt.progress.serial if attempt else None
