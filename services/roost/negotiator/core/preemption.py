"""Makes room for a job that nothing free fits: by pausing others now, or by vacating them and waiting."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from roost.formats.settings.matching import Action
from roost.negotiator.core import seating
from roost.negotiator.core.draft import Draft
from roost.negotiator.core.grounds import Case, Newcomer, Order, case_against
from roost.negotiator.core.limits import over_quota
from roost.negotiator.core.memory import ShareMoved
from roost.negotiator.core.model import CPUS, GPUS, PROPOSED, Claim, Earmark, Fit, Request, Seat, Slot
from roost.negotiator.core.room import (
    Room,
    available,
    beside_reservation,
    free_devices,
    held_by,
    unpledged,
)
from roost.negotiator.core.shares import Account, is_fairer, rivals
from roost.negotiator.core.victims import slots_to_weigh
from roost.wire.jobs import Resources, VacateCode

# Stands for the right to cores, beside the resources themselves.
_PLEDGE = "pledge"
# Stands for the GPUs that would do, where a slot's differ.
_SUITABLE = "suitable GPUs"
# Where more slots could serve than are all weighed.
_LOOKS_PAST_A_CHOICE = 20


class Choice(NamedTuple):
    # The order of the worst victim, the work at stake, and how many victims there are.
    cost: tuple[Order, float, int]
    seat: Seat
    victims: list[Case]
    # Those already being vacated, whose room it counts on.
    awaited: list[Case]


def preempt(draft: Draft, newcomer: Newcomer) -> bool:
    """Nobody gives way unless the newcomer then fits whole."""
    cases: list[Case] = []
    pausing = _Choices(draft, newcomer, "pause")

    def by_pausing(request: Request) -> Seat | None:
        choice = pausing.cheapest(request)
        for case in choice.victims if choice else ():
            cases.append(case)
            draft.pause(case.claim, _reason(newcomer, case))
        return choice.seat if choice else None

    if not seating.start(draft, newcomer, by_pausing):
        cases.clear()
        if not _vacate_for(draft, newcomer, cases):
            return False
    draft.depends_on(newcomer.kind, newcomer.priority)
    for case in cases:
        if case.ground == "fairshare":
            winner, loser = rivals(newcomer.kind.submitter, case.claim.kind.submitter)
            draft.moves.append(ShareMoved(draft.pool.now, winner.name, loser.name))
    return True


def reprieve_unneeded(draft: Draft) -> None:
    """Cancels the retirement of jobs whose room nobody waits for any longer, the best of them first."""
    pool = draft.pool
    for slot in list(pool.with_leaving):
        pool.pause()
        for claim in sorted(slot.leaving.values(), key=lambda claim: -claim.view.priority):
            nodes = _nodes(claim)
            if claim.view.preempted and claim.view.id in slot.leaving and all(map(_is_spare, nodes)):
                for node in nodes:
                    draft.reprieve(node)


def _is_spare(claim: Claim) -> bool:
    slot = claim.slot
    coming = held_by(other for other in slot.leaving.values() if other.view.id != claim.view.id)
    if slot.earmarked[GPUS] and slot.devices and GPUS in claim.holds:
        # Other GPUs may be free, and of no use to the newcomer.
        return False
    return all(slot.free[name] + coming[name] >= amount for name, amount in slot.earmarked.items() if amount)


def _nodes(claim: Claim) -> list[Claim]:
    return (
        [c for c in claim.kind.claims.values() if c.view.job == claim.view.job]
        if claim.kind.parallel
        else [claim]
    )


def _vacate_for(draft: Draft, newcomer: Newcomer, cases: list[Case]) -> bool:
    pool, checkpoint = draft.pool, draft.checkpoint()
    seats: dict[int, Seat] = {}
    steps: list[Earmark] = []
    floor, vacating = -math.inf, _Choices(draft, newcomer, "vacate")
    for node, request in seating.nodes_of(pool, newcomer.kind):
        choice = vacating.cheapest(request)
        if choice is None:
            break
        for case in choice.victims:
            code = VacateCode.RANK if case.ground == "rank" else VacateCode.PRIORITY
            for claim in _nodes(case.claim):
                draft.vacate(claim, _reason(newcomer, case), code)
        cases += choice.victims
        own = [
            c for c in (*choice.victims, *choice.awaited) if c.claim.kind.submitter is newcomer.kind.submitter
        ]
        floor = max([floor, *(case.claim.view.priority for case in own if case.ground == "jobprio")])
        seats[node] = choice.seat
        # Booked node by node, so that each sees what the others have taken.
        steps.append(step := Earmark(newcomer.kind, [choice.seat], floor))
        pool.book_earmark(step, 1)
        draft.on_roll_back(partial(pool.book_earmark, step, -1))
    else:
        if not over_quota(newcomer.kind) and any(seat.slot.leaving for seat in seats.values()):
            for step in steps:
                pool.book_earmark(step, -1)
            pool.book_earmark(Earmark(newcomer.kind, [seats[node] for node in sorted(seats)], floor), 1)
            return True
    draft.roll_back(checkpoint)
    return False


class _Choices:
    """The cheapest room for one node after another. A slot is weighed once, and not for every node."""

    def __init__(self, draft: Draft, newcomer: Newcomer, action: Action) -> None:
        self._draft, self._newcomer, self._action = draft, newcomer, action
        self._choose = _pause_choice if action == "pause" else _vacate_choice
        self._known: dict[Request, dict[Slot, Choice | None]] = {}

    def cheapest(self, request: Request) -> Choice | None:
        known, fresh = self._known.setdefault(request, {}), set()
        best, patience = _cheapest(known), _LOOKS_PAST_A_CHOICE
        for (order, work), slot in slots_to_weigh(self._draft, self._newcomer, request, self._action):
            if best and order:
                # More looks could only find a little less work to lose, or a somewhat richer loser.
                by_share = any(case.ground == "fairshare" for case in best.victims[-1:])
                patience -= best.cost[0] <= order or (by_share and best.cost[0][:2] == order[:2])
                if best.cost <= (order, work, 1) or patience < 0:
                    break
            if slot not in known:
                fresh.add(slot)
                known[slot] = choice = self._weigh(request, slot)
                best = choice if choice and (best is None or choice.cost < best.cost) else best
        while best and (slot := best.seat.slot) not in fresh:
            # Shares have moved with each node since it was weighed.
            fresh.add(slot)
            known[slot] = self._weigh(request, slot)
            best = _cheapest(known)
        if best:
            for slot in (
                best.seat.slot,
                *(node.slot for case in best.victims for node in _nodes(case.claim)),
            ):
                for choices in self._known.values():
                    choices.pop(slot, None)
        return best

    def _weigh(self, request: Request, slot: Slot) -> Choice | None:
        pool, newcomer = self._draft.pool, self._newcomer
        pool.pause()
        fit = pool.matcher.fit(request, slot)
        if fit and slot.usable and _spares_reservation(newcomer, slot, fit):
            return self._choose(self._draft, newcomer, request, Seat(slot, fit))
        return None


def _cheapest(choices: dict[Slot, Choice | None]) -> Choice | None:
    return min(filter(None, choices.values()), key=lambda choice: choice.cost, default=None)


def _spares_reservation(newcomer: Newcomer, slot: Slot, fit: Fit) -> bool:
    """Only a job with the better claim to it may preempt its way into reserved room."""
    reservation = slot.reservation
    if reservation is None or reservation.kind is newcomer.kind:
        return True
    mine, theirs = newcomer.kind.submitter, reservation.kind.submitter
    ahead = newcomer.priority > max(reservation.kind.lines) if mine is theirs else mine.turn() < theirs.turn()
    return ahead or beside_reservation(slot, reservation, fit.need) is Room.OWN


def _pause_choice(draft: Draft, newcomer: Newcomer, request: Request, seat: Seat) -> Choice | None:
    slot, fit = seat
    lacking = {name: amount - available(slot, name) for name, amount in fit.need.items()}
    lacking[_SUITABLE] = fit.need[GPUS] - len(free_devices(newcomer.kind, slot, fit)) if fit.devices else 0
    if any(amount > 0 for name, amount in lacking.items() if name != CPUS):
        return None
    lacking[_PLEDGE] = fit.need[CPUS] - unpledged(draft.pool, newcomer, request, slot, fit)
    running = (c for c in slot.claims.values() if c.on_cores and c.kind.pausable and not c.view.leaving)
    # One that is only about to resume loses nothing by staying paused, whatever the action.
    cases = [
        case
        for case in _cases(draft, newcomer, request, seat, running)
        if case.action != "vacate" or draft.is_resuming(case.claim)
    ]
    return _choose(draft, newcomer, seat, cases, [], lacking, lambda claim: {CPUS: claim.cores})


def _vacate_choice(draft: Draft, newcomer: Newcomer, request: Request, seat: Seat) -> Choice | None:
    slot, fit = seat
    cases = _cases(draft, newcomer, request, seat, slot.claims.values())
    awaited = [case for case in cases if case.claim.view.preempted]
    cases = [case for case in cases if case.action != "pause" and not case.claim.view.leaving]
    # It may not count on a job that is vacated for someone else, and that would otherwise be reprieved.
    going = [claim for claim in slot.leaving.values() if not claim.view.preempted]
    for_others = [
        c for c in slot.leaving.values() if c.view.preempted and all(a.claim is not c for a in awaited)
    ]
    coming, spoken_for = (
        held_by([*going, *(case.claim for case in awaited)]),
        slot.earmarked - held_by(for_others),
    )
    lacking = {n: amount - slot.free[n] - coming[n] + spoken_for[n] for n, amount in fit.need.items()}
    returning = sum(claim.cores for claim in slot.leaving.values() if not claim.view.borrowed)
    rights = unpledged(draft.pool, newcomer, request, slot, fit) + returning - slot.earmarked[CPUS]
    lacking[_PLEDGE] = fit.need[CPUS] - rights
    if not (cases or awaited or newcomer.kind.parallel):
        return None
    if fit.devices:
        spare = len(free_devices(newcomer.kind, slot, fit)) + sum(coming[name] for name in fit.devices)
        lacking[_SUITABLE] = fit.need[GPUS] - spare + spoken_for[GPUS]

    def frees(claim: Claim) -> Resources:
        return claim.holds | {_SUITABLE: sum(name in claim.holds for name in fit.devices)}

    return _choose(draft, newcomer, seat, cases, awaited, lacking, frees)


def _cases(
    draft: Draft, newcomer: Newcomer, request: Request, seat: Seat, claims: Iterable[Claim]
) -> list[Case]:
    found = (case_against(draft.pool, newcomer, request, seat.fit, c) for c in claims if c.view.id < PROPOSED)
    return [case for case in found if case]


def _choose(
    draft: Draft,
    newcomer: Newcomer,
    seat: Seat,
    cases: list[Case],
    awaited: list[Case],
    lacking: Resources,
    frees: Callable[[Claim], Resources],
) -> Choice | None:
    """The worst jobs that suffice, less any that turn out not to be needed."""

    def work(case: Case) -> float:
        return (
            0.0
            if draft.is_resuming(case.claim)
            else (draft.pool.now - case.claim.view.running_since) * case.claim.cores
        )

    def count(gain: Resources, sign: int) -> None:
        for name, amount in gain.items():
            lacking[name] -= sign * amount

    chosen: list[tuple[Case, Resources]] = []
    for case in sorted(cases, key=lambda case: (case.order, work(case))):
        if max(lacking.values()) <= 0:
            break
        freed = frees(case.claim) | {_PLEDGE: 0 if case.claim.view.borrowed else case.claim.cores}
        gain = {name: amount for name, amount in freed.items() if amount and name in lacking}
        if any(lacking[name] > 0 for name in gain):
            chosen.append((case, gain))
            count(gain, 1)
    if max(lacking.values()) > 0:
        return None
    victims: list[Case] = []
    for case, gain in reversed(chosen):
        if all(lacking[name] + amount <= 0 for name, amount in gain.items()):
            count(gain, -1)
        else:
            victims.insert(0, case)
    if not _is_fair_in_sum(newcomer, seat.fit, victims):
        return None
    worst = max((case.order for case in victims), default=())
    return Choice((worst, sum(map(work, victims)), len(victims)), seat, victims, awaited)


def _is_fair_in_sum(newcomer: Newcomer, fit: Fit, victims: list[Case]) -> bool:
    losses: defaultdict[tuple[Account, Account], float] = defaultdict(float)
    for case in victims:
        if case.ground == "fairshare" and case.claim.on_cores:
            accounts = rivals(newcomer.kind.submitter, case.claim.kind.submitter)
            losses[accounts] += sum(claim.weight for claim in _nodes(case.claim))
    return all(is_fairer(poor, fit.weight, rich, loss) for (poor, rich), loss in losses.items())


def _reason(newcomer: Newcomer, case: Case) -> str:
    if case.ground == "jobprio":
        return f"for {newcomer}, whose priority {newcomer.priority} is above its {case.claim.view.priority}"
    if case.ground == "rank":
        return f"for {newcomer}, which the machine's RANK prefers"
    return f"for {newcomer}, since {newcomer.kind.submitter.name} has less than a fair share"
