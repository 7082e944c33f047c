"""The latest ad of every slot, and the answers to queries on them."""

from roost.classad import ClassAd, Expr, ParseError, effort, evaluate, is_true, parse, references
from roost.wire.addresses import is_local_machine
from roost.wire.jobs import Attributes
from roost.wire.machines import ABSENT_SECONDS, Advertise, ListSlots, SlotList
from roost.wire.message import Refusal

MAX_CONSTRAINT_STEPS = 10_000_000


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
        self._machines = {
            name: known for name, known in self._machines.items() if now - known[0] < ABSENT_SECONDS
        }
        selection = request.selection
        try:
            constraint = True if selection.constraint is None else parse(selection.constraint)
        except ParseError as error:
            return Refusal(f"the constraint is not a ClassAd expression: {error}")
        names = None if selection.names is None else {name.rpartition("@")[2] for name in selection.names}
        keys = None if request.attributes is None else {name.lower() for name in request.attributes}
        found, allowed = [], effort() + MAX_CONSTRAINT_STEPS
        for name, (_, advert) in sorted(self._machines.items()):
            if names is not None and name not in names:
                continue
            slots = advert.slots
            if isinstance(constraint, Expr):
                affordable = (slot for slot in slots if effort() <= allowed)
                slots = [s for s in affordable if is_true(evaluate(constraint, ClassAd(advert.ad | s)))]
                if effort() > allowed:
                    return Refusal("the constraint takes too much work for so many slots; simplify it")
            if slots and (isinstance(constraint, Expr) or is_true(constraint)):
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
