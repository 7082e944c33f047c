import pytest

from roost.schedd.history import History
from roost.schedd.subscribers import Subscribers
from roost.wire import queue as wire
from roost.wire.addresses import Address, Role
from roost.wire.events import NOW, START, ReadEvents
from roost.wire.message import Refusal
from tests.simulation.world import ADMIN, World

ANA, BEN = Address(Role.USER, "ana"), Address(Role.USER, "ben")


@pytest.fixture
def history(tmp_path):
    history = History(tmp_path / "history", keep_events_seconds=100)
    yield history
    history.close()


def page(queue, history, after=START, caller=ADMIN, **filters):
    subscribers = Subscribers(queue, history)
    (reply,) = subscribers.take(caller, ReadEvents(after, **filters), "inbox", 0) + subscribers.replies(0)
    return reply.message


def read(queue, history, after=START, **options):
    events = []
    while True:
        found = page(queue, history, after, **options)
        assert not found.lost
        events, after = events + found.events, found.cursor
        if found.caught_up:
            return events


def test_a_job_has_an_event_for_each_turn_of_its_life(history):
    world = World()
    cluster = world.submit(Code=3)
    for verb in (wire.SuspendJobs, wire.ContinueJobs, wire.HoldJobs, wire.ReleaseJobs):
        world.run(1)
        world.control(verb, cluster)
    world.control(wire.EditJobs, cluster, name="Colour", value="red")
    world.run(20)
    removed = world.submit(2, JobStatus=[5, 1])
    world.run(1)
    world.control(wire.RemoveJobs, removed)
    world.run(1)

    def life(*target):
        return read(world.schedd.queue, history, targets=[wire.Target(*target)])

    kinds = "submitted started suspended continued held evicted released edited started completed"
    assert [event.kind for event in life(cluster)] == kinds.split()
    assert (life(cluster)[-1].exit_code, life(cluster)[-1].succeeded) == (3, False)
    assert [event.kind for event in life(removed, 0)] == ["submitted", "held", "removed"]
    assert [event.kind for event in life(removed, 1)] == ["submitted", "started", "evicted", "removed"]


def test_every_cursor_means_the_same_after_a_restart_and_on_a_standby(history, tmp_path):
    world = World()
    big = world.submit(2500, JobStatus=5)
    history.absorb(world.schedd.queue)
    world.submit(6, Seconds=1.0)
    world.control(wire.RemoveJobs, big)
    world.run(5)
    everything = read(world.schedd.queue, history)
    assert len({event.cursor for event in everything}) == len(everything) == 3 * 2500 + 3 * 6

    for store in (history, History(tmp_path / "standby")):
        store.absorb(queue := world.replayed())
        for index in (0, 1999, 2499, 5003, len(everything) - 1):
            assert read(queue, store, everything[index].cursor) == everything[index + 1 :]


def test_a_waiting_reader_gets_only_what_it_asked_for(history):
    world = World()
    dag = world.submit(IsWorkflow=True, JobUniverse=7)
    subscribers = Subscribers(world.schedd.queue, history)
    request = ReadEvents(NOW, [wire.Target(dag)], ["completed"], seconds=60)
    subscribers.take(ADMIN, request, "inbox", world.now)
    world.submit(Seconds=1.0)
    node = world.submit(parent=dag, Seconds=10.0)
    world.run(5)
    assert subscribers.replies(world.now) == []
    world.run(6)
    history.absorb(world.schedd.queue)
    ((_, found),) = subscribers.replies(world.now)
    assert [(event.kind, event.job.cluster, event.workflow) for event in found.events] == [
        ("completed", node, dag)
    ]


def test_users_see_only_their_own_events(history):
    world = World()
    hers, his = world.submit(caller=ANA), world.submit(caller=BEN)
    queue = world.schedd.queue
    assert {event.job.cluster for event in read(queue, history, caller=BEN)} == {his}
    assert read(queue, history, caller=BEN, targets=[wire.Target(hers)]) == []
    assert isinstance(page(queue, history, caller=BEN, owner="ana"), Refusal)
    assert {event.job.cluster for event in read(queue, history, owner="ana")} == {hers}


def test_a_cursor_that_cannot_be_served_says_why(history, tmp_path):
    world = World("START = False")
    queue = world.schedd.queue
    first = page(queue, history, NOW).cursor
    for _ in range(3):
        last = world.submit()
        history.absorb(queue)
        world.run(60)
    assert "older than the oldest event that is kept" in page(queue, history, first).lost
    assert [event.job.cluster for event in read(queue, history)] == [last - 1, last]
    assert "older than" in page(queue, History(tmp_path / "emptied"), read(queue, history)[0].cursor).lost
    assert "another pool" in page(queue, history, "abc-1").lost
    assert "ahead" in page(queue, history, f"{queue.id}-{'f' * 16}").lost
    assert "not a cursor" in page(queue, history, "yesterday").reason
    assert "the kinds are" in page(queue, history, kinds=["exploded"]).reason
