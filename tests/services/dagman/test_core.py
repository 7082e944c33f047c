import random
from collections import Counter

import pytest
from msgspec.structs import replace

from roost.wire import workflows as wire
from roost.wire.addresses import SCHEDD, Address, Role
from roost.wire.bus import Envelope
from roost.wire.execution import Orders, RollCall, Wish
from roost.wire.jobs import AttemptId, Eviction, Haste
from roost.wire.message import Refusal
from roost.wire.queue import Controlled
from roost.wire.steps import Answer, Answers, HaltFiles, Loaded
from tests.services.dagman.stage import ALICE, SHADOW, Stage


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path)


def jobs(names):
    return "".join(f"JOB {name} f\n" for name in names)


def wish(stage, **fields):
    stage.mail.append(Envelope(SCHEDD, Orders(wishes=[(AttemptId(1, 0, 1), Wish(**fields))])))


def test_a_weak_child_follows_a_failure_but_not_a_node_that_never_ran(stage):
    stage.submit(jobs("ABCD") + "WEAK PARENT A CHILD B\nPARENT A CHILD C\nWEAK PARENT C CHILD D")
    stage.finish("A", 1)
    stage.finish("B")
    assert stage.states() == {"A": "failed", "B": "done", "C": "futile", "D": "futile"}
    assert stage.exit_codes == {1: 1}


@pytest.mark.parametrize(
    ("more", "options", "first", "cause"),
    [
        ("", {"max_jobs": 2}, ["A", "B"], "maxjobs is 2"),
        ("", {"max_idle": 1}, ["A"], "maxidle is 1"),
        ("SCRIPT PRE ALL_NODES p", {"max_pre": 2}, ["A.PRE", "B.PRE"], "maxpre is 2"),
        ("CATEGORY A c\nCATEGORY C c\nMAXJOBS c 1", {}, ["A", "B"], "category c has MAXJOBS 1"),
    ],
)
def test_throttles_hold_nodes_back_and_say_so(stage, more, options, first, cause):
    stage.submit(jobs("ABC") + more, **options)
    assert stage.queued == first and cause in stage.why("C")
    while stage.queued:
        stage.finish(stage.queued[0])
    assert stage.exit_codes == {1: 0}


def test_maxpost_limits_post_scripts(stage):
    stage.submit(jobs("AB") + "SCRIPT POST ALL_NODES p", max_post=1)
    stage.finish("A")
    stage.finish("B")
    assert stage.queued == ["A.POST"]
    stage.finish("A.POST")
    assert stage.queued == ["B.POST"]


def test_a_running_job_makes_room_under_maxidle(stage):
    stage.submit(jobs("AB"), max_idle=1)
    stage.change("A", idle=0, running=1)
    stage.settle()
    assert stage.queued == ["A", "B"]


def test_a_category_of_none_blocks(stage):
    stage.submit(jobs("A") + "CATEGORY A c\nMAXJOBS c 0")
    assert not stage.queued and not stage.exit_codes and "MAXJOBS 0" in stage.why()


@pytest.mark.parametrize(
    ("tolerance", "removed", "exit_code"), [("1", 1, 1), ("50%", 0, 0), ("1 WAIT", 0, 1)]
)
def test_tolerance_decides_whether_and_when_a_node_fails(stage, tolerance, removed, exit_code):
    stage.submit(jobs("A") + f"TOLERANCE A {tolerance}")
    stage.change("A", idle=0, running=1, failed=2, succeeded=1, exits={0: 1, 4: 2})
    stage.settle()
    assert stage.clusters[100].removed == removed
    if not removed:
        stage.finish("A", succeeded=2, exits={0: 2, 4: 2})
    assert stage.exit_codes == {1: exit_code}


def test_a_retry_keeps_the_memory_request_that_was_learnt(stage):
    stage.submit(jobs("A") + "RETRY A 2")
    stage.finish("A", 1, raised_memory_mb=4096)
    stage.finish("A", 1)
    assert (stage.tasks["A"].progress.retry, stage.tasks["A"].least_memory_mb) == (2, 4096)


