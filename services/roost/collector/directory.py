"""The latest ad of every slot, and the answers to queries on them."""

from itertools import compress

from roost.classad import (
    ClassAd,
    Expr,
    ParseError,
    TooCostly,
    at_most,
    effort,
    is_true,
    parse,
    references,
    truths,
)
from roost.wire.addresses import is_local_machine
from roost.wire.jobs import Attributes
from roost.wire.machines import ABSENT_SECONDS, Advertise, ListSlots, SlotList
from roost.wire.message import Refusal

# For one page, which holds at least one whole machine.
MAX_CONSTRAINT_STEPS = 2_000_000
_SLOTS_PER_PAGE, _STEPS_PER_PAGE = 4000, 100_000


class Directory:
    def __init__(self) -> None:
        self._machines: dict[str, tuple[float, Advertise]] = {}

    def note(self, machine: str, advert: Advertise, now: float) -> None:
        """A machine cannot pass for another, and a user's own startd is no machine of the pool."""
        if not is_local_machine(machine):
            for slot in advert.slots:
                slot.pop("Machine", None)
            advert.ad["Machine"] = machine
            self._machines[machine] = now, advert

    def drop(self, machine: str) -> None:
        self._machines.pop(machine, None)

    def find(self, request: ListSlots, now: float) -> SlotList | Refusal:
        """`now` must not count time that the host spent asleep."""
        if not request.cursor:
            self._machines = {
                name: known for name, known in self._machines.items() if now - known[0] < ABSENT_SECONDS
            }
        try:
            with at_most(MAX_CONSTRAINT_STEPS):
                return self._page(request)
        except ParseError as error:
            return Refusal(f"the constraint is not a ClassAd expression: {error}")
        except TooCostly:
            return Refusal("the constraint takes too much work for so many slots; simplify it")

    def _page(self, request: ListSlots) -> SlotList:
        selection = request.selection
        constraint = True if selection.constraint is None else parse(selection.constraint)
        names = self._machines if selection.names is None else {n.rpartition("@")[2] for n in selection.names}
        keys = None if request.attributes is None else {name.lower() for name in request.attributes}
        found, seen, began = list[Advertise](), 0, effort()
        for name in sorted(name for name in names if name >= request.cursor and name in self._machines):
            if seen >= _SLOTS_PER_PAGE or effort() - began > _STEPS_PER_PAGE:
                return SlotList(found, name)
            advert = self._machines[name][1]
            seen += 1 + len(advert.slots)
            if isinstance(constraint, Expr):
                ads = ClassAd(advert.ad).each_with(advert.slots)
                slots = list(compress(advert.slots, truths(constraint, ads)))
            else:
                slots = advert.slots if is_true(constraint) else []
            if slots:
                found.append(
                    Advertise(advert.ad, slots) if keys is None else _projected(advert.ad, slots, keys)
                )
        return SlotList(found)


def _projected(ad: Attributes, slots: list[Attributes], keys: set[str]) -> Advertise:
    """Keeps the named attributes, and those that their expressions read."""
    while True:
        shared, *own = [
            {name: v for name, v in part.items() if name.lower() in keys} for part in (ad, *slots)
        ]
        read = [references(v) for part in (shared, *own) for v in part.values() if type(v) is Expr]
        wider = keys.union(*(found.my | found.bare for found in read))
        if wider == keys:
            return Advertise(shared, own)
        keys = wider
