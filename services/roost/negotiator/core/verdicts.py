"""Why no machine in the pool could run a job, even when empty."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from roost.classad import (
    Attribute,
    Expr,
    TooCostly,
    Value,
    comparison,
    conjuncts,
    effort,
    evaluate,
    is_true,
    unparse,
)
from roost.formats.units import counted
from roost.negotiator.core.classes import Reach
from roost.negotiator.core.draft import Draft
from roost.negotiator.core.matching import asked
from roost.negotiator.core.model import Kind, Request, Slot
from roost.negotiator.core.pool import SAMPLE, Pool
from roost.negotiator.core.reservations import choose_seats

Result = TypeVar("Result")

_RUNTIMES = {
    **dict.fromkeys(("hassif", "hassingularity", "hassandboximage"), "Apptainer"),
    **dict.fromkeys(("hasdocker", "hasdockerurl", "hascontainer"), "a container runtime for this image"),
}
_UNITS = {"memory": " MB", "disk": " KB"}
_STEPS_TO_EXPLAIN, _STEPS_PER_SLOT = 1_000_000, 200
POSTPONED = "Its owner's expressions take too much work to match at once, so it waits its turn to be judged."
# Among many classes of slots the words cost much more than the verdict, and are kept for this long.
_REWORD_SECONDS = 60.0


def update_verdicts(draft: Draft, may_despair: bool) -> None:
    pool = draft.pool
    for kind in pool.waiting.values():
        if kind.judged_for != pool.matcher.version:
            pool.pause()
            if not (found := verdict(pool, kind)) or may_despair:
                kind.judged_for = -1 if found == POSTPONED else pool.matcher.version
                if found != kind.verdict:
                    kind.verdict = draft.verdicts[kind.id] = found


def verdict(pool: Pool, kind: Kind) -> str:
    """Empty if some could."""
    if kind.local and pool.settings.shared_pool:
        host = kind.submit_host or "the pool's first host"
        away = f"No Roost process of {kind.owner}'s is running on {host}; any roost command there starts it."
        return "" if pool.local_slot(kind) else away
    if not pool.slots:
        return "No machine is in the pool."
    if kind.local:
        return ""
    for request in kind.requests:
        if not any(pool.matcher.fit(request, slot, heed_bars=False) for slot in request.classes.examples()):
            return POSTPONED if pool.matcher.must_wait(request) else _wording(pool, request)
    if kind.parallel and choose_seats(pool, kind, lambda slot: True) is None:
        nodes = counted(len(kind.nodes), "node")
        return f"The machines that suit it could not hold its {nodes} at once, even if they were empty."
    return ""


def _wording(pool: Pool, request: Request) -> str:
    if len(request.classes.by_signature) <= SAMPLE or abs(pool.now - request.mismatch[0]) > _REWORD_SECONDS:
        reading = _Reading(pool, request)
        try:
            request.mismatch = pool.now, _mismatch(pool, request, reading)
        except TooCostly:
            request.mismatch = (
                pool.now,
                "No machine suits it, and its expressions take too much work to say why.",
            )
        pool.matcher.pacer.charge(request.owner, effort() - reading.excess, pool.now, request.work)
    return request.mismatch[1]


class _Reading:
    """Evaluates on slot after slot within a limit. `at_most` would count what is done during a pause."""

    def __init__(self, pool: Pool, request: Request) -> None:
        self._pool, self._request = pool, request
        self.excess = -_STEPS_PER_SLOT * len(pool.slots)

    def each(self, work: Callable[[Slot], Result], slots: list[Slot]) -> Iterator[tuple[Result, Slot]]:
        for slot in slots:
            self._pool.pause()
            began, result = effort(), work(slot)
            self.excess += effort() - began
            if self.excess > _STEPS_TO_EXPLAIN:
                raise TooCostly
            yield result, slot

    def values(self, expression: Expr, slots: list[Slot]) -> Iterator[tuple[Value, Slot]]:
        return self.each(
            lambda slot: evaluate(expression, self._request.ad, slot.ad, now=self._pool.now), slots
        )


def _mismatch(pool: Pool, request: Request, reading: _Reading) -> str:
    everyone = sorted(request.classes.examples(), key=lambda slot: slot.number)
    requirements: Attribute | None = request.ad.lookup("requirements")
    whole = (
        requirements
        if isinstance(requirements, Expr)
        else Expr(unparse(requirements is None or requirements))
    )
    meeting = {
        clause: {slot for value, slot in reading.values(clause, everyone) if is_true(value)}
        for clause in conjuncts(whole)
    }
    slots = everyone
    for clause in sorted(meeting, key=lambda clause: bool(meeting[clause])):
        if not (left := [slot for slot in slots if slot in meeting[clause]]):
            who = (
                "No machine meets" if not meeting[clause] else "No machine that meets its other clauses meets"
            )
            return f"{who} {clause.text}{_nearest(reading, request, clause, slots)}."
        slots = left
    if not any(need for need, _ in reading.each(lambda slot: pool.matcher.need(request, slot), slots)):
        return _too_large(pool, request, slots)
    start = unparse(slots[0].ad.lookup("start") or False)
    return f"No machine's START policy accepts it at present. On {slots[0].machine.name}, START is {start}."


def _nearest(reading: _Reading, request: Request, clause: Expr, slots: list[Slot]) -> str:
    if (compared := comparison(clause)) is None:
        read = Reach(request.ad, [clause]).other
        lacking = sorted(key for key in read if all(slot.ad.lookup(key) is None for slot in slots))
        if runtimes := sorted({_RUNTIMES[key] for key in lacking if key in _RUNTIMES}):
            return f": no worker has {' or '.join(runtimes)}"
        return f": none has the attribute {' or '.join(lacking)}" if lacking else ""
    offered, operator, wanted = compared
    at_least = operator in (">", ">=")
    if not Reach(request.ad, [offered]).other:
        offered, wanted, at_least = wanted, offered, not at_least
    unit = _UNITS.get(offered.text.lower().removeprefix("target."), "")
    values = list(reading.values(offered, slots))
    numbers = [(value, slot) for value, slot in values if isinstance(value, int | float)]
    want = f": the job asks for {unparse(next(reading.values(wanted, slots))[0])}{unit}, and"
    if numbers and operator in ("<", "<=", ">", ">="):
        value, slot = (max if at_least else min)(numbers, key=lambda pair: pair[0])
        extreme = "largest" if at_least else "smallest"
        return f"{want} the {extreme} offer is {value}{unit}, on {slot.machine.name}"
    offers = list(dict.fromkeys(unparse(value) for value, _ in values))
    if offers == ["undefined"]:
        return f"{want} no machine has {offered.text.removeprefix('TARGET.')}"
    return f"{want} the machines offer {', '.join(offers[:5])}{' and others' if offers[5:] else ''}"


def _too_large(pool: Pool, request: Request, slots: list[Slot]) -> str:
    for name, amount in asked(request, slots[0], pool.now).items():
        largest = max(slots, key=lambda slot: slot.total.get(name, 0))
        offer, unit = largest.total.get(name, 0), _UNITS.get(name.lower(), "")
        if amount is None:
            return f"Its Request{name} does not evaluate to a number."
        if amount > offer:
            where = largest.machine.name
            return (
                f"Its Request{name} is {amount:g}{unit}, and the largest offer is {offer}{unit}, on {where}."
            )
    return "No one machine has all the resources that it requests."
