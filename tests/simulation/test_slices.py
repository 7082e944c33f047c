"""The negotiator's work may be left at any point, and what happens meanwhile must not spoil it."""

import gc
import weakref
from collections import Counter

import pytest

from roost.classad import Expr
from roost.negotiator.core import questions, victims
from roost.schedd.core import feed
from roost.wire.addresses import NEGOTIATOR
from roost.wire.bus import Envelope
from roost.wire.jobs import JobId
from roost.wire.machines import DrainMachines, Movable
from roost.wire.message import Refusal
from roost.wire.placement import Proposals, QueueUpdate
from roost.wire.sharing import ExplainWait, ListShares, Shares
from tests.simulation.test_changes import publish
from tests.simulation.world import ADMIN, World


def sent(world, kind):
    found = []
    world.on_message.append(lambda message: isinstance(message, kind) and found.append(message))
    return found


def interrupted(*arguments):
    world = World(*arguments)
    world.time_is_up = lambda: True
    return world


def test_a_pass_that_is_left_at_every_chance_places_jobs_where_an_unbroken_one_does():
    def places(make):
        world = make("", [f"NUM_CPUS = {cores}" for cores in (2, 8, 4)])
        world.schedd.switch("test", paused=True)
        for user, cores in (("ana", 1), ("ben", 2), ("cy", 3)):
            world.submit(4, AcctGroupUser=user, RequestCpus=cores, Seconds=1e6)
        world.run(1)
        world.schedd.switch("test", paused=False)
        world.submit(AcctGroupUser="ana", Seconds=1e6)
        world.run(5)
        return {name: sorted(p.job for p in w.processes.values()) for name, w in world.workers.items()}

    assert places(interrupted) == places(World) and all(places(World).values())


def test_a_question_is_answered_in_the_middle_of_a_pass():
    world = interrupted("", ["NUM_CPUS = 64"])
    proposals = sent(world, Proposals)
    world.submit(64)
    assert world.run(1, lambda: world.negotiator.pool.proposed_claims)
    assert world.ask(NEGOTIATOR, ListShares()).submitters and not proposals
    assert world.run(2, lambda: len(world.running()) == 64)


def test_a_drain_in_the_middle_of_a_pass_covers_what_the_pass_has_granted():
    world = interrupted("", ["NUM_CPUS = 16", "NUM_CPUS = 32"])
    proposals = sent(world, Proposals)
    world.submit(32)
    assert world.run(1, lambda: world.negotiator.pool.slot("node1", "slot1@node1").claims)
    world.negotiator.handle(Envelope(ADMIN, DrainMachines(["node1"]), "inbox.drain"), world.now)
    assert world.run(2, lambda: len(world.running()) == 32)
    assert {place.machine for one in proposals for grant in one.grants for place in grant.places} == {"node2"}


def test_a_restarted_negotiator_proposes_nothing_and_shows_no_shares_until_it_has_every_claim(monkeypatch):
    monkeypatch.setattr(feed, "_RETOLD_PER_UPDATE", 2)
    world = World(machines=["NUM_CPUS = 32"])
    world.submit(40, Seconds=1e6)
    world.run(1)
    proposals, updates = sent(world, Proposals), sent(world, QueueUpdate)
    world.delay = lambda: 0.001
    world.restart_negotiator()
    assert world.run(1, lambda: world.negotiator.pool.claims) and len(world.negotiator.pool.claims) == 2
    assert [share.in_use for share in world.ask(NEGOTIATOR, ListShares()).submitters] == [32]
    world.run(2)
    assert max(len(update.claims) for update in updates) == 2
    assert not any(one.grants for one in proposals)


def test_why_waits_for_a_new_shape_to_be_judged():
    world = interrupted()
    cluster = world.submit(Requirements=Expr("TARGET.Unheard =?= 1"))
    shape = world.schedd.books.waiting.line_of(job := JobId(cluster, 0)).shape.described.id
    assert world.run(1, lambda: world.negotiator.due_at() <= world.now)
    (sentence,) = world.ask(NEGOTIATOR, ExplainWait(job, shape, 0)).sentences
    assert sentence.startswith("No machine meets TARGET.Unheard")


def test_a_picture_that_is_replaced_is_freed():
    world = World()
    world.submit(4, Seconds=1e6)
    world.run(1)
    shares = world.negotiator.pool.shares
    (submitter,) = shares.submitters.values()
    submitter.path.append(witness := set())
    freed = weakref.ref(witness)
    del shares, submitter, witness
    world.restart_schedd()
    world.run(1)
    gc.collect()
    assert freed() is None and len(world.negotiator.pool.claims) == 4


@pytest.mark.parametrize("setting", ["PREEMPTION_REQUIREMENTS", "PREEMPTION_RANK"])
def test_an_admins_expression_is_asked_of_other_claims_than_the_weakest(setting, monkeypatch):
    """It prefers the oldest jobs, which come last from the weakest claim up."""
    monkeypatch.setattr(victims, "MOST_CLAIMS", 30)
    world = World(f"PREEMPT_BY = fairshare\n{setting} = TotalJobRunTime > 50", ["NUM_CPUS = 1"] * 130)
    old = world.submit(40, AcctGroupUser="ana", Seconds=1e6)
    world.run(60)
    world.submit(90, AcctGroupUser="ana", Seconds=1e6)
    world.run(2)
    # The sample starts elsewhere each time, so only a requirement is sure to find its match in the end.
    monkeypatch.setattr(victims, "MOST_CLAIMS", 30 if setting.endswith("REQUIREMENTS") else 61)
    world.submit(AcctGroupUser="ben", Seconds=1e6)
    assert world.run(20, lambda: world.running(AcctGroupUser="ben"))
    assert len(world.running(ClusterId=old)) == 39


def test_a_job_is_movable_only_while_another_machine_has_room():
    world = World(machines=["NUM_CPUS = 2\nSUSPEND = CanRunElsewhere && False", "NUM_CPUS = 1"])
    told = sent(world, Movable)
    world.submit(Requirements=Expr("TARGET.Cpus > 1 || TARGET.Open =?= True"), Seconds=1e6)
    world.run(2)
    assert list(told[-1].claims.values()) == [False]
    publish(world, "node2", Open=True)
    world.run(2)
    assert list(told[-1].claims.values()) == [True]


def test_a_flood_of_questions_is_answered_a_few_in_a_turn_and_the_excess_refused(monkeypatch):
    monkeypatch.setattr(questions, "MAX_WAITING", 20)
    world = World()
    negotiator = world.negotiator
    for number in range(21):
        negotiator.handle(Envelope(ADMIN, ListShares(), f"inbox.{number}"), world.now)
    turns = []
    while not turns or negotiator.due_at() <= world.now:
        turns.append(Counter(type(message) for _, message in negotiator.settle(world.now)[1]))
    assert [turn[Shares] for turn in turns] == [8, 8, 4] and turns[0][Refusal] == 1
