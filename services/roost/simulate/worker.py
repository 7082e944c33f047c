"""A real startd core, whose starters are stand-ins that only let time pass."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from roost.formats.settings.machine import MachineSettings
from roost.startd.core import ads, attempts
from roost.startd.core import machine as startd
from roost.startd.core.state import Begin, Readings, Tell
from roost.wire.addresses import NEGOTIATOR, SCHEDD, Address, Role
from roost.wire.bus import Envelope
from roost.wire.execution import Launch, Orders, RollCall
from roost.wire.jobs import AttemptId, End, Ending, JobId, Resources, Usage
from roost.wire.machines import MachineOrders, Movable
from roost.wire.starter import Progress, Run, Steer

if TYPE_CHECKING:
    from roost.simulate.world import World

OWNER = "sim"
READINGS = Readings(free_disk_kib=10**9)
_STARTER_SECONDS = 1e-4


@dataclass(slots=True)
class Process:
    run: Run
    began: float
    # The work that it had left at `since`, which is None while it is stopped.
    left: float
    since: float | None = None
    # Tells the timer for its end from those that a stop has outdated.
    turn: object = None

    @property
    def job(self) -> JobId:
        return JobId(*self.run.attempt[:2])

    @property
    def resources(self) -> Resources:
        return self.run.claim.resources


class Worker:
    def __init__(self, world: "World", name: str, settings: MachineSettings) -> None:
        self.world, self.address = world, Address(Role.STARTD, name)
        self.machine = startd.boot(name, OWNER, settings, None, READINGS, world.now)
        self.processes: dict[AttemptId, Process] = {}
        self.inventory_due = True

    def handle(self, envelope: Envelope) -> None:
        sender, message, _ = envelope
        if isinstance(message, Orders):
            for start in message.starts:
                # As a root worker would, it runs everyone's jobs.
                start.ad["Owner"] = OWNER
            attempts.obey(self.machine, message, self.world.now)
        elif isinstance(message, MachineOrders):
            startd.take_orders(self.machine, message, self.world.now)
        elif isinstance(message, Movable):
            startd.note_movable(self.machine, message, self.world.now)
        elif isinstance(message, RollCall):
            self.inventory_due |= sender == SCHEDD
            self.machine.offer_due = True

    def settle(self) -> None:
        world, machine = self.world, self.machine
        if world.now >= machine.due:
            startd.meet_deadlines(machine, world.now)
        for instruction in machine.take_instructions():
            if isinstance(instruction, Begin):
                run = instruction.run
                self.processes[run.attempt] = process = Process(run, world.now, world.seconds_of(run))
                world.started(self, process)
                self.steer(process, run.steer)
            elif isinstance(instruction, Tell) and isinstance(steer := instruction.message, Steer):
                for process in filter(None, [self.processes.get(instruction.attempt)]):
                    self.steer(process, steer)
        if report := attempts.inventory(machine) if self.inventory_due else attempts.report(machine):
            world.send(self.address, SCHEDD, report)
        if machine.offer_due:
            world.send(self.address, NEGOTIATOR, ads.offer(machine))
        self.inventory_due = machine.offer_due = False
        world.wake(self.address, machine.due)

    def poll(self) -> None:
        startd.poll(self.machine, READINGS, self.world.now)
        self.settle()

    def steer(self, process: Process, steer: Steer) -> None:
        self._halt(process)
        if eviction := steer.eviction:
            ending = Ending(End.EVICTED, reason=eviction.reason, code=eviction.code)
            self.end(process, steer.serial, ending)
            return
        if not steer.stopped:
            process.since, process.turn = self.world.now, (turn := object())
            exit = self.world.ending_of(self.address.name, process)

            def finish() -> None:
                if process.turn is turn:
                    self.end(process, steer.serial, exit)

            self.world.at(self.world.now + process.left, finish)
        self.report(process, steer.serial)

    def end(self, process: Process, serial: int, ending: Ending) -> None:
        if self.processes.pop(process.run.attempt, None):
            self._halt(process)
            self.world.ended(process, ending)
            self.report(process, serial, ending)

    def report(self, process: Process, serial: int, ending: Ending | None = None) -> None:
        run, stopped = process.run, process.since is None and ending is None
        usage = Usage(wall_seconds=self.world.now - process.began + 1e-6)
        progress = Progress(run.attempt, serial, Launch(1, run.slot, "/"), stopped, usage, ending)

        def hear() -> None:
            attempts.hear(self.machine, progress, self.world.now)
            self.settle()

        self.world.at(self.world.now + _STARTER_SECONDS, hear)

    def in_use(self, resource: str) -> int:
        running = (p for p in self.processes.values() if resource != "Cpus" or p.since is not None)
        return sum(process.resources.get(resource, 0) for process in running)

    def _halt(self, process: Process) -> None:
        if process.since is not None:
            self.world.ran(process, process.since)
            process.left -= self.world.now - process.since
        process.since = process.turn = None
