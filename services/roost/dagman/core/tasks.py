"""Spells out a workflow's steps for its shadow, and its progress for its files and its ad."""

from itertools import islice

from roost.dagman.core.run import Run
from roost.dagman.core.state import WHOLE, Workflow
from roost.formats.dag import DagStatus, NodeReport, NodeState, Outcome, Progress
from roost.wire.jobs import Attributes
from roost.wire.steps import STARTING, Action, Ended, Standing, Task

_REPORT_SECONDS = 1.0
# A status file takes about a twentieth of the shadow's time at this rate.
_NODES_WRITTEN_PER_SECOND = 10_000
# DAGParentNodeNames holds 2,000 characters.
_MOST_PARENTS = 1000
_COUNT_NAMES = ("Unready", "Ready", "Prerun", "Queued", "Postrun", "Done", "Failed", "Futile")


def note_of(workflow: Workflow, exit_code: int) -> str:
    """DAGMan's word for how a DAG ended."""
    status = workflow.verdict.status if workflow.verdict else DagStatus.OK
    if status is DagStatus.REMOVED:
        return "removed"
    return "success" if exit_code == 0 else "aborted" if status is DagStatus.ABORTED else "failed"


def task_for(run: Run, serial: int) -> Task:
    workflow, step = run.workflow, run.workflow.steps[serial]
    action, node = step.action, step.node
    if node == WHOLE:
        ended = None
        if action is Action.END:
            ended = Ended(
                workflow.started_at, run.exit_code, note_of(workflow, run.exit_code), workflow.parent
            )
        return _report(run, serial, action, workflow.loaded is not None, ended)
    state = run.node(node)
    return Task(
        serial,
        action,
        _progress(run, state.retries),
        node,
        step.key,
        parents=list(islice(run.graph.parents_of(node), _MOST_PARENTS)) if action is Action.JOB else [],
        is_parent=bool(run.graph.feeds[node]),
        least_memory_mb=state.least_memory_mb,
        afresh=state.afresh,
        outcome=Outcome(cluster=_cluster_of(run, node), exit_codes=(None,))
        if action is Action.HOLD
        else state.outcome,
        withdrawn=bool(step.fate) or (run.halted and action in STARTING),
        standing=_standing(run) if action is Action.SAVE else None,
    )


class Reporter:
    """Progress is written down at most once a second, and never journalled."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._report_at = run.desk.now + _REPORT_SECONDS
        self._files_at = 0.0
        self._files_stale = True
        self._published: Attributes = {}

    def set_back(self, seconds: float) -> None:
        self._report_at -= seconds
        self._files_at -= seconds

    def due_at(self) -> float | None:
        run = self._run
        if run.changed or not self._published:
            return self._report_at
        status, dot = run.dag.status_file, run.dag.dot_file
        wanted = (status and status.always_update) or (self._files_stale and (status or (dot and dot.update)))
        return max(self._report_at, self._files_at) if wanted else None

    def report(self) -> Task | None:
        run, now = self._run, self._run.desk.now
        if run.workflow.loaded is None or not run.frontier.settled:
            self._report_at = now + _REPORT_SECONDS
            return None
        if not self._published:
            self.publish()
        if (due_at := self.due_at()) is None or now < due_at:
            return None
        self.publish()
        self._report_at, self._files_stale, run.changed = now + _REPORT_SECONDS, True, False
        status, dot = run.dag.status_file, run.dag.dot_file
        with_files = bool(status or (dot and dot.update)) and now >= self._files_at
        if with_files:
            interval = status.interval_seconds if status and not (dot and dot.update) else 0
            self._files_at = now + max(interval, len(run.dag.nodes) / _NODES_WRITTEN_PER_SECOND)
            self._files_stale = False
        return _report(run, 0, Action.REPORT, with_files)

    def publish(self, everything: bool = False) -> None:
        run, counts = self._run, self._run.frontier.counts
        ad: Attributes = {f"DAG_Nodes{name}": count for name, count in zip(_COUNT_NAMES, counts, strict=True)}
        ad |= {
            "DAG_NodesTotal": sum(counts),
            "DAG_Status": int(DagStatus.HALTED if run.halted else run.status),
        }
        ad |= {"DAG_JobsIdle": run.idle, "DAG_JobsRunning": run.running, "DAG_JobsHeld": run.held}
        if news := {
            name: value for name, value in ad.items() if everything or self._published.get(name) != value
        }:
            run.desk.annotations.setdefault(run.id, {}).update(news)
        self._published = ad


def _report(run: Run, serial: int, action: Action, with_standing: bool, ended: Ended | None = None) -> Task:
    lines, run.lines = run.lines, []
    return Task(
        serial,
        action,
        _progress(run),
        ad=None if run.workflow.loaded else run.workflow.ad,
        standing=_standing(run) if with_standing else None,
        lines=lines,
        counts=list(run.frontier.counts),
        held=run.held,
        ended=ended,
    )


def _progress(run: Run, retry: int = 0) -> Progress:
    counts = run.frontier.counts
    shown = (NodeState.DONE, NodeState.ERROR, NodeState.FUTILE, NodeState.SUBMITTED)
    return Progress(run.id, retry, run.status, *(counts[state] for state in shown))


def _cluster_of(run: Run, node: int) -> int:
    step = run.workflow.steps.get(run.frontier.serials.get(node, 0))
    return step.cluster if step and step.action is Action.JOB else run.node(node).cluster


def _standing(run: Run) -> Standing:
    states = run.frontier.states
    reports = {
        node: NodeReport(
            NodeState(states[node]), state.details * (states[node] == NodeState.ERROR), state.retries
        )
        for node, state in run.workflow.nodes.items()
        if state.retries or states[node] == NodeState.ERROR
    }
    for serial, jobs in run.jobs.items():
        if (step := run.workflow.steps[serial]).action is Action.JOB:
            waiting, retries = jobs.idle + jobs.held, run.node(step.node).retries
            state = NodeState(states[step.node])
            reports[step.node] = NodeReport(state, "", retries, waiting + jobs.running, waiting, jobs.held)
    return Standing(bytes(states), reports)
