"""The startd's shell: the inbox in, the core's instructions to starters and disk, its news to the bus."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import anyio.to_thread
import msgspec
import structlog

from roost.formats.settings.machine import MachineSettings
from roost.formats.settings.sources import account_name
from roost.runtime.background import Background
from roost.runtime.daemon import Daemon, Reconfigured
from roost.runtime.files import replace_durably
from roost.runtime.inbox import Inbox
from roost.runtime.link import Connected
from roost.startd import leftovers
from roost.startd.core import ads, attempts
from roost.startd.core import machine as whole
from roost.startd.core.state import STANDING_FORMAT, Readings, Standing, Store
from roost.startd.cron import Cron, Published
from roost.startd.equipment import survey
from roost.startd.relay import Relay, ShadowHeard
from roost.startd.sensors import Sensors
from roost.startd.starters import Starters
from roost.wire.addresses import COLLECTOR, NEGOTIATOR, SCHEDD, Role
from roost.wire.bus import Envelope, Outgoing
from roost.wire.errors import RoostError, require_format
from roost.wire.execution import Orders, RollCall
from roost.wire.host import Ready, Stop
from roost.wire.jobs import AttemptId, Haste
from roost.wire.leases import LeaseRenewed, RenewLease
from roost.wire.machines import HEARTBEAT_SECONDS, Goodbye, MachineOrders, Movable
from roost.wire.starter import Progress
from roost.wire.visits import Visit

ACCEPTS = {
    Role.SCHEDD: Orders | RollCall | LeaseRenewed,
    Role.USER: Visit,
    Role.ADMIN: Visit,
    Role.NEGOTIATOR: MachineOrders | Movable | RollCall,
    Role.COLLECTOR: RollCall,
}

_ADVERTISE_SECONDS = 0.1
_REPEAT_SECONDS = 2.0
# A quarter of the shortest lease.
_RENEW_SECONDS = 5.0
_TIDY_SECONDS = 60.0
# A heartbeat repeats the last offer, as new readings would make the negotiator match the machine afresh.
_OFFER_LIFE_SECONDS = 60.0
# How long a fast shutdown waits for acknowledgements, and for jobs that even SIGKILL does not end.
_FAST_RESULTS_SECONDS = 2.0
_FAST_JOBS_SECONDS = 30.0

log = structlog.get_logger()


async def serve(
    daemon: Daemon[MachineSettings], make_starters: Callable[[Path, Inbox], Starters] = Starters
) -> None:
    startd = _Startd(daemon, make_starters(daemon.home.starters(daemon.address.name), daemon.inbox))
    try:
        await startd.run()
    finally:
        startd.relay.close()
        startd.background.cancel()
        await startd.cron.configure([])


class _Startd:
    def __init__(self, daemon: Daemon[MachineSettings], starters: Starters) -> None:
        self.daemon = daemon
        self.starters = starters
        self.background = Background(daemon.inbox)
        self.cron = Cron(daemon.inbox)
        self.sensors = Sensors()
        self.standing_file = daemon.folder / "orders.json"
        if cause := self.choose_execute():
            raise RoostError(cause)
        now, account = time.time(), account_name()
        standing = _read_standing(self.standing_file)
        self.machine = whole.boot(
            daemon.address.name, account, daemon.settings, standing, self.read(now), now
        )
        self.relay = Relay(daemon, self.machine, starters)
        self.inventory_due = self.connected = self.ready = False
        # On the monotonic clock; the core's own deadlines are on the calendar's.
        self.poll_at = time.monotonic() + daemon.settings.polling_seconds
        self.offer = ads.offer(self.machine)
        self.offered_at = self.offer_made_at = self.advertised_at = self.renewed_at = -math.inf
        self.tidy_at = time.monotonic() + _TIDY_SECONDS
        self.report_at = self.advertise_at = math.inf
        self.repeat_at = self.fast_since = self.jobless_since = math.inf
        self.overdue: set[AttemptId] = set()

    def choose_execute(self) -> str | None:
        """Says what is wrong with the folder, if anything is."""
        execute = Path(self.daemon.settings.execute or self.daemon.folder / "execute")
        try:
            execute.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            return f"cannot make the EXECUTE folder {execute}: {error.strerror}"
        self.starters.configure(execute)
        return None

    def read(self, now: float) -> Readings:
        return self.sensors.read(self.daemon.settings.console_devices, self.starters.execute, now)

    async def equip(self) -> None:
        settings = self.daemon.settings
        if settings.slots:
            found = await anyio.to_thread.run_sync(survey, settings.tools)
            self.starters.cgroup = found.cgroup
            whole.equip(self.machine, found.equipment, found.ad, time.time())
            # Root runs nothing as itself in a shared pool.
            self.starters.keeps_spare = not (settings.shared_pool and self.machine.is_root)
            self.starters.retire_idle()

    async def run(self) -> None:
        daemon, machine = self.daemon, self.machine
        for run, progress in await self.starters.recover():
            attempts.adopt(machine, run, progress, time.time())
        await self.relay.open()
        await self.equip()
        whole.review(machine, time.time())
        await self.cron.configure(daemon.settings.cron)
        timeout = 0.0
        while True:
            for item in await daemon.inbox.take(timeout):
                if isinstance(item, Reconfigured):
                    await self.reconfigure()
                else:
                    self.handle(item, time.time())
            clock = time.monotonic()
            self.keep_time(clock)
            await self.carry_out()
            await self.speak(clock)
            give_up_at = self.give_up_at(clock)
            if clock >= give_up_at:
                break
            wake_at = min(self.poll_at, self.repeat_at, give_up_at, clock + machine.due - time.time())
            if self.connected:
                heartbeat_at = min(self.offered_at, self.advertised_at) + HEARTBEAT_SECONDS
                wake_at = min(wake_at, heartbeat_at, self.advertise_at, self.report_at)
                if machine.settings.shared_pool:
                    wake_at = min(wake_at, self.renewed_at + _RENEW_SECONDS)
            # Timers count in milliseconds, and one that fires early would spin.
            timeout = max(0.001, wake_at - clock)
        whole.sign_off(machine)
        await self.carry_out()
        await self.starters.close()
        leftovers.tidy(self.starters.execute, self.starters.cgroup, unused_seconds=0)
        if machine.attempts or machine.results:
            log.warning(
                "stopping with results still to report", count=len(machine.attempts) + len(machine.results)
            )
        else:
            await daemon.link.send([Outgoing(SCHEDD, Goodbye())])
        await daemon.link.send([Outgoing(NEGOTIATOR, Goodbye()), Outgoing(COLLECTOR, Goodbye())])

    def handle(self, item: object, now: float) -> None:
        machine = self.machine
        match item:
            case Progress():
                attempts.hear(machine, item, now)
                self.relay.stream(item.attempt, item.streamed)
            case Envelope(_, Orders() as orders):
                attempts.obey(machine, orders, now)
                for kept in orders.discarded:
                    self.in_background(leftovers.discard, self.starters.execute, machine.name, kept)
            case Envelope(_, LeaseRenewed() as renewal):
                attempts.renew(machine, renewal, now)
            case Envelope(sender, Visit() as visit, reply_to) if reply_to:
                self.relay.visit(sender, visit, reply_to)
            case ShadowHeard(attempt, away):
                attempts.note_shadow(machine, attempt, away)
            case Envelope(_, MachineOrders() as standing):
                if standing != machine.standing.orders:
                    log.info("new orders", drain=standing.drain, shutdown=standing.shutdown)
                whole.take_orders(machine, standing, now)
            case Envelope(_, Movable() as movable):
                whole.note_movable(machine, movable, now)
            case Envelope(sender, RollCall()):
                self.inventory_due |= sender.role is Role.SCHEDD
                machine.offer_due |= sender.role is Role.NEGOTIATOR
                machine.advertise_due |= sender.role is Role.COLLECTOR
            case Connected():
                self.connected = self.inventory_due = machine.offer_due = machine.advertise_due = True
            case Published(script, tag, publication):
                whole.publish(machine, script, tag, publication, now)
            case Stop(haste):
                log.info("stopping", haste=haste.name.lower(), jobs=len(machine.attempts))
                whole.stop(machine, haste, now)
            case Exception():
                raise item

    def in_background(self, work: Callable[..., None], *arguments: object) -> None:
        self.background.start(anyio.to_thread.run_sync(work, *arguments))

    async def reconfigure(self) -> None:
        if cause := self.choose_execute():
            log.error("keeping the old EXECUTE folder", cause=cause)
        settings, now = self.daemon.settings, time.time()
        whole.configure(self.machine, settings, self.read(now), now)
        self.poll_at = min(self.poll_at, time.monotonic() + settings.polling_seconds)
        await self.cron.configure(settings.cron)
        self.background.start(self.equip_again())

    async def equip_again(self) -> None:
        await self.equip()
        # So that the loop says what has changed.
        self.daemon.inbox.put(None)

    def keep_time(self, clock: float) -> None:
        machine, now = self.machine, time.time()
        if clock >= self.poll_at:
            self.poll_at = clock + machine.settings.polling_seconds
            whole.poll(machine, self.read(now), now)
            self.starters.retire_idle()
        if clock >= self.tidy_at:
            self.tidy_at = clock + _TIDY_SECONDS
            self.in_background(leftovers.tidy, self.starters.execute, self.starters.cgroup)
        if now >= machine.due:
            whole.meet_deadlines(machine, now)
        if clock >= self.repeat_at:
            machine.unreported |= dict.fromkeys(self.overdue.intersection(machine.results))
            self.overdue, self.repeat_at = set(machine.results), math.inf
        if machine.results and self.repeat_at == math.inf:
            self.repeat_at = clock + _REPEAT_SECONDS / 2

    async def carry_out(self) -> None:
        instructions = self.machine.take_instructions()
        self.starters.carry_out([each for each in instructions if not isinstance(each, Store)])
        if stores := [each for each in instructions if isinstance(each, Store)]:
            try:
                await anyio.to_thread.run_sync(
                    replace_durably, self.standing_file, msgspec.json.encode(stores[-1].standing)
                )
            except OSError as error:
                # A full disk is a common reason for a drain, and the negotiator repeats its orders.
                log.error("cannot store the pool's orders", cause=str(error))

    async def speak(self, clock: float) -> None:
        if not self.connected:
            return
        machine, outgoing, now = self.machine, [], time.time()
        self.report_at = math.inf
        if self.inventory_due:
            kept = leftovers.kept_results(self.starters.execute, machine.name)
            outgoing.append(Outgoing(SCHEDD, attempts.inventory(machine, kept)))
        elif machine.unreported and (seconds := attempts.seconds_to_report(machine, now)):
            self.report_at = clock + seconds
        elif report := attempts.report(machine):
            outgoing.append(Outgoing(SCHEDD, report))
        if machine.settings.shared_pool and (self.inventory_due or clock >= self.renewed_at + _RENEW_SECONDS):
            self.renewed_at = clock
            outgoing.append(Outgoing(SCHEDD, RenewLease(time.clock_gettime(time.CLOCK_BOOTTIME))))
        self.inventory_due = False
        # An offer that cannot confirm the orders yet would only make the negotiator repeat them.
        if (machine.offer_due and not machine.in_flight) or clock >= self.offered_at + HEARTBEAT_SECONDS:
            if machine.offer_due or clock >= self.offer_made_at + _OFFER_LIFE_SECONDS:
                self.offer, self.offer_made_at = ads.offer(machine), clock
            machine.offer_due, self.offered_at = False, clock
            outgoing.append(Outgoing(NEGOTIATOR, self.offer))
        if machine.advertise_due and self.advertise_at == math.inf:
            # A job that is starting needs the cores more than the collector does.
            soonest = clock + attempts.seconds_young(machine, now)
            self.advertise_at = max(soonest, self.advertised_at + _ADVERTISE_SECONDS)
        if clock >= min(self.advertise_at, self.advertised_at + HEARTBEAT_SECONDS):
            machine.advertise_due, self.advertised_at, self.advertise_at = False, clock, math.inf
            outgoing.append(Outgoing(COLLECTOR, ads.advertise(machine, now)))
        await self.daemon.link.send(outgoing)
        if not self.ready:
            self.ready = True
            await self.daemon.link.flush()
            self.daemon.tell_master(Ready())

    def give_up_at(self, clock: float) -> float:
        """When to exit, as things stand."""
        machine, haste = self.machine, self.machine.haste
        if haste and not machine.attempts and not machine.results:
            # An order from before a restart is not done until the negotiator can hear that it is.
            return clock if self.connected or machine.stop else math.inf
        if haste is not Haste.FAST:
            self.fast_since = self.jobless_since = math.inf
            return math.inf
        self.fast_since = min(self.fast_since, clock)
        if not machine.attempts:
            self.jobless_since = min(self.jobless_since, clock)
        return min(self.fast_since + _FAST_JOBS_SECONDS, self.jobless_since + _FAST_RESULTS_SECONDS)


def _read_standing(path: Path) -> Standing | None:
    try:
        standing = msgspec.json.decode(path.read_bytes(), type=Standing)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise RoostError(
            f"cannot read {path}: {error}; remove it, and the pool sends its orders again"
        ) from None
    require_format(path, standing.format, STANDING_FORMAT)
    return standing
