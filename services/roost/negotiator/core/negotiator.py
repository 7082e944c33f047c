"""The negotiator as a machine with no I/O: messages and the time go in, events and messages come out.

A message is only noted when it comes. A round then takes in what was noted, and makes a pass. It may last
many turns, and nothing else changes the picture of the pool, though questions are answered from it.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from roost.formats.settings.matching import MatchSettings
from roost.negotiator.core import memory as stored
from roost.negotiator.core.barring import update_bars
from roost.negotiator.core.commands import Commands
from roost.negotiator.core.draft import Draft
from roost.negotiator.core.movable import Movability
from roost.negotiator.core.planning import plan
from roost.negotiator.core.pool import Pool
from roost.negotiator.core.questions import Questions
from roost.negotiator.core.roster import Roster
from roost.negotiator.core.slices import Slices, TimeIsUp, never
from roost.negotiator.core.verdicts import update_verdicts
from roost.wire import sharing
from roost.wire.addresses import EVERY_STARTD, SCHEDD, Address, is_local_machine
from roost.wire.bus import Envelope, Outgoing
from roost.wire.errors import RefusedError
from roost.wire.execution import RollCall
from roost.wire.logins import require_admin
from roost.wire.machines import ABSENT_SECONDS, ROLL_CALL_SECONDS, Goodbye, MachineRequest, Offer, Shutdown
from roost.wire.message import Message, Refusal
from roost.wire.placement import Proposals, QueueUpdate, Subscribe, Unsubscribed

# Time alone changes priorities, policies and reservations, so a pass is made at least this often.
_TICK_SECONDS = 1.0
_RECORD_USAGE_SECONDS = 10.0
# Each slot gets a copy of its machine's ad.
MAX_OFFERED_ATTRIBUTES = 2_000_000


@dataclass(slots=True)
class _Subscription:
    # Empty until the schedd has been asked.
    session: str = ""
    attributes: frozenset[str] = frozenset()
    updates: int = 0
    unread: list[QueueUpdate] = field(default_factory=list)
    # The picture has all the schedd's claims.
    whole: bool = False
    proposals: int = 0
    # The claims of the proposals that the schedd has yet to answer.
    unanswered: list[int] | None = None


class Negotiator:
    def __init__(self, memory: stored.Memory, settings: MatchSettings, name: str, now: float) -> None:
        """`name` must differ from that of every earlier negotiator."""
        self.memory = memory
        self._slices = Slices()
        self.pool = Pool(memory, settings, now, self._slices.pause)
        self._settings = settings
        self._name = name
        self._events: list[stored.Event] = []
        self._outgoing: list[Outgoing] = []
        self._commands = Commands(memory, self._record, now)
        self.roster = Roster(now)
        self._movability = Movability(self.pool)
        self._subscription, self._sessions = _Subscription(), 0
        self._questions = Questions()
        self._afresh = self._dirty = self._ticked = self._tidy = False
        self._now = self._tick_at = self._record_usage_at = self._roll_call_ends = now

    def connected(self, now: float) -> None:
        self._outgoing.append(Outgoing(EVERY_STARTD, RollCall()))
        self._roll_call_ends = self._tick_at = now + ROLL_CALL_SECONDS
        self._start_afresh()

    def reconfigure(self, settings: MatchSettings) -> None:
        if settings != self._settings:
            self._settings = settings
            self._start_afresh()

    def handle(self, envelope: Envelope, now: float) -> None:
        sender, message, reply_to = envelope
        self._advance(now)
        match message:
            case QueueUpdate():
                self._note_update(message)
            case Unsubscribed():
                self._start_afresh()
            case Offer() if is_local_machine(sender.name):
                # It is a user's own process. All that we take from it is that it is there.
                self.roster.note(sender.name, Offer({}, []), now)
            case Offer() if len(message.ad) * len(message.slots) > MAX_OFFERED_ATTRIBUTES:
                self._depart(sender.name, said_goodbye=False)
            case Offer():
                self._commands.take_offer(sender.name, message, now)
                self.roster.note(sender.name, message, now)
            case Goodbye():
                self._depart(sender.name, said_goodbye=True)
            case _ if reply_to:
                try:
                    self._take_request(sender, message, reply_to)
                except RefusedError as refusal:
                    self._outgoing.append(Outgoing(reply_to, Refusal(str(refusal))))

    def settle(self, now: float, time_is_up: TimeIsUp = never) -> tuple[list[stored.Event], list[Outgoing]]:
        """Does what is due, until time is up. The events must be committed before any message is sent."""
        self._advance(now)
        if not 0 < self._tick_at - now <= _TICK_SECONDS:
            self._tick()
        if self._is_behind():
            self._slices.run(self._round, time_is_up)
        if self._questions.waiting:
            is_whole = self._subscription.whole
            more_is_coming = self._is_behind() or (self._subscription.updates > 0 and not is_whole)
            self._outgoing += self._questions.answers(self.pool, now, is_whole, more_is_coming)
        outgoing = self._outgoing + self._commands.messages(now)
        decided, self._events, self._outgoing = self._events, [], []
        return decided, outgoing

    def due_at(self) -> float:
        if self._is_behind() or self._questions.due:
            return self._now
        return min(self._tick_at, self._commands.due_at() or self._tick_at)

    def finish_pool_shutdown(self, now: float) -> Shutdown | None:
        return self._commands.finish_pool_shutdown(now)

    def record_usage(self) -> None:
        if standings := self.pool.shares.changed_standings():
            self._record(stored.UsageRecorded(standings))

    def _record(self, event: stored.Event) -> None:
        stored.apply(self.memory, event)
        self._events.append(event)
        if isinstance(event, stored.DrainSet | stored.ShutdownSet):
            self.roster.reread(event.machines)
            if isinstance(event, stored.ShutdownSet) and event.whole_pool:
                self.roster.reread(self.roster.offers)

    def _advance(self, now: float) -> None:
        """A pass has one time from start to end."""
        self._now = now
        if not self._slices.unfinished:
            self.pool.advance(now)

    def _start_afresh(self) -> None:
        self._subscription, self._afresh = _Subscription(), True

    def _note_update(self, update: QueueUpdate) -> None:
        subscription = self._subscription
        if not subscription.session or update.session != subscription.session:
            return
        if update.number != subscription.updates:
            self._start_afresh()
            return
        subscription.updates += 1
        subscription.unread.append(update)
        for suspect in update.suspects:
            case = stored.Accusation(suspect.reason, self._now + self._settings.set_aside_seconds)
            self._record(stored.MachineSetAside(suspect.machine, suspect.owner, case))

    def _depart(self, name: str, said_goodbye: bool) -> None:
        self._commands.take_departure(name, said_goodbye)
        self.roster.drop(name)

    def _take_request(self, caller: Address, request: Message, reply_to: str) -> None:
        if isinstance(request, MachineRequest):
            require_admin(caller)
            self._commands.take_request(caller.name, request, reply_to, self._now)
            return
        self._questions.check_room()
        if isinstance(request, sharing.AdjustShare):
            require_admin(caller)
            submitter, self._dirty = self.pool.shares.submitter(request.submitter), True
            if request.factor is not None:
                self._record(stored.FactorSet(caller.name, submitter.name, request.factor))
            if request.forget_usage:
                submitter.standing = stored.Standing(self._now)
                self._record(stored.UsageRecorded({submitter.name: submitter.standing}))
        self._questions.waiting.append((Envelope(caller, request, reply_to), self._now))

    def _tick(self) -> None:
        now = self._now
        if now - self._tick_at > ABSENT_SECONDS / 2:
            # After a sleep of the whole host, machines are not to blame for their silence.
            self.roster.excuse_all(now)
        self._tick_at, self._dirty, self._ticked = now + _TICK_SECONDS, True, True
        for name in self.roster.silent(now):
            self._depart(name, said_goodbye=False)
        if not 0 < self._record_usage_at - now <= _RECORD_USAGE_SECONDS:
            self._record_usage_at, self._tidy = now + _RECORD_USAGE_SECONDS, True
            self.record_usage()

    def _is_behind(self) -> bool:
        subscription = self._subscription
        noted = self._afresh or self._tidy or self.roster.unread or subscription.unread
        return bool(noted or self._slices.unfinished or self._may_propose())

    def _may_propose(self) -> bool:
        return self._dirty and self._subscription.whole and self._subscription.unanswered is None

    def _round(self) -> None:
        """What comes meanwhile is left for the next, so that no stream of news can put off a pass."""
        subscription = self._subscription
        self.pool.advance(self._now)
        if self._afresh:
            self._renew_pool()
        self._take_offers()
        self._take_updates(subscription)
        if self._tidy:
            self._tidy = False
            self.pool.forget_unused()
        attributes = frozenset(self.pool.matcher.classifier.job_attributes)
        if subscription is not self._subscription:
            return
        if subscription.session and attributes <= subscription.attributes:
            if self._may_propose():
                self.pool.advance(self._now)
                self._propose(subscription)
        elif subscription.updates:
            self._start_afresh()
        else:
            self._sessions += 1
            subscription.session, subscription.attributes = f"{self._name}.{self._sessions}", attributes
            self._outgoing.append(Outgoing(SCHEDD, Subscribe(subscription.session, sorted(attributes))))

    def _renew_pool(self) -> None:
        self.record_usage()
        old, self.pool = self.pool, Pool(self.memory, self._settings, self._now, self._slices.pause)
        if self._settings is old.settings:
            # Some are known only from jobs' requirements, which lead through a machine's ad and back.
            self.pool.matcher.classifier.job_attributes |= old.matcher.classifier.job_attributes
        self._movability, self._afresh = Movability(self.pool), False
        self.roster.reread(self.roster.offers)
        old.dismantle()

    def _take_offers(self) -> None:
        pool, roster = self.pool, self.roster
        for name in list(roster.unread):
            self._slices.pause()
            del roster.unread[name]
            machine, self._dirty = pool.take_offer(name, offer := roster.offers.get(name)), True
            pool.set_open(machine, offer is not None and offer.accepting and not self._is_ordered_shut(name))
            self._movability.take_offer(machine)

    def _is_ordered_shut(self, machine: str) -> bool:
        order = self._commands.order(machine)
        return bool(order.drain or order.shutdown or self.memory.pool_shutdown)

    def _take_updates(self, subscription: _Subscription) -> None:
        updates, subscription.unread = subscription.unread, []
        for update in updates:
            answered: list[int] = []
            if subscription.unanswered is not None and update.answered == subscription.proposals:
                answered, subscription.unanswered = subscription.unanswered, None
            self.pool.take_update(update, answered)
            subscription.whole, self._dirty = not update.partial, True

    def _propose(self, subscription: _Subscription) -> None:
        draft, ticked = Draft(self.pool), self._ticked
        self._dirty = self._ticked = False
        update_bars(self.pool)
        # A machine that could run a job may not have answered the roll call yet.
        update_verdicts(draft, may_despair=not 0 < self._roll_call_ends - self._now <= ROLL_CALL_SECONDS)
        plan(draft, thorough=ticked)
        # Gathered first, since a pause may take away what is to be sent.
        news = list(self._movability.news(ticked))
        if subscription is not self._subscription:
            # The settings have changed meanwhile, or the schedd has.
            return
        self._outgoing += news
        if proposals := draft.finish(subscription.session, subscription.proposals + 1):
            for move in dict.fromkeys(draft.moves):
                self._record(move)
            subscription.proposals, subscription.unanswered = proposals.number, draft.proposed
            self._outgoing.append(Outgoing(SCHEDD, self._heeding_late_orders(proposals)))

    def _heeding_late_orders(self, proposals: Proposals) -> Proposals:
        """A drain that was committed during the pass covers what the pass had granted."""
        if not (shut := set(filter(self._is_ordered_shut, self.roster.unread))):
            return proposals
        grants = [g for g in proposals.grants if shut.isdisjoint(place.machine for place in g.places)]
        return replace(proposals, grants=grants)
