"""Answers to questions about workflows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice

from roost.dagman.core.portrait import Portrait, file_of
from roost.dagman.core.rerun import find_nodes
from roost.dagman.core.run import Run
from roost.dagman.core.shadows import Shadows
from roost.dagman.core.state import Workflow, Workflows
from roost.wire import workflows as wire
from roost.wire.addresses import Address, Role
from roost.wire.errors import RefusedError
from roost.wire.message import Message

_MOST_PROBLEMS = 10
_MOST_SEARCHED = 200


class View:
    """The workflows as one caller may see them."""

    def __init__(
        self, state: Workflows, runs: Mapping[int, Run], shadows: Shadows, caller: Address, now: float
    ) -> None:
        self._state, self._runs, self._shadows, self._caller, self._now = state, runs, shadows, caller, now

    def find(self, number: int) -> Workflow:
        workflow = self._state.by_id.get(number)
        if workflow is None or not self._may_see(workflow):
            raise RefusedError(
                f"{self._caller.account} has no DAG {number} that has started and is still kept"
            )
        return workflow

    def answer(self, question: wire.DagQuery) -> Message:
        if isinstance(question, wire.ListDags):
            return wire.Dags(
                [p.summary(self._problems(p)) for p in map(self._portrait, self._chosen(question))]
            )
        portrait = self._portrait(self.find(question.id))
        dag = portrait.dag
        match question:
            case wire.ListEdges():
                return wire.Edges(dag.parents, dag.children, dag.weak)
            case wire.ListNodes():
                return portrait.page(question)
            case wire.ExplainDag(node=str(name)):
                return portrait.explain_node(*find_nodes(portrait.workflow, dag, [name]))
        return portrait.explain(self._problems(portrait))

    def _may_see(self, workflow: Workflow) -> bool:
        return self._caller.role is Role.ADMIN or self._caller.account == workflow.owner

    def _portrait(self, workflow: Workflow) -> Portrait:
        run = self._runs.get(workflow.id)
        return Portrait(workflow, run, run is not None and self._shadows.is_away(workflow.shadow), self._now)

    def _problems(self, top: Portrait) -> list[str]:
        """Its own, and then those of its sub-DAGs."""
        problems, portraits, known = [], [top], self._state.by_id
        for portrait in portraits:
            workflow = portrait.workflow
            where = "" if portrait is top else f"in sub-DAG {workflow.id} ({file_of(workflow)}), "
            problems += [where + problem for problem in islice(portrait.problems(), _MOST_PROBLEMS)]
            if len(problems) >= _MOST_PROBLEMS:
                break
            below = (known[n] for n in portrait.clusters() if n in known and known[n].parent == workflow.id)
            portraits += map(self._portrait, islice(below, _MOST_SEARCHED - len(portraits)))
        return problems[:_MOST_PROBLEMS]

    def _chosen(self, question: wire.ListDags) -> Iterator[Workflow]:
        known = self._state.by_id
        if question.ids is not None:
            roots = [known[number] for number in dict.fromkeys(question.ids) if number in known]
        else:
            roots = [
                w for w in known.values() if w.parent not in known and (question.finished or not w.closing)
            ]
        below = defaultdict(list)
        for workflow in known.values() if question.tree else ():
            below[workflow.parent].append(workflow)
        pending = [*filter(self._may_see, reversed(roots))]
        while pending:
            yield (workflow := pending.pop())
            pending += reversed(below.pop(workflow.id, ()))
