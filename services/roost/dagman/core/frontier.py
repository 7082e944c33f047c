"""Where each node of a workflow stands, and which may take a step. All of it follows from the stored state.

A group of M parents and N children costs M + N: it counts its unfinished parents, and each node counts the
groups that it still waits for.
"""

from collections import Counter, defaultdict, deque
from heapq import heappop, heappush
from itertools import chain

from roost.dagman.core.line import Line
from roost.dagman.core.outcomes import first_stage
from roost.dagman.core.state import WHOLE, NodeRun, Stage, Step, Workflow
from roost.formats.dag import Dag, Graph, Kind, NodeState
from roost.wire.steps import Action

_ACTIONS = {Stage.PRE: Action.PRE, Stage.JOB: Action.JOB, Stage.POST: Action.POST}
_ENDS = {Stage.DONE: NodeState.DONE, Stage.FAILED: NodeState.ERROR}
_DOING = {Action.JOB: NodeState.SUBMITTED, Action.POST: NodeState.POSTRUN}
_UNSTARTED, _PREMARKED = NodeRun(), NodeRun(Stage.DONE, details="it was marked DONE before this run")


def run_of(workflow: Workflow, dag: Dag, node: int) -> NodeRun:
    return workflow.nodes.get(node) or (_PREMARKED if dag.rules_of(node).done else _UNSTARTED)


