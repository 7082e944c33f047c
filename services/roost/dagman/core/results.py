"""What follows from the shadow's answers, and from the schedd's word on a step's cluster."""

import sys

from msgspec.structs import replace

from roost.dagman.core import events, outcomes
from roost.dagman.core.outcomes import Turn
from roost.dagman.core.run import Run
from roost.dagman.core.state import Closing, Fate, NodeRun, Stage, Step, Verdict
from roost.formats.dag import DagStatus, Kind
from roost.wire.jobs import HoldCode
from roost.wire.steps import QUEUEING, Action, Answer
from roost.wire.tracking import ClusterState

# What a script that could not be started counts as having returned.
_UNSTARTABLE = 1
_LONGEST_ERROR = 2000


def take_answer(run: Run, answer: Answer) -> None:
    """A shadow runs as its user, who could make it say anything."""
    serial, error = answer.serial, answer.error[:_LONGEST_ERROR]
    if serial not in run.unanswered:
        return
    step = run.workflow.steps[serial]
    if step.action in QUEUEING and (jobs := run.jobs.get(serial)):
        _queued(run, serial, replace(step, cluster=jobs.cluster, logged=answer.logged), jobs)
    elif step.action in QUEUEING and answer.cluster:
        # Only the schedd's word ties a cluster to a step, as we may come to remove it.
        run.unconfirmed[serial] = answer
        run.desk.tracked.append(answer.cluster)
    elif step.action in QUEUEING:
        _unqueued(run, serial, step, error)
    elif step.action is Action.SAVE:
        if error:
            run.say(f"Warning: {error}")
        saved = replace(run.node(step.node), stage=outcomes.first_stage(run.dag.rules_of(step.node)))
        run.end(serial, None if step.fate else saved)
    else:
        run.end(serial)
    if step.action is Action.LOAD and answer.loaded and answer.loaded.dag.is_sound():
        run.desk.record(events.WorkflowLoaded(run.id, answer.loaded))
        run.read()
    elif step.action is Action.LOAD and not run.workflow.verdict:
        run.conclude(Verdict(DagStatus.ERROR, 1, f"could not be read: {error or 'it arrived damaged'}"))
    elif step.action is Action.END:
        run.frontier.examine(sys.maxsize)  # after a restart it may not have caught up
        closing = Closing(run.desk.now, run.exit_code, bytes(run.frontier.states), run.frontier.counts, error)
        run.desk.record(events.WorkflowClosed(run.id, closing))


def take_state(run: Run, serial: int, jobs: ClusterState) -> None:
    if (step := run.workflow.steps.get(serial)) and step.action in QUEUEING:
        run.note_jobs(serial, jobs)
        if step.cluster:
            _review(run, serial, jobs)
        elif answer := run.unconfirmed.pop(serial, None):
            take_answer(run, answer)


def take_turn(run: Run, node: int, turn: Turn, serial: int | None = None) -> None:
    rules, name, moved = run.dag.rules_of(node), run.dag.nodes[node].name, turn.run
    if serial is None:
        run.move(node, moved)
    else:
        run.end(serial, moved)
    if moved.stage is Stage.DONE:
        run.say(f"Node {name} is done" + (f": {moved.details}" if moved.details else ""))
    elif moved.stage is Stage.FAILED:
        run.say(f"ERROR: node {name} failed: {moved.details}")
    elif moved.details and moved.stage is not Stage.POST:
        run.say(f"Node {name} will try again: {moved.details}")
    if rules.abort and outcomes.aborts(rules, turn.returned) and not run.workflow.verdict:
        code = (rules.abort.status if rules.abort.dag_exit is None else rules.abort.dag_exit) % 256
        status = DagStatus.OK if rules.abort.dag_exit == 0 else DagStatus.ABORTED
        run.conclude(
            Verdict(status, code, f"was aborted, as node {name} returned {turn.returned} (ABORT-DAG-ON)")
        )


