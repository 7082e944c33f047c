"""One request: read the workload, run it under each policy, and report."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from roost.formats.units import counted
from roost.simulate import history, swf, textbook
from roost.simulate.figures import figures, offered_load
from roost.simulate.plot import plot
from roost.simulate.policies import read_policy
from roost.simulate.replay import replay
from roost.simulate.workload import Workload, prepare
from roost.wire.errors import RefusedError
from roost.wire.simulation import Simulate, Simulated

_YARDSTICKS = {"fifo": textbook.fifo, "easy": textbook.easy, "recorded": textbook.recorded}


def simulate(request: Simulate, progress: Callable[[str, int, int], None] = lambda *_: None) -> Simulated:
    """`progress` is told the policy, the number of jobs, and how many have finished."""
    left_out: Counter[str] = Counter()
    workload = _workload(request, left_out)
    if "recorded" in request.policies and request.load != 1:
        raise RefusedError("the recorded waits hold only for the recorded load, so leave out --load")
    if "recorded" in request.policies and all(job.recorded_wait is None for job in workload.jobs):
        raise RefusedError("this trace records no waits, so the policy `recorded` has nothing to show")
    # Whatever can go wrong does so before the long part.
    policies = {n: read_policy(n, workload.machines) for n in request.policies if n not in _YARDSTICKS}
    if request.plot:
        open(request.plot, "a").close()
    jobs = len(workload.jobs)
    outcomes = [
        replay(workload, policies[name], partial(progress, name, jobs))
        if name in policies
        else _YARDSTICKS[name](workload)
        for name in request.policies
    ]
    if request.plot:
        source = Path(request.source).name if isinstance(request.source, str) else "This pool's history"
        title = f"{source}: {counted(jobs, 'job')} on {counted(workload.cores, 'core')}, simulated"
        Path(request.plot).write_text(plot(title, workload, outcomes), encoding="utf-8")
    return Simulated(
        jobs,
        len({job.user for job in workload.jobs}),
        sum(kind.count for kind in workload.machines),
        workload.cores,
        offered_load(workload),
        dict(left_out),
        [figures(workload, outcome) for outcome in outcomes],
    )


def _workload(request: Simulate, left_out: Counter[str]) -> Workload:
    source, machines = request.source, request.machines
    if isinstance(source, str):
        return prepare(swf.jobs_of(source, left_out), machines or swf.machines_of(source), request, left_out)
    own_machines = any(kind.ad for kind in machines)
    return prepare(history.jobs_of(source, own_machines, left_out), machines, request, left_out)
