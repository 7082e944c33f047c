"""One pass over all that waits: first what was promised, then everyone in turn."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from heapq import heappop, heapreplace

from roost.negotiator.core import gpus, limits, preemption, recalls, reservations, seating
from roost.negotiator.core.attention import Attention
from roost.negotiator.core.draft import Draft
from roost.negotiator.core.grounds import Newcomer, may_preempt
from roost.negotiator.core.model import Claim, Earmark, Kind
from roost.negotiator.core.shares import Submitter
from roost.negotiator.core.turns import Place, Turns

# Starts and fresh judgments. It keeps a pass and its message short; the schedd's answer brings the next.
_MAX_STEPS = 1000
# How far down one submitter's line blocked jobs may preempt, reserve and have claims recalled.
_MAX_BLOCKED_PER_SUBMITTER = 50


def plan(draft: Draft, thorough: bool) -> None:
    _Pass(draft, Attention(draft.pool, thorough)).run()


class _Pass:
    def __init__(self, draft: Draft, attention: Attention) -> None:
        self._draft = draft
        self._attention = attention
        self._passed_over: list[Kind] = []
        self._pool = draft.pool
        # How many jobs of each kind, best first, this pass has already provided for.
        self._served: Counter[Kind] = Counter()
        self._priorities: dict[Kind, list[int]] = {}
        self._blocked: list[Newcomer] = []
        self._blocked_count: Counter[Submitter] = Counter()

    def run(self) -> None:
        pool = self._pool
        pool.divide_quotas()
        for submitter in {kind.submitter for kind in pool.kinds.values()} if self._attention.thorough else ():
            pool.shares.refresh(submitter)
        self._drop_unsound_reservations()
        gpus.find_wanted(pool, self._attention)
        seating.resume_paused(self._draft, self._attention.touched | pool.touched)
        self._serve_earmarks()
        self._serve_reservations()
        self._serve_in_turn()
        preemption.reprieve_unneeded(self._draft)
        recalls.recall_contested(self._draft, self._attention)

    def _next(self, kind: Kind) -> Newcomer | None:
        if kind not in self._priorities:
            self._priorities[kind] = sorted(kind.lines, reverse=True)
        skip = self._served[kind]
        for priority in self._priorities[kind]:
            line = kind.lines[priority]
            if skip < line.count:
                return Newcomer(kind, priority, None if skip else line.oldest)
            skip -= line.count
        return None

    def _drop_unsound_reservations(self) -> None:
        for reservation in list(self._pool.reservations):
            self._pool.pause()
            kind = reservation.kind
            unsound = self._attention.touches(reservation.needs) and not reservations.is_sound(
                self._pool, reservation
            )
            limited = limits.is_limited(self._pool, kind) or limits.over_quota(kind, reservation.seats)
            if not kind.lines or unsound or limited:
                reservations.cancel(self._pool, reservation)

    def _serve_earmarks(self) -> None:
        pool, draft = self._pool, self._draft
        deserved: list[tuple[Earmark, Newcomer]] = []
        for earmark in sorted(pool.earmarks, key=lambda earmark: -earmark.floor):
            pool.pause()
            newcomer = self._next(earmark.kind)
            slots = [slot for slot, _ in earmark.seats]
            if not newcomer or newcomer.priority <= earmark.floor:
                pool.book_earmark(earmark, -1, for_good=True)
            elif not (self._attention.touches(slots) or self._attention.may_start(earmark.kind)):
                self._served[earmark.kind] += 1
            elif reservations.still_suit(pool, earmark.kind, earmark.seats):
                self._served[earmark.kind] += 1
                deserved.append((earmark, newcomer))
            else:
                pool.book_earmark(earmark, -1, for_good=True)
        # Each takes the room made for it before any looks elsewhere, or one would take another's.
        waiting = []
        for earmark, newcomer in reversed(deserved):
            pool.book_earmark(earmark, -1)
            if not seating.start_at(draft, newcomer, earmark.seats):
                pool.book_earmark(earmark, 1)
                waiting.append((earmark, newcomer))
        for earmark, newcomer in reversed(waiting):
            pool.book_earmark(earmark, -1)
            started = seating.start(draft, newcomer)
            if not started and any(slot.leaving for slot, _ in earmark.seats):
                pool.book_earmark(earmark, 1)
                continue
            self._served[earmark.kind] -= not started
            for slot, _ in earmark.seats:
                pool.touch(slot, gained_room=True)

    def _serve_reservations(self) -> None:
        pool, draft = self._pool, self._draft
        for reservation in list(pool.reservations):
            pool.pause()
            kind = reservation.kind
            if not (self._attention.touches(reservation.needs) or self._attention.may_start(kind)):
                continue
            newcomer = self._next(kind)
            if newcomer is None or limits.is_limited(self._pool, kind):
                reservations.cancel(pool, reservation)
                continue
            usable = all(slot.usable for slot in reservation.needs)
            if seating.start(draft, newcomer) or (
                usable and seating.start_at(draft, newcomer, reservation.seats)
            ):
                draft.depends_on(kind, newcomer.priority)
                self._served[kind] += 1
                reservations.cancel(pool, reservation)
            elif pool.now >= reservation.review_at:
                reservations.review(pool, reservation)

    def _serve_in_turn(self) -> None:
        pool, turns = self._pool, Turns()
        for kind in pool.waiting.values():
            pool.pause()
            if not self._attention.may_start(kind):
                self._passed_over.append(kind)
            elif newcomer := self._next(kind):
                turns.add(kind.submitter, _place_in_line(newcomer))
        proposed, last_step = self._draft.proposed, pool.matcher.judgments + _MAX_STEPS
        for line in turns:
            pool.pause()
            if proposed and len(proposed) + pool.matcher.judgments >= last_step:
                # Those not reached must not miss what has changed.
                pool.changed |= self._attention.changed
                for kind in pool.waiting.values() if self._attention.thorough else ():
                    kind.stuck = False
                return
            newcomer = line[0][3]
            following = None
            if self._serve(newcomer):
                self._served[kind := newcomer.kind] += 1
                following = self._next(kind)
            heapreplace(line, _place_in_line(following)) if following else heappop(line)

    def _serve(self, newcomer: Newcomer) -> bool:
        pool, draft, kind = self._pool, self._draft, newcomer.kind
        may_start, kind.stuck = not kind.stuck or self._attention.may_start(kind), False
        if kind.limits and (limit := limits.full_limit(pool, kind)):
            self._recall_limited(newcomer, lambda claim: limit in claim.kind.limits)
            return False
        if kind.local:
            started = seating.start_locally(draft, newcomer)
            if not started and (slot := pool.local_slot(kind)):
                self._recall_limited(newcomer, lambda claim: claim.slot is slot)
            return started
        if group := limits.full_group(pool, kind):
            self._recall_limited(newcomer, lambda claim: group in claim.kind.submitter.path)
            return False
        if may_start and (seating.start(draft, newcomer) or gpus.take_back_cores(draft, newcomer)):
            return True
        kind.stuck = not kind.displacing
        if kind.verdict or self._blocked_count[kind.submitter] >= _MAX_BLOCKED_PER_SUBMITTER:
            kind.stuck, kind.pondered_at, kind.displacing = True, pool.now, False
            return False
        if self._attention.may_ponder(kind):
            kind.stuck = True
            if not recalls.recall_idle(draft, newcomer):
                if may_preempt(pool) and preemption.preempt(draft, newcomer):
                    kind.stuck, kind.displacing = False, True
                    return True
                if kind.reservation is None:
                    reservations.reserve(pool, newcomer, partial(self._ahead_of, newcomer))
            recalls.recall_for(draft, newcomer, lambda claim: recalls.makes_room(pool, newcomer, claim))
        self._blocked.append(newcomer)
        self._blocked_count[kind.submitter] += 1
        return False

    def _recall_limited(self, newcomer: Newcomer, would_help: Callable[[Claim], bool]) -> None:
        if self._attention.may_ponder(newcomer.kind):
            recalls.recall_for(self._draft, newcomer, would_help)

    def _ahead_of(self, newcomer: Newcomer) -> Iterator[Newcomer]:
        yield from self._blocked
        place = newcomer.kind.submitter.turn(), _place_in_line(newcomer)[:3]
        for other in filter(None, map(self._next, self._passed_over)):
            if not other.kind.verdict and (other.kind.submitter.turn(), _place_in_line(other)[:3]) < place:
                yield other


def _place_in_line(newcomer: Newcomer) -> Place:
    return -newcomer.priority, newcomer.kind.lines[newcomer.priority].oldest, newcomer.kind.id, newcomer
