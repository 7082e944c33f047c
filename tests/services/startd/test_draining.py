import pytest
from msgspec.structs import replace

from roost.startd.core import attempts
from roost.startd.core import machine as whole
from roost.wire.machines import Drain, MachineOrders
from tests.services.startd.model import Model, job


@pytest.mark.parametrize("began", [True, False])
def test_a_drain_waits_for_a_suspended_job_only_if_its_process_has_begun(began):
    model = Model(prompt=False)
    start = model.start(job(0))
    model.wish(start, 1, stopped=True)
    process = model.processes[start.attempt]
    process.steer = process.told
    progress = process.progress(model.now)
    model.do(attempts.hear, progress if began else replace(progress, launch=None))
    model.do(whole.take_orders, MachineOrders(1, Drain("")))
    assert bool(model.told(start).eviction) is not began
