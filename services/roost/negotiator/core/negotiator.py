"""The negotiator as a machine with no I/O: messages and the time go in, events and messages come out."""

import math
from collections import Counter
from collections.abc import Iterator

from roost.formats.settings.matching import MatchSettings
from roost.negotiator.core import memory as stored
from roost.negotiator.core.barring import set_aside, update_bars
from roost.negotiator.core.commands import Commands
from roost.negotiator.core.draft import Draft
from roost.negotiator.core.explanations import explain
from roost.negotiator.core.grounds import Newcomer
from roost.negotiator.core.model import Claim, Machine
from roost.negotiator.core.planning import plan
from roost.negotiator.core.pool import Pool
from roost.negotiator.core.room import room_for
from roost.negotiator.core.shares import Submitter
from roost.negotiator.core.verdicts import POSTPONED, verdict
from roost.wire import sharing
from roost.wire.addresses import EVERY_STARTD, SCHEDD, Address, Role, is_local_machine
from roost.wire.bus import Envelope, Outgoing
from roost.wire.errors import RefusedError
from roost.wire.execution import RollCall
from roost.wire.logins import require_admin
from roost.wire.machines import (
    ABSENT_SECONDS,
    ROLL_CALL_SECONDS,
    Goodbye,
    MachineRequest,
    Movable,
    Offer,
    Shutdown,
)
from roost.wire.message import Message, Refusal
from roost.wire.placement import QueueUpdate, Subscribe, Unsubscribed

# Time alone changes priorities, policies and reservations, so a pass is made at least this often.
_TICK_SECONDS = 1.0
_RECORD_USAGE_SECONDS = 10.0
# Each slot gets a copy of its machine's ad.
MAX_OFFERED_ATTRIBUTES = 2_000_000