def _queued(run: Run, serial: int, step: Step, jobs: ClusterState) -> None:
    run.unanswered.remove(serial)
    run.desk.record(events.StepSet(run.id, serial, step), relearnable=True)
    what = "job" if step.action is Action.JOB else f"{step.action.name} script"
    run.say(f"Node {run.dag.nodes[step.node].name} has its {what} queued as cluster {step.cluster}")
    if step.fate:
        run.withdraw(serial, step.fate)
    elif run.halted:
        run.keep_back([step])
    _review(run, serial, jobs)


def _unqueued(run: Run, serial: int, step: Step, error: str) -> None:
    if step.fate or not error:
        run.end(serial)
    elif step.action is Action.JOB:
        rules, node = run.dag.rules_of(step.node), run.node(step.node)
        take_turn(
            run, step.node, outcomes.after_refusal(rules, run.dag.settings, node, error, run.desk.now), serial
        )
    else:
        _script_ended(run, serial, step, _UNSTARTABLE, f"could not be started: {error}")


def _review(run: Run, serial: int, jobs: ClusterState) -> None:
    step = run.workflow.steps[serial]
    rules, settings = run.dag.rules_of(step.node), run.dag.settings
    # Only a job's own log is worth waiting for: a POST script or a child may read it.
    if jobs.done or (jobs.codes and not step.logged):
        if step.action is Action.JOB:
            _ended(
                run,
                serial,
                step,
                outcomes.after_jobs(rules, settings, run.node(step.node), jobs, run.desk.now),
            )
        else:
            code = outcomes.first_failure(jobs)
            _script_ended(run, serial, step, code, outcomes.ending(code))
    elif step.fate:
        pass
    elif step.action is not Action.JOB:
        if jobs.held_itself and jobs.hold_code != HoldCode.USER:
            run.remove(serial, "the script could not be started")
            _script_ended(run, serial, step, _UNSTARTABLE, f"could not be started: {jobs.hold_reason}")
    elif outcomes.has_failed(rules, settings, jobs) and outcomes.fails_fast(rules, settings):
        if jobs.idle or jobs.running or jobs.held:
            run.remove(serial, "other jobs of its node have failed")
    elif jobs.held_itself != step.held:
        _holds_changed(run, serial, step, jobs)


def _holds_changed(run: Run, serial: int, step: Step, jobs: ClusterState) -> None:
    fresh = max(0, jobs.held_itself - step.held)
    step = replace(step, held=jobs.held_itself, holds=step.holds + fresh)
    run.desk.record(events.StepSet(run.id, serial, step))
    if not fresh or jobs.hold_code == HoldCode.SUBMITTED_ON_HOLD:
        return
    run.say(f"Node {run.dag.nodes[step.node].name} has a held job: {jobs.hold_reason}")
    rules, limit = run.dag.rules_of(step.node), run.dag.settings.max_job_holds
    if rules.hold and not rules.noop:
        run.desk.record(events.HoldScriptDue(run.id, step.node))
    if (
        limit
        and rules.kind is not Kind.SUBDAG
        and step.holds >= limit * (jobs.idle + jobs.running + jobs.held)
    ):
        run.remove(serial, f"it was held {limit} times (DAGMAN_MAX_JOB_HOLDS)")


def _script_ended(run: Run, serial: int, step: Step, code: int, how: str) -> None:
    rules, node, now = run.dag.rules_of(step.node), run.node(step.node), run.desk.now
    if step.action is Action.HOLD:
        run.say(f"The HOLD script of node {run.dag.nodes[step.node].name} {how}")
        run.end(serial)
    elif step.fate is Fate.VOID:
        run.end(serial)
    elif step.action is Action.PRE:
        _ended(run, serial, step, outcomes.after_pre(rules, run.dag.settings, node, code, how, now))
    else:
        _ended(run, serial, step, outcomes.after_post(rules, node, code, how, now))


def _ended(run: Run, serial: int, step: Step, turn: Turn) -> None:
    if step.fate is Fate.VOID:
        run.end(serial)
    elif step.fate is Fate.WANTED or turn.run.stage is Stage.DONE:
        take_turn(run, step.node, turn, serial)
    else:
        node, why = run.node(step.node), "it was cut short, as the DAG ended"
        run.end(serial, NodeRun(at=run.desk.now, details=why, retries=node.retries, cluster=turn.run.cluster))
