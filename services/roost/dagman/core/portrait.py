"""How one workflow and its nodes stand, in words and numbers."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import get_args

from roost.dagman.core.advancing import obstacle
from roost.dagman.core.frontier import run_of
from roost.dagman.core.run import Run
from roost.dagman.core.state import Stage, Workflow
from roost.dagman.core.tasks import note_of
from roost.formats.arguments import split_arguments
from roost.formats.dag import DagStatus, Graph, Kind, NodeState
from roost.formats.errors import FormatError
from roost.formats.units import duration
from roost.wire import workflows as wire
from roost.wire.steps import Action

_STATES: tuple[wire.NodeStateName, ...] = get_args(wire.NodeStateName)
_KINDS: tuple[wire.NodeKindName, ...] = get_args(wire.NodeKindName)
_ENDINGS: dict[str, wire.DagStateName] = {"success": "succeeded", "aborted": "aborted", "removed": "removed"}
_MOST_NAMED = 5


def file_of(workflow: Workflow) -> str:
    with suppress(FormatError):
        for option, value in pairwise(split_arguments(workflow.text("Arguments"))):
            if option.lower().lstrip("-") == "dag":
                return value
    return f"DAG {workflow.id}"


class Portrait:
    def __init__(self, workflow: Workflow, run: Run | None, shadow_away: bool, now: float) -> None:
        self.workflow, self._run, self._shadow_away, self._now = workflow, run, shadow_away, now
        self.dag = workflow.dag
        standing = run.frontier if run else workflow.closing
        assert standing
        self._states, self._counts = standing.states, standing.counts

    def summary(self, problems: list[str]) -> wire.DagSummary:
        workflow, run, closing = self.workflow, self._run, self.workflow.closing
        failed = bool(workflow.verdict and workflow.verdict.exit_code) or bool(closing and closing.exit_code)
        return wire.DagSummary(
            workflow.id,
            workflow.owner,
            file_of(workflow),
            workflow.text("Iwd"),
            self._state(),
            wire.NodeCounts(*self._counts),
            workflow.started_at,
            *((run.idle, run.running, run.held) if run else (0, 0, 0)),
            parent=workflow.parent,
            node=workflow.text("DAGNodeName"),
            ended_at=closing.at if closing else None,
            exit_code=closing.exit_code if closing else None,
            rescue_file=workflow.loaded.rescue_file if workflow.loaded and closing and failed else "",
            problems=problems,
        )

    def page(self, question: wire.ListNodes) -> wire.NodePage:
        wanted = {_STATES.index(name) for name in question.states or _STATES}
        states, nodes = self._states, range(question.cursor, len(self._states))
        found = list(islice((node for node in nodes if states[node] in wanted), question.limit + 1))
        cursor = found.pop() if len(found) > question.limit else None
        return wire.NodePage(list(map(self._node, found)), cursor)

    def explain(self, problems: list[str]) -> wire.Explanation:
        summary, run = self.summary(problems), self._run
        counts = ", ".join(
            f"{count:,} {name}" for name, count in zip(_STATES, self._counts, strict=True) if count
        )
        state = {"stopped": "is held or suspended", "aborted": "was aborted", "removed": "was removed"}.get(
            summary.state, summary.state if summary.finished else f"is {summary.state}"
        )
        sentences = [
            f"DAG {summary.id} ({summary.file}) {state}" + (f"; of its nodes, {counts}." if counts else ".")
        ]
        if summary.parent:
            sentences.append(f"It is node {summary.node} of DAG {summary.parent}.")
        if self.dag.rescued_from:
            sentences.append(f"It went on from {self.dag.rescued_from}.")
        if summary.state == "halted":
            sentences.append(f"Running nodes finish and no more start; {self._way_to_resume()} undoes that.")
        sentences += [f"{problem[0].upper()}{problem[1:]}." for problem in summary.problems]
        for node in self._in_state(NodeState.READY, 1) if run and not run.workflow.verdict else ():
            if reason := self._reason(node):
                sentences.append(f"Node {self.dag.nodes[node].name} is ready, but {reason}.")
        if summary.rescue_file:
            sentences.append(f"Submitting it again goes on from {summary.rescue_file}.")
        jobs = run.jobs.values() if run else ()
        return wire.Explanation(
            sentences, [*islice((j.cluster for j in jobs if j.idle), 0 if run and run.running else 1)]
        )

    def explain_node(self, node: int) -> wire.Explanation:
        view, state = self._node(node), run_of(self.workflow, self.dag, node)
        head = f"Node {view.name} of DAG {self.workflow.id}"
        reason = f": {view.reason}" if view.reason else ""
        ago = f" {duration(self._now - state.at)} ago" if state.at else ""
        match view.state:
            case "waiting" if view.kind == "final":
                text = "runs last, once the other nodes have ended"
            case "waiting":
                text = f"waits for {self._parents(node, NodeState.NOT_READY, NodeState.POSTRUN)}"
            case "futile":
                text = (
                    f"cannot run, as it depends on {self._parents(node, NodeState.ERROR, NodeState.FUTILE)}"
                )
            case "ready":
                text = f"is ready{reason}"
            case "pre" | "post":
                text = f"is at its {view.state.upper()} script{reason}"
            case "queued":
                text = f"is in the queue as cluster {view.cluster}" if view.cluster else "is being submitted"
            case _:
                text = f"{'succeeded' if view.state == 'done' else 'failed'}{ago}{reason}"
        sentences = [f"{head} {text}."]
        if view.retries:
            before = f"; the last try failed as {state.details}" if state.stage < Stage.POST else ""
            sentences.append(
                f"It has used {view.retries} of {self.dag.rules_of(node).retries} retries{before}."
            )
        step = self.workflow.steps.get(self._run.frontier.serials.get(node, 0)) if self._run else None
        return wire.Explanation(sentences, [step.cluster] if step and step.cluster else [])

    def clusters(self) -> Iterator[int]:
        """Those that are in the queue, and those of the first nodes that failed."""
        yield from (
            self.workflow.nodes[node].cluster for node in self._in_state(NodeState.ERROR, _MOST_NAMED)
        )
        yield from (step.cluster for step in self.workflow.steps.values())

    def _way_to_resume(self) -> str:
        workflow = self.workflow
        ways = [f"removing {file_of(workflow)}.halt"] * workflow.halt_file
        ways += [f"`roost dag resume {workflow.id}`"] * workflow.halted
        return " and then ".join(ways) or "resuming the halted DAG above it"

    def _state(self) -> wire.DagStateName:
        workflow, run = self.workflow, self._run
        if workflow.closing:
            return _ENDINGS.get(note_of(workflow, workflow.closing.exit_code), "failed")
        if workflow.wish.stopped or (run and run.halted):
            return "stopped" if workflow.wish.stopped else "halted"
        return "ending" if workflow.verdict else "running" if workflow.loaded else "starting"

    def problems(self) -> Iterator[str]:
        workflow, run, names = self.workflow, self._run, self.dag.nodes
        if self._shadow_away:
            yield f"it waits for the shadow of {workflow.shadow.name}, which `roost up` starts"
        if workflow.closing and workflow.closing.trouble:
            yield workflow.closing.trouble
        if (
            workflow.verdict
            and workflow.verdict.reason
            and workflow.verdict.status is not DagStatus.NODE_FAILED
        ):
            yield f"it {workflow.verdict.reason}"
        for node in self._in_state(NodeState.ERROR, _MOST_NAMED):
            yield f"node {names[node].name} failed: {workflow.nodes[node].details}"
        if run is None or workflow.verdict:
            return
        for _, node in run.frontier.deferred[:_MOST_NAMED]:
            if run.node(node).refusals:
                yield f"node {names[node].name} will try again: {run.node(node).details}"
        for serial, jobs in run.jobs.items() if run.held else ():
            if jobs.held_itself:
                name = names[workflow.steps[serial].node].name
                yield f"node {name} (cluster {jobs.cluster}) is held: {jobs.hold_reason}"

    def _in_state(self, state: NodeState, most: int) -> Iterator[int]:
        node = -1
        for _ in range(most):
            if (node := self._states.find(state, node + 1)) < 0:
                return
            yield node

    def _node(self, node: int) -> wire.NodeView:
        run, state = self._run, run_of(self.workflow, self.dag, node)
        serial = run.frontier.serials.get(node, 0) if run else 0
        step = self.workflow.steps.get(serial)
        queued = step is not None and step.action is Action.JOB
        jobs = run.jobs.get(serial) if run and queued else None
        return wire.NodeView(
            node,
            self.dag.nodes[node].name,
            _STATES[self._states[node]],
            _KINDS[self.dag.rules_of(node).kind],
            (step.cluster if step and queued else state.cluster) or None,
            state.retries,
            (jobs.hold_reason if jobs else "") if step else self._reason(node),
            *((jobs.idle, jobs.running, jobs.held) if jobs else ()),
        )

    def _reason(self, node: int) -> str:
        run, state = self._run, run_of(self.workflow, self.dag, node)
        if run is None or self._states[node] not in (NodeState.READY, NodeState.POSTRUN):
            return state.details
        action, rules = run.frontier.action_of(node), self.dag.rules_of(node)
        if self.workflow.wish.stopped:
            return "the DAG is held or suspended"
        if self.workflow.verdict and rules.kind is not Kind.FINAL:
            return "the DAG is ending"
        if state.not_before > self._now:
            why = state.details if action is Action.JOB else f"its {action.name} script asked to be deferred"
            return f"{why}; it tries again in {duration(state.not_before - self._now)}"
        if action is Action.JOB and run.frontier.is_category_full(node):
            return f"category {rules.category} has MAXJOBS {self.dag.category_limits[rules.category]}"
        return obstacle(run, action)

    def _parents(self, node: int, lowest: NodeState, highest: NodeState) -> str:
        graph = self._run.graph if self._run else Graph(self.dag)
        found = (parent for parent in graph.parents_of(node) if lowest <= self._states[parent] <= highest)
        names = [
            f"{self.dag.nodes[n].name} ({_STATES[self._states[n]]})" for n in islice(found, _MOST_NAMED + 1)
        ]
        return ", ".join(names[:_MOST_NAMED]) + " and others" * (len(names) > _MOST_NAMED)
