"""All that can happen to a workflow, and the only code that changes one.

Events carry what was decided, not its causes, so a later release with other rules replays them the same.
"""

from typing import assert_never

from roost.dagman.core.state import Closing, NodeRun, Step, Verdict, Workflow, Workflows
from roost.wire.execution import Wish
from roost.wire.jobs import AttemptId, Attributes
from roost.wire.message import Message
from roost.wire.steps import Action, Loaded

_KEPT_RERUN_KEYS = 20


class WorkflowStarted(Message, frozen=True):
    at: float
    attempt: AttemptId
    owner: str
    ad: Attributes
    wish: Wish


class Changed(Message, frozen=True):
    workflow: int


class WishHeard(Changed, frozen=True):
    wish: Wish


class WorkflowHalted(Changed, frozen=True):
    by: str
    halted: bool


class HaltFileSeen(Changed, frozen=True):
    present: bool


class HoldScriptDue(Changed, frozen=True):
    node: int


class WorkflowLoaded(Changed, frozen=True):
    loaded: Loaded


class StepSet(Changed, frozen=True):
    serial: int
    step: Step


class StepEnded(Changed, frozen=True):
    serial: int


class NodesMoved(Changed, frozen=True):
    nodes: list[int]
    run: NodeRun


class RerunAsked(Changed, frozen=True):
    by: str
    key: str


class VerdictReached(Changed, frozen=True):
    verdict: Verdict


class WorkflowClosed(Changed, frozen=True):
    closing: Closing


class EndAcknowledged(Changed, frozen=True):
    pass


class WorkflowForgotten(Changed, frozen=True):
    pass


Event = (
    (WorkflowStarted | WishHeard | WorkflowHalted | WorkflowLoaded | StepSet | StepEnded | NodesMoved)
    | (RerunAsked | VerdictReached | WorkflowClosed | EndAcknowledged | WorkflowForgotten)
    | (HaltFileSeen | HoldScriptDue)
)


def apply(state: Workflows, event: Event) -> None:
    if isinstance(event, WorkflowStarted):
        started = Workflow(event.attempt, event.owner, event.ad, event.at, event.wish)
        state.by_id[started.id] = started
        return
    workflow = state.by_id[event.workflow]
    match event:
        case StepSet(serial=serial, step=step):
            if serial not in workflow.steps and step.action is not Action.HOLD:
                workflow.begun[step.node] = workflow.begun.get(step.node, 0) + 1
            elif serial not in workflow.steps:
                del workflow.holds_due[:1]
            workflow.steps[serial] = step
            workflow.last_serial = max(workflow.last_serial, serial)
        case StepEnded():
            workflow.rescued |= workflow.steps.pop(event.serial).action is Action.RESCUE
        case NodesMoved():
            workflow.nodes.update(dict.fromkeys(event.nodes, event.run))
        case WishHeard():
            workflow.wish = event.wish
        case WorkflowHalted():
            workflow.halted = event.halted
        case HaltFileSeen():
            workflow.halt_file = event.present
        case HoldScriptDue():
            workflow.holds_due.append(event.node)
        case WorkflowLoaded():
            workflow.loaded = event.loaded
        case RerunAsked():
            workflow.rerun_keys = [*workflow.rerun_keys[1 - _KEPT_RERUN_KEYS :], event.key]
        case VerdictReached():
            workflow.verdict = event.verdict
            if event.verdict.cuts_short:
                workflow.holds_due = []
        case WorkflowClosed():
            workflow.closing = event.closing
        case EndAcknowledged():
            workflow.acknowledged = True
        case WorkflowForgotten():
            del state.by_id[event.workflow]
        case _:
            assert_never(event)