def test_a_submit_file_is_tried_again_with_growing_pauses(stage):
    stage.submit("JOB A absent")
    for pause in (1, 2, 4, 8, 16):
        assert "cannot read absent" in stage.why() and not stage.exit_codes
        stage.settle(pause)
    assert stage.exit_codes == {1: 1}


def test_a_hold_of_the_dag_runs_no_hold_script_and_starts_nothing(stage):
    stage.submit(jobs("ABC") + "PARENT B CHILD C\nSCRIPT HOLD A h")
    wish(stage, revision=1, stopped=True)
    stage.change("A", idle=0, held=1)
    stage.finish("B")
    assert stage.queued == ["A"]
    wish(stage, revision=2)
    stage.change("A", held_itself=1, hold_code=3)
    stage.settle()
    assert sorted(stage.queued) == ["A", "A.HOLD", "C"]


def test_a_hold_script_that_waits_its_turn_survives_a_restart(stage):
    stage.submit(jobs("AB") + "SCRIPT HOLD ALL_NODES h", max_hold=1)
    for name in "AB":
        stage.change(name, idle=0, held=1, held_itself=1, hold_code=3)
    stage.settle()
    stage.restart()
    stage.settle()
    assert stage.queued == ["A", "B", "A.HOLD"]
    stage.finish("A.HOLD")
    stage.finish("B.HOLD")
    assert list(stage.started.values()) == ["A", "B", "A.HOLD", "B.HOLD"]


def test_only_its_own_shadow_says_that_a_dag_has_a_halt_file(stage):
    stage.submit(jobs("AB") + "PARENT A CHILD B")
    stage.mail.append(Envelope(Address(Role.SHADOW, "bob"), HaltFiles({1: True})))
    stage.finish("A")
    assert stage.queued == ["B"]


def test_a_job_held_too_often_is_removed(stage):
    stage.submit(jobs("A"))
    for _ in range(100):
        assert not stage.exit_codes
        stage.change("A", idle=1, held=0, held_itself=0)
        stage.change("A", idle=0, held=1, held_itself=1)
        stage.settle()
    assert stage.exit_codes == {1: 1}


def test_a_node_that_completed_as_its_dag_was_removed_counts_as_done(stage):
    stage.submit(jobs("AB") + "RETRY B 3")
    wish(stage, revision=1, eviction=Eviction(Haste.SOFT, "by alice", 0))
    stage.finish("A", settle=False)
    stage.mail[-1:], late = [], stage.mail[-1]
    stage.turn()
    stage.mail.append(late)
    stage.settle()
    assert stage.states() == {"A": "done", "B": "ready"}
    assert list(stage.started.values()) == ["A", "B"]


def test_steps_wait_for_an_absent_shadow_and_do_not_slip_past_a_halt(stage):
    stage.submit(jobs("AB") + "PARENT A CHILD B")
    stage.shadow_away = True
    stage.finish("A")
    stage.mail.append(Envelope(Address(Role.USER, "alice"), wire.HaltDag(1), "reply"))
    for _ in range(3):
        stage.settle(6)
    assert stage.replies.pop() == Controlled(1, silent_machines=["the shadow of alice"])
    assert "waits for the shadow of alice" in stage.why()
    stage.shadow_away = False
    stage.settle(6)
    assert stage.states()["B"] == "ready" and not stage.queued
    stage.ask(wire.HaltDag(1, halted=False))
    assert stage.queued == ["B"]


def test_a_halt_succeeds_only_once_the_schedd_keeps_queued_nodes_back(stage):
    stage.submit(jobs("A"))
    stage.schedd_away = True
    stage.mail.append(Envelope(ALICE, wire.HaltDag(1), "reply"))
    stage.settle()
    stage.settle(6)
    assert stage.replies == [Controlled(1, silent_machines=["the schedd"])]
    stage.mail.append(Envelope(ALICE, wire.HaltDag(1), "again"))
    stage.settle()
    assert not stage.replies[1:]
    stage.schedd_away = False
    stage.mail.append(Envelope(SCHEDD, RollCall()))
    stage.settle()
    assert stage.replies[1:] == [Controlled(0)] and stage.kept_back == {100}


