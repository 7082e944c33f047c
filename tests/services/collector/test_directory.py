import pytest

from roost.classad import ClassAd, Expr
from roost.collector.directory import MAX_CONSTRAINT_STEPS, Directory
from roost.wire.machines import ABSENT_SECONDS, Advertise, ListSlots, MachineSelection
from roost.wire.message import Refusal


def directory_of(machines, slots, **attributes):
    directory = Directory()
    for number in range(machines):
        own = [{"Name": f"slot{n}@{number}", "Cpus": n} for n in range(slots)]
        ad = {"Cpus": -1, "Even": Expr("Cpus % 2 == 0"), **attributes}
        directory.note(f"node{number}", Advertise(ad, own), 0.0)
    return directory


@pytest.mark.parametrize(("constraint", "each"), [(None, 30), ("Even", 15), ("false", 0)])
def test_pages_give_each_slot_once(constraint, each):
    directory, cursor, pages = directory_of(400, 30), "", []
    while cursor is not None:
        page = directory.find(ListSlots(MachineSelection(None, constraint), ["Name"], cursor), 1.0)
        pages.append([slot["Name"] for machine in page.machines for slot in machine.slots])
        cursor = page.cursor
    names = [name for page in pages for name in page]
    assert len(pages) > 1 and len(names) == len(set(names)) == 400 * each
    assert not directory.find(ListSlots(), ABSENT_SECONDS).machines


def test_a_constraint_is_answered_up_to_its_limit_and_refused_past_it():
    text, query = "x" * 800_000, ListSlots(MachineSelection(None, "size(Text) > 0"), ["Name"])
    slots = MAX_CONSTRAINT_STEPS // (len(text) // 16)
    assert len(directory_of(1, slots - 1, Text=text).find(query, 0.0).machines[0].slots) == slots - 1
    refusal = directory_of(1, slots + 1, Text=text).find(query, 0.0)
    assert isinstance(refusal, Refusal) and "too much work" in refusal.reason


def test_overlays_do_not_leak_into_each_other():
    overlays = [{"a": 2, "B": 1}, {"a": 3, "B": 4}, {"C": 5}, {}]
    ads = list(ClassAd({"A": 1}).each_with(overlays))
    ads[0]["D"] = 0
    assert list(map(dict, ads)) == [{"A": 2, "B": 1, "D": 0}, {"A": 3, "B": 4}, {"A": 1, "C": 5}, {"A": 1}]
