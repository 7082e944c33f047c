"""DAGMan's rules for what follows each step of a node."""

from typing import NamedTuple

from msgspec.structs import replace

from roost.dagman.core.state import NodeRun, Stage
from roost.formats.dag import Kind, Outcome, Rules, Script, Settings, Tolerance
from roost.wire.tracking import ClusterState

NOT_SUBMITTED = -1001
REMOVED = -1002
SKIPPED = -1004


class Turn(NamedTuple):
    run: NodeRun
    # The value that ABORT-DAG-ON looks at, if it looks now.
    returned: int | None = None


def first_stage(rules: Rules) -> Stage:
    return Stage.PRE if rules.pre else Stage.JOB


def ending(code: int) -> str:
    if code == REMOVED:
        return "was removed"
    return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"


def first_failure(jobs: ClusterState) -> int:
    return next(filter(None, jobs.exits), REMOVED if jobs.removed else 0)


def has_failed(rules: Rules, settings: Settings, jobs: ClusterState) -> bool:
    tolerance = rules.tolerance or Tolerance(settings.tolerated_failures)
    allowed = _size(jobs) * tolerance.amount // 100 if tolerance.percent else tolerance.amount
    return jobs.succeeded + jobs.failed + jobs.removed - jobs.exits.get(0, 0) > allowed


def fails_fast(rules: Rules, settings: Settings) -> bool:
    asked = rules.tolerance.fail_fast if rules.tolerance else None
    return settings.remove_jobs_on_failure if asked is None else asked


def after_pre(rules: Rules, settings: Settings, run: NodeRun, code: int, how: str, now: float) -> Turn:
    if deferred := _deferred(rules.pre, Stage.PRE, run, code, now):
        return deferred
    run = replace(run, at=now, not_before=0.0, pre_returned=code)
    if code == 0:
        return Turn(replace(run, stage=Stage.JOB), 0)
    if code == rules.pre_skip:
        return Turn(replace(run, stage=Stage.DONE, details=f"skipped, as its PRE script {how}"), 0)
    why = f"its PRE script {how}"
    if settings.always_run_post and rules.post:
        outcome = Outcome(SKIPPED, False, pre_returned=code)
        return Turn(replace(run, stage=Stage.POST, outcome=outcome, details=why), code)
    return _failed(rules, run, code, why)


def after_jobs(rules: Rules, settings: Settings, run: NodeRun, jobs: ClusterState | None, now: float) -> Turn:
    """A NOOP node has no `jobs`."""
    failed = jobs is not None and has_failed(rules, settings, jobs)
    code = first_failure(jobs) if jobs and failed else 0
    why = f"{_subject(rules, jobs)} {ending(code)}" if jobs and failed else ""
    memory_mb = max(run.least_memory_mb, jobs.raised_memory_mb if jobs else 0)
    cluster = jobs.cluster if jobs else 0
    run = replace(run, at=now, not_before=0.0, details=why, cluster=cluster, least_memory_mb=memory_mb)
    if rules.post:
        codes = tuple(map(jobs.codes.get, range(_size(jobs)))) if jobs else (0,)
        outcome = Outcome(code, not failed, cluster, codes, run.pre_returned)
        return Turn(replace(run, stage=Stage.POST, outcome=outcome))
    return _failed(rules, run, code, why) if failed else Turn(replace(run, stage=Stage.DONE), 0)


def after_refusal(rules: Rules, settings: Settings, run: NodeRun, error: str, now: float) -> Turn:
    """The submit file may be about to appear, or be mended. Once that is given up, no RETRY follows."""
    why = f"it could not be submitted: {error}"
    run = replace(run, at=now, refusals=run.refusals + 1, details=why, not_before=0.0)
    if run.refusals < settings.submit_attempts:
        return Turn(replace(run, stage=Stage.JOB, not_before=now + 2 ** (run.refusals - 1)))
    if rules.post:
        outcome = Outcome(NOT_SUBMITTED, False, pre_returned=run.pre_returned)
        return Turn(replace(run, stage=Stage.POST, outcome=outcome))
    return Turn(replace(run, stage=Stage.FAILED))


def after_post(rules: Rules, run: NodeRun, code: int, how: str, now: float) -> Turn:
    if deferred := _deferred(rules.post, Stage.POST, run, code, now):
        return deferred
    assert run.outcome
    before = "" if run.outcome.succeeded else f"{run.details}, and "
    unsubmitted = run.outcome.returned == NOT_SUBMITTED
    run = replace(run, at=now, not_before=0.0, outcome=None)
    if code == 0:
        return Turn(
            replace(run, stage=Stage.DONE, details=before and f"{before}its POST script accepted that"), 0
        )
    return _failed(
        replace(rules, retries=0) if unsubmitted else rules, run, code, f"{before}its POST script {how}"
    )


def aborts(rules: Rules, returned: int | None) -> bool:
    return rules.abort is not None and rules.abort.status == returned


def _deferred(script: Script | None, stage: Stage, run: NodeRun, code: int, now: float) -> Turn | None:
    if script is None or code != script.defer_status:
        return None
    return Turn(replace(run, stage=stage, at=now, not_before=now + script.defer_seconds))


def _failed(rules: Rules, run: NodeRun, code: int, why: str) -> Turn:
    if run.retries < rules.retries and code != rules.unless_exit and not aborts(rules, code):
        again = replace(run, retries=run.retries + 1, details=why, refusals=0, pre_returned=-1)
        return Turn(replace(again, stage=first_stage(rules)), code)
    return Turn(replace(run, stage=Stage.FAILED, details=why), code)


def _size(jobs: ClusterState) -> int:
    return jobs.idle + jobs.running + jobs.held + jobs.succeeded + jobs.failed + jobs.removed


def _subject(rules: Rules, jobs: ClusterState) -> str:
    if rules.kind is Kind.SUBDAG:
        return f"its sub-DAG {jobs.cluster}"
    code = first_failure(jobs)
    proc = next((proc for proc, other in jobs.codes.items() if other == code), None)
    return f"its job {jobs.cluster}" + ("" if proc is None else f".{proc}")