def test_of_halts_and_resumptions_that_arrive_together_the_last_counts(stage):
    stage.submit(jobs("A"))
    stage.mail += [Envelope(ALICE, wire.HaltDag(1, halted), "reply") for halted in (True, False, True)]
    stage.turn()
    assert stage.kept_back == {100}
    stage.mail += [Envelope(ALICE, wire.HaltDag(1, halted), "reply") for halted in (False, True, False)]
    stage.settle()
    assert not stage.kept_back


def test_a_halt_does_not_wait_for_another_halted_dag(stage):
    stage.submit(jobs("A"))
    stage.submit(jobs("BC") + "PARENT B CHILD C")
    stage.shadow_away = True
    stage.finish("B")
    stage.mail.append(Envelope(ALICE, wire.HaltDag(2), "other"))
    assert stage.ask(wire.HaltDag(1)) == Controlled(1) and not stage.replies


@pytest.mark.parametrize("restart", ["never", "before", "after"])
def test_a_clock_that_is_set_back_does_not_delay_a_deferred_script(stage, restart):
    stage.submit(jobs("A") + "SCRIPT DEFER 7 60 PRE A p")
    stage.finish("A.PRE", 7)
    stage.now -= 900
    if restart == "before":
        stage.restart()
    stage.settle()
    stage.settle(59)
    if restart == "after":
        stage.restart()
    stage.settle()
    assert not stage.queued and "again in 1" in stage.why("A")
    stage.settle(1)
    assert stage.queued == ["A.PRE"]


def test_rerun_revives_futile_nodes_once_for_each_key(stage):
    stage.submit(jobs("ABC") + "PARENT A CHILD B")
    stage.finish("A", 1)
    for _ in range(2):
        assert stage.ask(wire.RerunNodes(1, ["A"], "key")).nodes == 2
    assert not stage.tasks["A"].afresh  # a failed sub-DAG would go on from its rescue file
    for name in "ABC":
        stage.finish(name)
    assert stage.tasks["B"].afresh
    assert list(stage.started.values()) == list("ACAB") and stage.exit_codes == {1: 0}


def test_other_users_see_and_change_nothing(stage):
    stage.submit(jobs("AB") + "PARENT A CHILD B")
    bob = Address(Role.USER, "bob")
    assert stage.ask(wire.ListDags(), bob).dags == stage.ask(wire.ListDags([1], True), bob).dags == []
    requests = (wire.ListNodes, wire.ListEdges, wire.ExplainDag, wire.HaltDag)
    for request in (*(kind(1) for kind in requests), wire.RerunNodes(1, ["A"], "key")):
        assert isinstance(stage.ask(request, bob), Refusal)
    stage.shadow_away = True
    stage.finish("A")
    stage.mail.append(Envelope(Address(Role.SHADOW, "bob"), Answers(1, [Answer(3, 777)])))
    assert stage.ask(wire.ListNodes(1), Address(Role.ADMIN, "root")).nodes[1].cluster is None


def test_the_oldest_finished_dags_are_forgotten(tmp_path):
    stage = Stage(tmp_path, history_nodes=110)
    for _ in range(3):
        stage.submit("JOB A f NOOP")
    assert [dag.id for dag in stage.ask(wire.ListDags(finished=True)).dags] == [2, 3]


def test_a_wide_dag_is_taken_a_piece_at_a_time(stage):
    up, down = ([f"{side}{n}" for n in range(3000)] for side in "ud")
    text = "".join(f"JOB {name} f NOOP\n" for name in up + down)
    stage.submit(f"{text}PARENT {' '.join(up)} CHILD {' '.join(down)}")
    assert stage.exit_codes == {1: 0} and len(stage.journal) > 6
    page = stage.ask(wire.ListNodes(1, ["done"], cursor=10, limit=5))
    assert [node.index for node in page.nodes] == [*range(10, 15)] and page.cursor == 15


