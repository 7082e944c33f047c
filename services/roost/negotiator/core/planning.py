"""One pass over all that waits: first what was promised, then everyone in turn."""

from collections import Counter
from heapq import heapify, heappop, heappush

from roost.negotiator.core import limits, preemption, recalls, reservations, seating
from roost.negotiator.core.draft import Draft
from roost.negotiator.core.grounds import Newcomer, may_preempt
from roost.negotiator.core.model import CPUS, GPUS, Earmark, Kind
from roost.negotiator.core.room import available, free_devices, is_usable
from roost.negotiator.core.shares import Submitter
from roost.wire.jobs import JobId

# Keeps a pass, and the message that it makes, short. What is left over is done by the next.
_MAX_STARTS = 2000
# How far down one submitter's line blocked jobs may preempt, reserve and have claims recalled.
_MAX_BLOCKED_PER_SUBMITTER = 50


def plan(draft: Draft) -> None:
    _Pass(draft).run()


class _Pass:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._pool = draft.pool
        # How many jobs of each kind, best first, this pass has already provided for.
        self._served: Counter[Kind] = Counter()
        self._priorities: dict[Kind, list[int]] = {}
        self._blocked: list[Newcomer] = []
        self._blocked_count: Counter[Submitter] = Counter()

    def run(self) -> None:
        pool = self._pool
        pool.divide_quotas()
        for submitter in {kind.submitter for kind in pool.kinds.values()}:
            pool.shares.refresh(submitter)
        self._drop_unsound_reservations()
        self._find_wanted_gpus()
        seating.resume_paused(self._draft)
        self._serve_earmarks()
        self._serve_reservations()
        self._serve_in_turn()
        preemption.reprieve_unneeded(self._draft)
        recalls.recall_contested(self._draft)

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
            kind = reservation.kind
            if not kind.lines or not reservations.is_sound(self._pool, reservation) or self._is_limited(kind):
                reservations.cancel(self._pool, reservation)

    def _find_wanted_gpus(self) -> None:
        pool = self._pool
        pool.gpus_wanted = {}
        for kind in pool.waiting.values() if pool.with_idle_gpus else ():
            request = kind.requests[0]
            if kind.parallel or not request.ad.lookup("requestgpus") or self._is_limited(kind):
                continue
            for slot in pool.with_idle_gpus:
                fit = pool.matcher.fit(request, slot)
                if not fit or GPUS not in fit.need or slot.reservation or not is_usable(pool, slot):
                    continue
                idle = len(free_devices(kind, slot, fit)) if fit.devices else slot.free(GPUS)
                kept = slot.free(GPUS) * pool.settings.cores_per_idle_gpu
                fits = all(available(slot, name) >= n for name, n in fit.need.items() if name != CPUS)
                if fits and fit.need[GPUS] <= idle and fit.need[CPUS] <= kept:
                    pool.gpus_wanted[slot] = None

    def _serve_earmarks(self) -> None:
        pool, draft = self._pool, self._draft
        deserved: list[tuple[Earmark, Newcomer]] = []
        for earmark in sorted(pool.earmarks, key=lambda earmark: -earmark.floor):
            newcomer = self._next(earmark.kind)
            open_still = all(slot.machine.open and slot.total for slot, _ in earmark.seats)
            if newcomer and newcomer.priority > earmark.floor and open_still:
                self._served[earmark.kind] += 1
                deserved.append((earmark, newcomer))
            else:
                pool.book_earmark(earmark, -1)
        # Each takes the room made for it before any looks elsewhere, or one would take another's.
        waiting = []
        for earmark, newcomer in reversed(deserved):
            pool.book_earmark(earmark, -1)
            if not seating.start_at(draft, newcomer, earmark.seats):
                pool.book_earmark(earmark, 1)
                waiting.append((earmark, newcomer))
        for earmark, newcomer in reversed(waiting):
            pool.book_earmark(earmark, -1)
            if seating.start(draft, newcomer):
                continue
            if any(slot.leaving for slot, _ in earmark.seats):
                pool.book_earmark(earmark, 1)
            else:
                self._served[earmark.kind] -= 1

    def _serve_reservations(self) -> None:
        pool, draft = self._pool, self._draft
        for reservation in list(pool.reservations):
            kind = reservation.kind
            newcomer = self._next(kind)
            if newcomer is None or self._is_limited(kind):
                reservations.cancel(pool, reservation)
                continue
            usable = all(is_usable(pool, slot) for slot in reservation.needs)
            if seating.start(draft, newcomer) or (
                usable and seating.start_at(draft, newcomer, reservation.seats)
            ):
                draft.depends_on(kind, newcomer.priority)
                self._served[kind] += 1
                reservations.cancel(pool, reservation)
            elif pool.now >= reservation.review_at:
                reservations.review(pool, reservation)

    def _serve_in_turn(self) -> None:
        lines: dict[Submitter, list[tuple[int, JobId, int]]] = {}
        for kind in self._pool.waiting.values():
            if newcomer := self._next(kind):
                lines.setdefault(kind.submitter, []).append(_place_in_line(newcomer))
        for line in lines.values():
            heapify(line)
        while lines and len(self._draft.proposed) < _MAX_STARTS:
            submitter = min(lines, key=Submitter.turn)
            line = lines[submitter]
            newcomer = self._next(kind := self._pool.kinds[heappop(line)[2]])
            assert newcomer
            if self._serve(newcomer):
                self._served[kind] += 1
                if following := self._next(kind):
                    heappush(line, _place_in_line(following))
            if not line:
                del lines[submitter]

    def _serve(self, newcomer: Newcomer) -> bool:
        pool, draft, kind = self._pool, self._draft, newcomer.kind
        if limit := limits.full_limit(pool, kind):
            recalls.recall_for(draft, newcomer, lambda claim: limit in claim.kind.limits)
            return False
        if kind.local:
            started = seating.start_locally(draft, newcomer)
            if not started and (slot := pool.local_slot(kind)):
                recalls.recall_for(draft, newcomer, lambda claim: claim.slot is slot)
            return started
        if group := limits.full_group(pool, kind):
            recalls.recall_for(draft, newcomer, lambda claim: group in claim.kind.submitter.path)
            return False
        if seating.start(draft, newcomer) or seating.start_beside_gpus(draft, newcomer):
            return True
        if kind.verdict or self._blocked_count[kind.submitter] >= _MAX_BLOCKED_PER_SUBMITTER:
            return False
        if not recalls.recall_idle(draft, newcomer):
            if may_preempt(pool) and preemption.preempt(draft, newcomer):
                return True
            if kind.reservation is None:
                reservations.reserve(pool, newcomer, self._blocked)
        recalls.recall_for(draft, newcomer, lambda claim: recalls.makes_room(pool, newcomer, claim))
        self._blocked.append(newcomer)
        self._blocked_count[kind.submitter] += 1
        return False

    def _is_limited(self, kind: Kind) -> bool:
        return bool(limits.full_limit(self._pool, kind) or limits.full_group(self._pool, kind))


def _place_in_line(newcomer: Newcomer) -> tuple[int, JobId, int]:
    return -newcomer.priority, newcomer.kind.lines[newcomer.priority].oldest, newcomer.kind.id
