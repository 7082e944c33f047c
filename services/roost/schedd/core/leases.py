"""Gives up the attempts of a worker that has been silent for longer than their leases.

Time counts only while the schedd is awake, so a clock that jumps or a host that sleeps ends no lease. A
lapse is journalled a margin before it is acted on: that cannot be done while the bus is away, and the
reconnection grants every lease afresh.
"""

from dataclasses import dataclass

from roost.schedd.core import events
from roost.schedd.core.books import Books
from roost.schedd.core.dispatch import Dispatcher
from roost.wire.addresses import Address, Role
from roost.wire.bus import Outgoing
from roost.wire.jobs import AttemptId
from roost.wire.leases import LeaseRenewed, LeasesExtended, lease_seconds
from roost.wire.machines import CONFIRM_SECONDS, HEARTBEAT_SECONDS

_CHECK_SECONDS = 1.0
_LONGEST_STEP_SECONDS = 5.0
_SILENT_SECONDS = 1.5 * HEARTBEAT_SECONDS
# Allows for a worker whose clock runs slow.
_DRIFT = 1.001
_RECORD_EXTENSION_SECONDS = 60.0
# Attempts. A whole pool may fall silent together.
_REVIEWED_AT_ONCE = 1000


@dataclass(slots=True)
class _Pending:
    reply_to: str
    unconfirmed: set[str]
    deadline: float


class Leases:
    """Its own times are seconds awake."""

    def __init__(self, books: Books, dispatcher: Dispatcher) -> None:
        self._books = books
        self._dispatcher = dispatcher
        self._awake = self._connected_at = self._checked_at = 0.0
        self._now = books.now
        self._extended_until = books.queue.lease_extension_seconds
        self._heard_at: dict[str, float] = {}
        # For each silent machine: when to look at it again, and when each lease was seen to have lapsed.
        self._silent: dict[str, tuple[float, dict[AttemptId, float]]] = {}
        self._renewals: dict[str, float] = {}
        self._pending: list[_Pending] = []

    def connected(self) -> None:
        self._connected_at = self._awake + _LONGEST_STEP_SECONDS
        self._silent.clear()

    def renew(self, machine: str, sent_at: float) -> None:
        books = self._books
        if machine not in books.queue.leaseholders:
            books.record(events.LeaseTaken(books.now, machine))
        self._heard_at[machine], self._renewals[machine] = self._advance(), sent_at
        self._silent.pop(machine, None)
        books.silent_since.pop(machine, None)
        for pending in self._pending:
            pending.unconfirmed.discard(machine)

    def extend(self, by: str, seconds: float, reply_to: str) -> None:
        books = self._books
        if self._advance() + seconds > self._extended_until and seconds:
            self._extended_until = self._awake + seconds
            books.record(events.LeasesProlonged(books.now, by, seconds))
            self._silent.clear()
        busy = books.queue.leaseholders.keys() & books.claims.by_machine
        if reply_to:
            self._pending.append(
                _Pending(reply_to, busy if seconds else set(), self._awake + CONFIRM_SECONDS)
            )

    def due_at(self) -> float | None:
        queue = self._books.queue
        if not (queue.leaseholders or queue.lease_extension_seconds):
            return None
        return self._now + self._checked_at + _CHECK_SECONDS - self._awake

    def expire(self) -> None:
        books = self._books
        if self._advance() < self._checked_at + _CHECK_SECONDS:
            return
        self._checked_at = self._awake
        stored, left = books.queue.lease_extension_seconds, self._extension_left()
        if stored - left >= _RECORD_EXTENSION_SECONDS or (stored and not left):
            books.record(events.LeasesProlonged(books.now, "the schedd", left))
        reviewed = 0
        for machine in [name for name in books.claims.by_machine if name in books.queue.leaseholders]:
            since = max(self._heard_at.get(machine, 0.0), self._connected_at)
            if self._awake - since > _SILENT_SECONDS:
                books.silent_since.setdefault(machine, books.now - (self._awake - since))
                reviewed += self._review(machine, max(since, self._extended_until))
                if reviewed >= _REVIEWED_AT_ONCE:
                    self._checked_at -= _CHECK_SECONDS
                    return

    def messages(self) -> list[Outgoing]:
        """To be sent after the orders that were decided with them."""
        left, due = self._extension_left(), []
        for machine, sent_at in self._renewals.items():
            renewed = LeaseRenewed(sent_at, self._attempts(machine), left)
            due.append(Outgoing(Address(Role.STARTD, machine), renewed))
        self._renewals.clear()
        for pending in [p for p in self._pending if not p.unconfirmed or self._awake >= p.deadline]:
            self._pending.remove(pending)
            due.append(Outgoing(pending.reply_to, LeasesExtended(left, sorted(pending.unconfirmed))))
        return due

    def _advance(self) -> float:
        self._awake += min(max(0.0, self._books.now - self._now), _LONGEST_STEP_SECONDS)
        self._now = self._books.now
        return self._awake

    def _extension_left(self) -> float:
        return max(0.0, self._extended_until - self._awake)

    def _attempts(self, machine: str) -> list[AttemptId]:
        return [
            claim.job.attempt_id(claim.node)
            for claim in self._books.claims.by_machine.get(machine, {}).values()
            if claim.job and claim.job.attempt and not claim.job.attempt.runs[claim.node].ending
        ]

    def _review(self, machine: str, since: float) -> int:
        """Gives the number of attempts that it looked at."""
        books, awake = self._books, self._awake
        review_at, lapsed = self._silent.get(machine) or (0.0, {})
        if awake < review_at:
            return 0
        review_at = awake + _SILENT_SECONDS
        for attempt in (attempts := self._attempts(machine)):
            job = books.queue.job(attempt)
            assert job
            ends_at = since + _DRIFT * lease_seconds(books.ad(job).lookup("jobleaseduration"))
            if awake < ends_at:
                review_at = min(review_at, ends_at)
            elif attempt not in lapsed:
                lapsed[attempt], review_at = awake, min(review_at, awake + _CHECK_SECONDS / 2)
                books.record(events.LeaseLapsed(books.now, [job.id], machine))
            elif awake < (give_up_at := lapsed[attempt] + books.settings.lease_margin_seconds):
                review_at = min(review_at, give_up_at)
            else:
                self._dispatcher.give_up(machine, attempt, f"{machine} was silent for longer than its lease")
        self._silent[machine] = review_at, lapsed
        return len(attempts)
