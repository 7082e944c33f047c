import pytest

from roost.startd.core import attempts
from roost.wire.execution import Orders, Wish
from roost.wire.jobs import End, Ending
from roost.wire.starter import Progress
from tests.services.startd.model import Model, job


def wait_after(*steps):
    """Each step is the milliseconds that pass, and then a job that starts or, if it has started, ends."""
    model = Model(prompt=False)
    for milliseconds, start in steps:
        model.now += milliseconds / 1000
        if start.attempt in model.machine.attempts:
            attempts.hear(model.machine, Progress(start.attempt, ending=Ending(End.EXITED, 0)), model.now)
        else:
            attempts.obey(model.machine, Orders(starts=[start]), model.now)
    return round(1000 * attempts.seconds_to_report(model.machine, model.now))


A, B, REVISED = job(0), job(1), job(2, wish=Wish(1))


@pytest.mark.parametrize(
    ("steps", "milliseconds"),
    [
        pytest.param([(0, A), (1, B), (1, A)], 8, id="a short one beside a young one"),
        pytest.param([(0, A), (0, B), (1, A), (1, B)], 0, id="the last of them"),
        pytest.param([(0, B), (50, A), (1, A)], 0, id="a short one beside a long one"),
        pytest.param([(0, A), (50, B), (1, A)], 0, id="a long one beside a young one"),
        pytest.param([(0, REVISED), (0, B), (1, REVISED)], 0, id="one with an order to confirm"),
        pytest.param([(0, A), (0, B), (-60_000, A)], 0, id="the clock set back"),
    ],
)
def test_only_a_very_short_jobs_result_waits_for_company(steps, milliseconds):
    assert wait_after(*steps) == milliseconds