@pytest.mark.parametrize("seed", range(40))
def test_restarts_at_any_moment_repeat_and_skip_nothing(stage, seed):
    chance = random.Random(seed)
    names = [f"n{n}" for n in range(14)]
    parents = {name: chance.sample(names[:n], min(n, chance.randrange(3))) for n, name in enumerate(names)}
    scripted, flaky, broken = (set(chance.sample(names, count)) for count in (4, 3, seed % 2))
    text = jobs(names) + "FINAL F f\nRETRY ALL_NODES 1\nCATEGORY ALL_NODES c\nMAXJOBS c 3\n"
    text += "".join(f"PARENT {' '.join(up)} CHILD {name}\n" for name, up in parents.items() if up)
    stage.submit(text + "".join(f"SCRIPT PRE {name} p\n" for name in scripted))
    done, tries = set(), Counter()
    for _ in range(5000):
        if stage.exit_codes:
            break
        assert sum("." not in name for name in stage.queued) <= 3
        assert all(done >= set(parents.get(name.split(".")[0], ())) for name in stage.queued)
        if stage.queued and chance.random() < 0.4:
            tries[name := chance.choice(stage.queued)] += 1
            failed = name in broken or (name in flaky and tries[name] == 1)
            done |= set() if failed else {name}
            stage.finish(name, int(failed), settle=False)
        stage.restart() if chance.random() < 0.15 else stage.turn()
    expected, futile = Counter("F"), set()
    for name in names:
        if (futile | broken) & set(parents[name]):
            futile.add(name)
        else:
            expected.update([name, *[f"{name}.PRE"] * (name in scripted)] * (1 + (name in flaky | broken)))
    assert stage.exit_codes == {1: 0}
    assert Counter(stage.started.values()) == expected
    assert {name for name, state in stage.states().items() if state == "futile"} == futile


def test_a_shadow_cannot_have_dagman_remove_a_cluster_that_is_not_its_node(stage):
    stage.submit(jobs("X"))
    stage.submit(jobs("AB") + "PARENT A CHILD B")
    stage.shadow_away = True
    stage.finish("A")
    stage.mail.append(Envelope(SHADOW, Answers(2, [Answer(3, cluster=100)])))
    stage.ask(wire.RerunNodes(2, ["B"], "key"))
    assert stage.queued == ["X"]


def test_restored_from_behind_the_queue_it_finds_each_nodes_own_jobs(stage):
    stage.submit(jobs("ABCD") + "PARENT A CHILD C\nPARENT B CHILD D")
    backup = list(stage.journal)
    stage.finish("B")
    stage.finish("D")
    stage.finish("A")
    stage.journal = backup
    stage.restart()
    stage.settle()
    assert stage.states() == {"A": "done", "B": "done", "C": "queued", "D": "done"}
    assert list(stage.started.values()) == list("ABDC")


def test_a_damaged_dag_fails_alone(stage):
    stage.shadow_away = True
    stage.submit(jobs("A"))
    damaged = replace(stage.dags[1], parents=((0,),), children=((7,),))
    stage.mail.append(Envelope(SHADOW, Answers(1, [Answer(1, loaded=Loaded(damaged, {}))])))
    stage.shadow_away = False
    stage.settle(6)
    assert stage.exit_codes == {1: 1} and "damaged" in stage.why()


def test_an_end_is_not_missed_when_it_and_the_shadows_answer_were_both_lost(stage):
    stage.submit(jobs("AB") + "PARENT A CHILD B")
    stage.finish("A", settle=False)
    stage.turn()
    stage.mail.clear()
    stage.change("B", idle=0, running=1)
    stage.turn()
    stage.finish("B", settle=False)
    stage.mail.clear()
    stage.dagman.connected()
    stage.settle()
    assert stage.exit_codes == {1: 0}


def test_a_question_that_comes_straight_after_a_restart_gets_the_true_states(stage):
    stage.submit(jobs("AB") + "PARENT A CHILD B")
    stage.ask(wire.HaltDag(1))
    stage.finish("A")
    before = stage.states()
    stage.restart()
    assert stage.states() == before == {"A": "done", "B": "ready"}
