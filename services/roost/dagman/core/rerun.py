"""Running nodes again: in a live workflow, or in a new one that takes over from one that has finished."""

from collections.abc import Iterator

from roost.dagman.core import events
from roost.dagman.core.run import Run
from roost.dagman.core.state import Fate, NodeRun, Stage, Verdict, Workflow
from roost.formats.dag import Dag, DagStatus, Graph, NodeState
from roost.formats.errors import excerpt
from roost.wire.errors import RefusedError
from roost.wire.jobs import Attributes
from roost.wire.workflows import RERUN_NODES, RERUN_OF, Rerunning, RerunNodes

# These tie a sub-DAG to the workflow above it, or are news of the run that is over.
_NOT_CARRIED_OVER = ("dagman", "dagnodename", "dagparent", "dag_", "submiteventnotes")


def find_nodes(workflow: Workflow, dag: Dag, names: list[str]) -> list[int]:
    wanted = set(names)
    found = {node.name: number for number, node in enumerate(dag.nodes) if node.name in wanted}
    if missing := wanted - found.keys():
        raise RefusedError(f"DAG {workflow.id} has no node named {excerpt(min(missing))}")
    return list(found.values())


def rerun(workflow: Workflow, run: Run | None, request: RerunNodes, by: str) -> Rerunning:
    if workflow.loaded is None:
        raise RefusedError(f"DAG {workflow.id} has not been read, so none of its nodes has run")
    dag = workflow.loaded.dag
    named = find_nodes(workflow, dag, request.nodes)
    covered = (run.graph if run else Graph(dag)).with_descendants(named)
    if request.key in workflow.rerun_keys:
        return Rerunning(len(covered))
    if run is None:
        return Rerunning(len(covered), _successor(workflow, request.nodes, by))
    if workflow.verdict:
        raise RefusedError(f"DAG {workflow.id} is ending; run its nodes again once it has finished")
    if run.frontier.final in named:
        raise RefusedError("the FINAL node has not run yet")
    run.desk.record(events.RerunAsked(run.id, by, request.key))
    run.say(f"{by} asked to run again: {' '.join(request.nodes)}")
    for serial, step in workflow.steps.items():
        if step.node in covered:
            run.withdraw(serial, Fate.VOID)
    resumable = [node for node in named if run.node(node).stage is Stage.FAILED]
    for event in _resets(run, covered, resumable, by):
        run.desk.record(event)
    run.reindex()
    return Rerunning(len(covered))


def take_over(run: Run, earlier: Workflow | None) -> None:
    """Nodes that are not run again keep their results. The files were read anew, so nodes go by name."""
    workflow, dag = run.workflow, run.dag
    if not (earlier and earlier.owner == workflow.owner and earlier.loaded and earlier.closing):
        why = f"could not take over from DAG {workflow.ad[RERUN_OF]}, which is no longer kept"
        run.conclude(Verdict(DagStatus.ERROR, 1, why))
        return
    old_dag, names = earlier.loaded.dag, set(workflow.text(RERUN_NODES).split("\n"))
    old_index = {node.name: number for number, node in enumerate(old_dag.nodes)}
    named = [number for number, node in enumerate(dag.nodes) if node.name in names]
    covered = run.graph.with_descendants(named) - run.frontier.special
    states, done = earlier.closing.states, []
    for number, node in enumerate(dag.nodes):
        old = old_index.get(node.name)
        if old is None or number in covered or number in run.frontier.special:
            continue
        if states[old] == NodeState.DONE:
            done.append(number)
        elif states[old] == NodeState.ERROR:
            run.desk.record(events.NodesMoved(run.id, [number], earlier.nodes[old]))
    run.desk.record(
        events.NodesMoved(run.id, done, NodeRun(Stage.DONE, details=f"it was done in DAG {earlier.id}"))
    )
    resumable = [
        n
        for n in named
        if (old := old_index.get(dag.nodes[n].name)) is not None and states[old] != NodeState.DONE
    ]
    for event in _resets(run, covered, resumable, workflow.owner):
        run.desk.record(event)
    run.reindex()


def _resets(run: Run, covered: set[int], resumable: list[int], by: str) -> Iterator[events.NodesMoved]:
    """A failed sub-DAG goes on from its rescue file, unless something that it depends on runs again."""
    kept = {node for node in resumable if covered.isdisjoint(run.graph.parents_of(node))}
    why = f"{by} asked that it run again"
    for nodes, afresh in ((covered - kept, True), (kept, False)):
        if nodes:
            yield events.NodesMoved(
                run.id, sorted(nodes), NodeRun(at=run.desk.now, details=why, afresh=afresh)
            )


def _successor(workflow: Workflow, names: list[str], by: str) -> Attributes:
    if by != workflow.owner:
        raise RefusedError(f"DAG {workflow.id} has finished, so only {workflow.owner} can start it again")
    ad = {
        name: value for name, value in workflow.ad.items() if not name.lower().startswith(_NOT_CARRIED_OVER)
    }
    return ad | {RERUN_OF: workflow.id, RERUN_NODES: "\n".join(names)}