class Frontier:
    def __init__(self, workflow: Workflow, graph: Graph, dag: Dag) -> None:
        self._workflow, self._graph, self._dag = workflow, graph, dag
        special = {n for n, rules in enumerate(dag.rules) if rules.kind in (Kind.FINAL, Kind.SERVICE)}
        # FINAL and SERVICE nodes, which no throttle holds back.
        self.special = {n for n, node in enumerate(dag.nodes) if node.rules in special} if special else set()
        self.final = next((n for n in self.special if dag.rules_of(n).kind is Kind.FINAL), None)
        self.services = self.special - {self.final}
        self.states = bytearray(len(dag.nodes))
        # How many nodes are in each NodeState, SERVICE nodes apart.
        self.counts = [len(dag.nodes) - len(self.services), *[0] * (len(NodeState) - 1)]
        self.lines: defaultdict[Action, Line] = defaultdict(Line)
        self.unthrottled: deque[int] = deque()
        self.deferred: list[tuple[float, int]] = []
        # The step that each node is taking, HOLD scripts apart; and how many of each action there are.
        self.serials: dict[int, int] = {}
        self.busy: Counter[Action] = Counter()
        self._in_category: Counter[str] = Counter()
        self._parked: defaultdict[str, Line] = defaultdict(Line)
        self._unfinished_parents = list(map(len, dag.parents))
        self._awaited_groups = [0] * len(dag.nodes)
        for child in chain.from_iterable(dag.children):
            self._awaited_groups[child] += 1
        self._doomed_groups: set[int] = set()
        # These are looked at a few at a time, so that a wide DAG does not stall the others.
        premarked = {number for number, rules in enumerate(dag.rules) if rules.done}
        self._unexamined = deque(workflow.nodes)
        if premarked:
            self._unexamined += (n for n, node in enumerate(dag.nodes) if node.rules in premarked)
        self._unexamined += (n for n, groups in enumerate(self._awaited_groups) if not groups)
        self._lined_up: set[int] = set()
        for serial, step in workflow.steps.items():
            self.step_begun(serial, step)

    @property
    def settled(self) -> bool:
        return not self._unexamined

    def examine(self, most: int) -> int:
        count = 0
        while self._unexamined and count < most:
            self.refresh(self._unexamined.popleft())
            count += 1
        return count

    def step_begun(self, serial: int, step: Step) -> None:
        self._count(step, 1)
        if step.node != WHOLE and step.action is not Action.HOLD:
            self.serials[step.node] = serial
            self._lined_up.discard(step.node)
            self.refresh(step.node)

    def step_ended(self, step: Step) -> None:
        self._count(step, -1)
        if step.node != WHOLE and step.action is not Action.HOLD:
            del self.serials[step.node]
            self.moved(step.node)

    def moved(self, node: int) -> None:
        self._lined_up.discard(node)
        self.refresh(node)

    def refresh(self, node: int) -> None:
        run, old = run_of(self._workflow, self._dag, node), self.states[node]
        if run.stage in _ENDS:
            if old != _ENDS[run.stage]:
                self._set(node, _ENDS[run.stage])
                self._tell_children(node, failed=run.stage is Stage.FAILED)
        elif run.stage is Stage.UNSTARTED and (self._awaited_groups[node] or node == self.final):
            pass
        elif (serial := self.serials.get(node)) is not None:
            self._set(node, _DOING.get(self._workflow.steps[serial].action, NodeState.PRERUN))
        elif node not in self._lined_up:
            self._lined_up.add(node)
            self._set(node, NodeState.POSTRUN if run.stage is Stage.POST else NodeState.READY)
            if run.not_before:
                heappush(self.deferred, (run.not_before, node))
            else:
                self._line_up(node)

    def wake(self, now: float) -> None:
        while self.deferred and self.deferred[0][0] <= now:
            self._line_up(heappop(self.deferred)[1])

    def action_of(self, node: int) -> Action:
        stage, rules = run_of(self._workflow, self._dag, node).stage, self._dag.rules_of(node)
        if stage is Stage.UNSTARTED:
            return Action.SAVE if rules.save_file else _ACTIONS[first_stage(rules)]
        return _ACTIONS[stage]

    def is_category_full(self, node: int) -> bool:
        category = self._dag.rules_of(node).category
        limit = self._dag.category_limits.get(category)
        return limit is not None and self._in_category[category] >= limit

    def park(self, node: int) -> None:
        """Until its category has room."""
        self._parked[self._dag.rules_of(node).category].add(node, self._dag.priority_of(node))

    def unpark(self, category: str) -> None:
        if parked := self._parked.get(category):
            node = parked.take()
            self.lines[Action.JOB].add(node, self._dag.priority_of(node), first=True)

    def _line_up(self, node: int) -> None:
        if node in self.special:
            self.unthrottled.append(node)
            return
        action, settings = self.action_of(node), self._dag.settings
        first = settings.depth_first or (
            settings.retry_node_first and run_of(self._workflow, self._dag, node).retries > 0
        )
        self.lines[action].add(node, self._dag.priority_of(node), first and action is Action.JOB)

    def _count(self, step: Step, change: int) -> None:
        if step.node in self.special:
            return
        self.busy[step.action] += change
        if step.action is Action.JOB and (category := self._dag.rules_of(step.node).category):
            self._in_category[category] += change
            if change < 0:
                self.unpark(category)

    def _set(self, node: int, state: NodeState) -> None:
        if node not in self.services:
            self.counts[self.states[node]] -= 1
            self.counts[state] += 1
        self.states[node] = state

    def _tell_children(self, node: int, failed: bool) -> None:
        awaited = self._awaited_groups
        for group in self._graph.feeds[node]:
            if failed and group not in self._dag.weak:
                self._doom(group)
                continue
            self._unfinished_parents[group] -= 1
            for child in () if self._unfinished_parents[group] else self._dag.children[group]:
                awaited[child] -= 1
                if not awaited[child]:
                    self._unexamined.append(child)

    def _doom(self, first: int) -> None:
        """A node that will never run satisfies no dependency, however weak."""
        states, groups, doomed = self.states, [first], 0
        for group in groups:
            if group not in self._doomed_groups:
                self._doomed_groups.add(group)
                for child in self._dag.children[group]:
                    if (
                        not states[child]
                        and run_of(self._workflow, self._dag, child).stage is Stage.UNSTARTED
                    ):
                        states[child] = NodeState.FUTILE
                        groups += self._graph.feeds[child]
                        doomed += 1
        self.counts[NodeState.NOT_READY] -= doomed
        self.counts[NodeState.FUTILE] += doomed
