"""A live workflow, and the changes that its other parts make to it."""

from collections.abc import Callable

from msgspec.structs import replace

from roost.dagman.core import events
from roost.dagman.core.desk import Desk
from roost.dagman.core.frontier import Frontier, run_of
from roost.dagman.core.state import WHOLE, Fate, NodeRun, Stage, Step, Verdict, Workflow
from roost.formats.dag import DagStatus, Graph, NodeState
from roost.wire.steps import STARTING, Action, Answer
from roost.wire.tracking import ClusterState


class Run:
    def __init__(self, workflow: Workflow, desk: Desk) -> None:
        self.workflow = workflow
        self.id = workflow.id
        self.desk = desk
        # It, or a workflow above it, is halted.
        self.halted = False
        # Steps that the shadow has not answered, and those of them that it has yet to be sent.
        self.unanswered = {serial for serial, step in workflow.steps.items() if not step.cluster}
        self.unsent: list[int] = []
        self.by_key = {step.key: serial for serial, step in workflow.steps.items()}
        self.unconfirmed: dict[int, Answer] = {}
        # The latest word on each step's cluster, and the sums over nodes' jobs.
        self.jobs: dict[int, ClusterState] = {}
        self.idle = self.running = self.held = 0
        self.removing: set[int] = set()
        self.next_submit_at = 0.0
        self.lines: list[tuple[float, str]] = []
        self.changed = True
        # The clock may have been set back while dagman was down.
        self._advance_deferred(lambda state: state.at - desk.now)
        self.read()

    def read(self) -> None:
        self.dag = self.workflow.dag
        self.graph = Graph(self.dag)
        self.reindex()

    def reindex(self) -> None:
        self.frontier = Frontier(self.workflow, self.graph, self.dag)

    @property
    def status(self) -> DagStatus:
        if (verdict := self.workflow.verdict) and verdict.status:
            return verdict.status
        return DagStatus.NODE_FAILED if self.frontier.counts[NodeState.ERROR] else DagStatus.OK

    @property
    def exit_code(self) -> int:
        verdict, final = self.workflow.verdict, self.frontier.final
        assert verdict
        if final is None or verdict.status is DagStatus.REMOVED:
            return verdict.exit_code
        return int(self.node(final).stage is not Stage.DONE)

    def node(self, node: int) -> NodeRun:
        return run_of(self.workflow, self.dag, node)

    def set_back(self, seconds: float) -> None:
        """The clock has been, and no wait is to grow by that."""
        self.next_submit_at -= seconds
        self._advance_deferred(lambda state: seconds)
        self.frontier.deferred = [(at - seconds, node) for at, node in self.frontier.deferred]

    def say(self, line: str) -> None:
        self.lines.append((self.desk.now, line))
        self.changed = True

    def begin(self, action: Action, node: int = WHOLE) -> None:
        """The key does not depend on the order in which nodes finish. So a dagman that was restored from
        a backup, and is behind the queue, finds each node's own jobs again.
        """
        serial = self.workflow.last_serial + 1
        number = serial if action is Action.HOLD else self.workflow.begun.get(node, 0)
        step = Step(node, action, f"DAG {self.id} node {node} {action.name} {number}")
        self.by_key[step.key] = serial
        self.desk.record(events.StepSet(self.id, serial, step))
        self.frontier.step_begun(serial, step)
        self.unanswered.add(serial)
        self.unsent.append(serial)
        self.changed = True

    def end(self, serial: int, moved: NodeRun | None = None) -> None:
        step = self.workflow.steps[serial]
        # The queue remembers how jobs ended, and the next step that begins commits this with itself.
        relearnable = step.action is Action.JOB and step.cluster > 0
        if moved:
            self.desk.record(events.NodesMoved(self.id, [step.node], moved), relearnable)
        self.note_jobs(serial, None)
        self.desk.record(events.StepEnded(self.id, serial), relearnable)
        self.unanswered.discard(serial)
        self.by_key.pop(step.key, None)
        self.unconfirmed.pop(serial, None)
        self.removing.discard(serial)
        self.frontier.step_ended(step)

    def move(self, node: int, moved: NodeRun) -> None:
        """For a node that is taking no step."""
        self.desk.record(events.NodesMoved(self.id, [node], moved))
        self.frontier.moved(node)
        self.changed = True

    def note_jobs(self, serial: int, state: ClusterState | None) -> None:
        old = self.jobs.pop(serial, None)
        if state:
            self.jobs[serial] = state
        for jobs, sign in ((old, -1), (state, 1)) if self.workflow.steps[serial].action is Action.JOB else ():
            if jobs:
                self.idle += sign * jobs.idle
                self.running += sign * jobs.running
                self.held += sign * jobs.held
        self.changed = True

    def remove(self, serial: int, reason: str) -> None:
        """Removes the step's cluster, if it has one yet."""
        if (cluster := self.workflow.steps[serial].cluster) and serial not in self.removing:
            self.removing.add(serial)
            self.desk.removals[f"by DAG {self.id}, as {reason}"[:1000]].append(cluster)

    def withdraw(self, serial: int, fate: Fate) -> None:
        step = self.workflow.steps[serial]
        if step.fate < fate:
            self.desk.record(events.StepSet(self.id, serial, replace(step, fate=fate)))
        self.remove(serial, "its node is to run again" if fate is Fate.VOID else "it is ending")

    def conclude(self, verdict: Verdict) -> None:
        self.desk.record(events.VerdictReached(self.id, verdict))
        if verdict.reason:
            self.say(f"{'ERROR: ' * bool(verdict.exit_code)}The DAG {verdict.reason}")
        if verdict.cuts_short:
            for serial, step in self.workflow.steps.items():
                if step.node not in (WHOLE, self.frontier.final):
                    self.withdraw(serial, Fate.CUT_SHORT)

    def restate(self) -> None:
        """The schedd may have missed what it was told of our clusters, and we what it told us."""
        self.removing.clear()
        for serial, step in self.workflow.steps.items():
            # What it said before the shadow's answer came may be out of date too.
            if cluster := self.jobs[serial].cluster if serial in self.jobs else step.cluster:
                self.desk.tracked.append(cluster)
            if step.fate:
                self.withdraw(serial, step.fate)
        self.desk.tracked += [answer.cluster for answer in self.unconfirmed.values()]
        self.keep_back(list(self.workflow.steps.values()))

    def keep_back(self, steps: list[Step]) -> None:
        """Has the schedd hold back, or let go, the jobs of nodes that have not started."""
        starting = (step for step in steps if step.action in STARTING)
        self.desk.kept_back |= {step.cluster: self.halted for step in starting if step.cluster}

    def _advance_deferred(self, by: Callable[[NodeRun], float]) -> None:
        for node, state in [entry for entry in self.workflow.nodes.items() if entry[1].not_before]:
            if (seconds := by(state)) > 0:
                earlier = replace(state, at=state.at - seconds, not_before=state.not_before - seconds)
                self.desk.record(events.NodesMoved(self.id, [node], earlier))
