from hypothesis import given, settings
from hypothesis import strategies as st

from roost.wire.execution import Wish
from roost.wire.jobs import End, Eviction, Haste, VacateCode
from tests.services.startd.model import Model, job

LEND = {"stopped": True, "lends": True}
REMOVE = Eviction(Haste.SOFT, "removed", VacateCode.REMOVED)


def lent(**borrower_ad):
    """One core, on which a borrower runs while its lender is stopped."""
    model = Model(NUM_CPUS=1)
    lender = model.start(job(0))
    model.wish(lender, 1, **LEND)
    borrower = model.start(job(1, **borrower_ad))
    model.prompt = False
    return model, lender, borrower


def test_a_wish_is_confirmed_only_once_it_has_taken_effect():
    model = Model(prompt=False)
    start = model.start(job(0))
    model.catch_up(start)
    model.wish(start, 1, stopped=True)
    assert model.status(start).revision == 0
    model.catch_up(start)
    assert (model.status(start).revision, model.status(start).stopped) == (1, True)
    assert model.phase() == ("Claimed", "Suspended")


def test_a_suspended_job_keeps_its_cores_and_a_lender_its_memory():
    model = Model(NUM_CPUS=1)
    start = model.start(job(0, memory=1000))
    model.wish(start, 1, stopped=True)
    assert "Cpus" in model.refusal(job(1, memory=1))
    model.wish(start, 2, **LEND)
    assert "Memory" in model.refusal(job(2)) and not model.refusal(job(3, memory=24))


def test_a_start_on_lent_cores_waits_until_the_lender_has_stopped():
    model = Model(NUM_CPUS=1, prompt=False)
    lender, borrower = model.start(job(0)), job(1)
    model.order(wishes=[(lender.attempt, Wish(1, **LEND))], starts=[borrower])
    assert model.begun == [lender.attempt]
    model.catch_up(lender)
    assert model.begun == [lender.attempt, borrower.attempt]


def test_a_lender_resumes_only_when_the_borrower_has_stopped_even_across_a_restart():
    model, lender, borrower = lent()
    model.order(wishes=[(lender.attempt, Wish(2)), (borrower.attempt, Wish(1, **LEND))])
    model.catch_up(lender)
    model.restart()
    assert model.told(lender).stopped and model.status(lender).revision == 1
    model.catch_up(borrower)
    model.catch_up(lender)
    assert (model.status(lender).revision, model.status(lender).stopped) == (2, False)


def test_a_borrowers_claim_is_not_reused_once_the_lender_is_back():
    model, lender, borrower = lent()
    model.end(borrower)
    model.wish(lender, 2)
    assert "Cpus" in model.refusal(job(2, claim=borrower.claim.id))


def test_a_borrower_makes_way_while_its_lender_handles_a_soft_signal():
    model, lender, borrower = lent()
    model.wish(lender, 2, eviction=REMOVE, **LEND)
    assert model.told(borrower).stopped and not model.told(lender).eviction
    model.catch_up(borrower)
    assert model.told(lender).eviction and not model.told(lender).stopped and model.told(borrower).stopped
    model.catch_up(lender)
    model.end(lender)
    assert not model.told(borrower).stopped


def test_a_job_that_cannot_be_paused_never_makes_way():
    model, lender, borrower = lent(Pausable=False)
    model.wish(lender, 2, eviction=REMOVE, **LEND)
    assert model.told(lender).eviction and not model.told(borrower).stopped


def test_killing_a_lender_disturbs_nobody():
    model, lender, borrower = lent()
    model.wish(lender, 2, eviction=Eviction(Haste.FAST, "", VacateCode.USER), **LEND)
    assert model.told(lender).eviction and not model.told(borrower).stopped


def test_a_job_that_arrives_stopped_starts_when_it_is_continued_or_never():
    model = Model()
    first, second = job(0, wish=Wish(1, stopped=True)), job(1, wish=Wish(1, stopped=True))
    model.start(first, second)
    assert (model.status(first).revision, model.status(first).stopped, model.begun) == (1, True, [])
    model.wish(first, 2)
    model.wish(second, 2, eviction=REMOVE)
    assert model.begun == [first.attempt] and model.status(second).ending.kind is End.EVICTED


WISHES = [{}, {}, {"stopped": True}, LEND, LEND, {"eviction": REMOVE}, {"eviction": REMOVE, **LEND}]
STEPS = st.one_of(
    st.tuples(st.sampled_from(["start", "catch up", "catch up", "end", "restart"]), st.integers(0, 11)),
    st.tuples(st.sampled_from(WISHES), st.integers(0, 11)),
)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(STEPS, min_size=25, max_size=80))
def test_no_order_of_events_puts_two_jobs_on_a_core_or_leaves_one_waiting(steps):
    model = Model(NUM_CPUS=3, MEMORY=10**6, prompt=False)
    starts = []

    def live():
        return [process for process in model.processes.values() if not process.ending]

    for revision, (step, number) in enumerate(steps, 1):
        if step == "start":
            starts.append(model.start(job(len(starts), cpus=1 + number % 3)))
        elif step == "restart":
            model.restart()
        elif isinstance(step, dict) and starts:
            model.wish(starts[number % len(starts)], revision, **step)
        elif isinstance(step, str) and live():
            start = live()[number % len(live())].run
            model.catch_up(start) if step == "catch up" else model.end(start)
        model.order(released=[start.claim.id for start in starts])
        may_run = [process for process in live() if process.running or not process.told.stopped]
        assert sum(process.run.claim.resources["Cpus"] for process in may_run) <= 3
    model.order(wishes=[(start.attempt, Wish(1000)) for start in starts])
    while model.machine.attempts:
        for process in live():
            model.catch_up(process.run)
        running = [process for process in live() if not process.told.stopped]
        assert running or any(process.told != process.steer for process in live())
        for process in running:
            model.end(process.run)