class Negotiator:
    def __init__(self, memory: stored.Memory, settings: MatchSettings, name: str, now: float) -> None:
        """`name` must differ from that of every earlier negotiator."""
        self.memory = memory
        self.pool = Pool(memory, settings, now)
        self._name = name
        self._events: list[stored.Event] = []
        self._outgoing: list[Outgoing] = []
        self._commands = Commands(memory, self._record, now)
        self._sessions = self._updates = self._proposals = 0
        self._subscribed_to: set[str] = set()
        # The claims of the proposals that the schedd has yet to answer.
        self._unanswered: list[int] | None = None
        self._dirty = self._ticked = False
        # The machines whose policy asks whether their jobs could move.
        self._asking: dict[str, None] = {}
        self._tick_at = self._record_usage_at = self._roll_call_ends = now
        # No machine can have been silent for too long before then.
        self._absence_at = now
        self._movable: dict[int, bool] = {}

    def connected(self, now: float) -> None:
        self._outgoing.append(Outgoing(EVERY_STARTD, RollCall()))
        self._roll_call_ends = self._tick_at = now + ROLL_CALL_SECONDS
        self._subscribe(self.pool.settings, now)

    def reconfigure(self, settings: MatchSettings, now: float) -> None:
        if settings != self.pool.settings:
            self._subscribe(settings, now)

    def handle(self, envelope: Envelope, now: float) -> None:
        sender, message, reply_to = envelope
        self.pool.advance(now)
        # A heartbeat that says nothing new is no reason for a pass.
        known = self.pool.machines.get(sender.name) if isinstance(message, Offer) else None
        self._dirty |= known is None or known.offer != message
        match message:
            case QueueUpdate():
                self._take_update(message, now)
            case Unsubscribed():
                self._subscribe(self.pool.settings, now)
            case Offer() if is_local_machine(sender.name):
                # It is a user's own process. All that we take from it is that it is there.
                self.pool.take_offer(sender.name, Offer({}, []))
            case Offer() if len(message.ad) * len(message.slots) > MAX_OFFERED_ATTRIBUTES:
                self._depart(sender.name, said_goodbye=False)
            case Offer():
                self._commands.take_offer(sender.name, message, now)
                self._set_open(machine := self.pool.take_offer(sender.name, message))
                # It may have restarted, and forgotten which of its jobs could move.
                for slot in machine.slots.values() if message.asks_if_movable else ():
                    for number in slot.claims:
                        self._movable.pop(number, None)
            case Goodbye():
                self._depart(sender.name, said_goodbye=True)
            case _ if reply_to:
                try:
                    reply = self._answer(sender, message, reply_to, now)
                except RefusedError as refusal:
                    reply = Refusal(str(refusal))
                self._outgoing += [Outgoing(reply_to, reply)] if reply else []

    def settle(self, now: float) -> tuple[list[stored.Event], list[Outgoing]]:
        """Does all that is due. The events must be committed before any of the messages is sent."""
        self.pool.advance(now)
        if not 0 < self._tick_at - now <= _TICK_SECONDS:
            self._tick(now)
        if not self.pool.matcher.classifier.job_attributes <= self._subscribed_to:
            self._subscribe(self.pool.settings, now)
        if self._dirty and self._updates and self._unanswered is None:
            self._dirty = False
            self._propose(now)
        outgoing = self._outgoing + self._commands.messages(now)
        decided, self._events, self._outgoing = self._events, [], []
        return decided, outgoing

    def due_at(self) -> float:
        return min(self._tick_at, self._commands.due_at() or self._tick_at)

    def finish_pool_shutdown(self, now: float) -> Shutdown | None:
        return self._commands.finish_pool_shutdown(now)

    def record_usage(self) -> None:
        if standings := self.pool.shares.changed_standings():
            self._record(stored.UsageRecorded(standings))

    @property
    def _session(self) -> str:
        return f"{self._name}.{self._sessions}"

    def _record(self, event: stored.Event) -> None:
        stored.apply(self.memory, event)
        self._events.append(event)

    def _subscribe(self, settings: MatchSettings, now: float) -> None:
        """Starts a fresh picture of the queue, keeping only the machines' offers."""
        self.record_usage()
        old, self.pool = self.pool, Pool(self.memory, settings, now)
        if settings is old.settings:
            # Some are known only from jobs' requirements, which lead through a machine's ad and back.
            self.pool.matcher.classifier.job_attributes |= old.matcher.classifier.job_attributes
        for machine in old.machines.values():
            if machine.offer:
                self._set_open(fresh := self.pool.take_offer(machine.name, machine.offer))
                fresh.heard_at = machine.heard_at
        self._sessions += 1
        self._updates, self._proposals, self._unanswered, self._movable = 0, 0, None, {}
        self._subscribed_to = set(self.pool.matcher.classifier.job_attributes)
        self._outgoing.append(Outgoing(SCHEDD, Subscribe(self._session, sorted(self._subscribed_to))))

    def _take_update(self, update: QueueUpdate, now: float) -> None:
        if update.session != self._session:
            return
        if update.number != self._updates:
            self._subscribe(self.pool.settings, now)
            return
        self._updates += 1
        answered: list[int] = []
        if self._unanswered is not None and update.answered == self._proposals:
            answered, self._unanswered = self._unanswered, None
        self.pool.take_update(update, answered)
        for suspect in update.suspects:
            case = stored.Accusation(suspect.reason, now + self.pool.settings.set_aside_seconds)
            self._record(stored.MachineSetAside(suspect.machine, suspect.owner, case))

    def _tick(self, now: float) -> None:
        # After a sleep of the whole host, machines are not to blame for their silence.
        slept = now - self._tick_at > ABSENT_SECONDS / 2
        self._tick_at, self._dirty, self._ticked = now + _TICK_SECONDS, True, True
        if slept or not 0 < self._absence_at - now <= ABSENT_SECONDS:
            self._drop_the_silent(now, slept)
        if not 0 < self._record_usage_at - now <= _RECORD_USAGE_SECONDS:
            self.pool.forget_unused()
            self._record_usage_at = now + _RECORD_USAGE_SECONDS
            self.record_usage()

    def _drop_the_silent(self, now: float, slept: bool) -> None:
        earliest = now
        for machine in [machine for machine in self.pool.machines.values() if machine.offer]:
            if slept:
                machine.heard_at = now
            elif now - machine.heard_at > ABSENT_SECONDS:
                self._depart(machine.name, said_goodbye=False)
            else:
                earliest = min(earliest, machine.heard_at)
        self._absence_at = earliest + ABSENT_SECONDS

    def _depart(self, name: str, said_goodbye: bool) -> None:
        self._commands.take_departure(name, said_goodbye)
        self._set_open(self.pool.take_offer(name, None))

    def _set_open(self, machine: Machine) -> None:
        order, offer = self._commands.order(machine.name), machine.offer
        ordered_shut = order.drain or order.shutdown or self.memory.pool_shutdown
        self.pool.set_open(machine, offer is not None and offer.accepting and not ordered_shut)
        self._asking.pop(machine.name, None)
        if offer and offer.asks_if_movable:
            self._asking[machine.name] = None

    def _propose(self, now: float) -> None:
        pool, draft = self.pool, Draft(self.pool)
        update_bars(pool)
        for kind in pool.waiting.values():
            if kind.judged_for != pool.matcher.version:
                found = verdict(pool, kind)
                # A machine that could run it may not have answered the roll call yet.
                if not found or not 0 < self._roll_call_ends - now <= ROLL_CALL_SECONDS:
                    kind.judged_for = -1 if found == POSTPONED else pool.matcher.version
                    if found != kind.verdict:
                        kind.verdict = draft.verdicts[kind.id] = found
        plan(draft, thorough=self._ticked)
        self._ticked = False
        for move in dict.fromkeys(draft.moves):
            self._record(move)
        self._tell_movable()
        if proposals := draft.finish(self._session, self._proposals + 1):
            self._proposals += 1
            self._unanswered = draft.proposed
            self._outgoing.append(Outgoing(SCHEDD, proposals))

    def _tell_movable(self) -> None:
        told, self._movable = self._movable, {}
        for machine in filter(None, map(self.pool.machines.get, self._asking)):
            if machine.offer and machine.offer.asks_if_movable:
                claims = {n: c for slot in machine.slots.values() for n, c in slot.claims.items()}
                answers = {n: self._is_movable(c) for n, c in claims.items() if n <= self.pool.newest_claim}
                self._movable |= answers
                if not answers.items() <= told.items():
                    self._outgoing.append(Outgoing(Address(Role.STARTD, machine.name), Movable(answers)))

    def _is_movable(self, claim: Claim) -> bool:
        pool, request = self.pool, claim.kind.requests[0]
        return not claim.kind.parallel and any(
            room_for(pool, Newcomer(claim.kind, claim.view.priority), request, slot, fit)
            for slot in pool.with_room(request)
            if slot.machine is not claim.slot.machine
            if (fit := pool.matcher.fit(request, slot))
        )

    def _answer(self, caller: Address, request: Message, reply_to: str, now: float) -> Message | None:
        pool = self.pool
        if isinstance(request, sharing.ExplainWait):
            kind = pool.kinds.get(request.shape)
            if kind is None or (caller.role is Role.USER and caller.name != kind.owner):
                return sharing.Obstacles([])
            return sharing.Obstacles(list(explain(pool, kind, request.priority, request.job)))
        if isinstance(request, sharing.ListSetAside):
            return sharing.SetAsideMachines(list(self._set_aside(caller, now)))
        if not isinstance(request, sharing.ListShares):
            require_admin(caller)
        if isinstance(request, MachineRequest):
            self._commands.take_request(caller.name, request, reply_to, now)
            for machine in pool.machines.values():
                self._set_open(machine)
            return None
        if isinstance(request, sharing.AdjustShare):
            submitter = pool.shares.submitter(request.submitter)
            if request.factor is not None:
                self._record(stored.FactorSet(caller.name, submitter.name, request.factor))
            if request.forget_usage:
                submitter.standing = stored.Standing(now)
                self._record(stored.UsageRecorded({submitter.name: submitter.standing}))
        return self._shares()

    def _set_aside(self, caller: Address, now: float) -> Iterator[sharing.SetAside]:
        for machine, owners in set_aside(self.memory, now).items():
            owner, case = max(self.memory.set_aside[machine].items(), key=lambda entry: entry[1].until)
            private = caller.role is Role.USER and caller.name != owner
            reason = "it fails jobs that succeed elsewhere" if private else case.reason
            yield sharing.SetAside(machine, owner if owners else "", reason, case.until - now)

    def _shares(self) -> sharing.Shares:
        pool, rows = self.pool, []
        pool.divide_quotas()
        waiting: Counter[Submitter] = Counter()
        for kind in pool.waiting.values():
            waiting[kind.submitter] += sum(line.count for line in kind.lines.values())
        for name, one in pool.shares.submitters.items():
            pool.shares.refresh(one)
            standing = one.standing
            share = (
                name,
                one.group,
                standing.real_priority,
                one.factor,
                round(one.account.use, 6),
                waiting[one],
            )
            rows.append(
                sharing.SubmitterShare(*share, standing.used_seconds, standing.first_used, standing.last_used)
            )
        rows.sort(key=lambda row: row.real_priority * row.factor)
        groups = [
            sharing.GroupShare(g.name, g.quota, g.cap == math.inf, round(g.use, 6))
            for g in pool.shares.groups.values()
        ]
        return sharing.Shares(rows, groups)
