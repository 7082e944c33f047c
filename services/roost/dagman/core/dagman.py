"""Dagman as a machine with no I/O: messages and the time go in, events and messages come out."""

import os.path
import sys
from collections.abc import Iterator
from heapq import heappop, heappush

from roost.dagman.core import advancing, events, results, views
from roost.dagman.core.desk import Desk
from roost.dagman.core.halts import Halts
from roost.dagman.core.portrait import file_of
from roost.dagman.core.rerun import rerun, take_over
from roost.dagman.core.run import Run
from roost.dagman.core.shadows import Shadows
from roost.dagman.core.state import Verdict, Workflow, Workflows
from roost.dagman.core.tasks import Reporter
from roost.formats.dag import DagStatus
from roost.formats.settings.workflows import WorkflowSettings
from roost.wire import workflows as wire
from roost.wire.addresses import Address
from roost.wire.bus import Envelope, Outgoing
from roost.wire.errors import RefusedError
from roost.wire.execution import AttemptStatus, Launch, Orders, RollCall, Start
from roost.wire.jobs import End, Ending, Usage
from roost.wire.message import Message, Refusal
from roost.wire.steps import Answers, HaltFiles, ShadowPresent
from roost.wire.tracking import ClusterStates, KeptBack

# Steps begun in one pass, over all workflows; it bounds how long anything else waits.
_STEPS_PER_PASS = 1000
# What a finished workflow weighs in history, besides its nodes.
_OVERHEAD_NODES = 50


class Dagman:
    def __init__(self, state: Workflows, settings: WorkflowSettings, now: float) -> None:
        self.state = state
        self.settings = settings
        self.runs: dict[int, Run] = {}
        self._desk = Desk(state, now)
        self._shadows = Shadows()
        self._reporters: dict[int, Reporter] = {}
        self._by_file: dict[tuple[Address, str], int] = {}
        self._due: dict[int, Run] = {}
        self._alarms: list[tuple[float, int]] = []
        self._alarm_of: dict[int, float] = {}
        # Finished workflows, oldest first, with their weights.
        self._history: dict[int, int] = {}
        self._history_nodes = 0
        self._halts = Halts(self._halted_with)
        self._replies: list[Outgoing] = []
        self._inventory = False
        for workflow in state.by_id.values():
            if workflow.closing is None:
                self._admit(workflow)
            elif workflow.acknowledged:
                self._archive(workflow)
        # Their nodes' states are worked out a few at a time, unless someone asks first.
        self._recovered = list(self.runs)

    def connected(self) -> None:
        self._shadows.forget()
        self._restate()

    def handle(self, envelope: Envelope, now: float) -> None:
        self._read_clock(now)
        sender, message, reply_to = envelope
        match message:
            case ClusterStates(states):
                for jobs in states:
                    if (run := self.runs.get(jobs.workflow)) and (serial := run.by_key.get(jobs.key)):
                        results.take_state(run, serial, jobs)
                        self._due[run.id] = run
            case Answers():
                self._shadows.heard(sender, now)
                if (run := self.runs.get(message.workflow)) and run.workflow.shadow == sender:
                    self._take_answers(run, message)
            case HaltFiles(present):
                self._take_halt_files(sender, present)
            case KeptBack(receipt):
                self._halts.confirm(receipt)
            case Orders():
                self._take_orders(message)
            case ShadowPresent(briefed):
                self._due |= {run.id: run for run in self._shadows.present(sender, briefed, now)}
            case RollCall():
                self._restate()
            case _ if reply_to:
                try:
                    reply = self._answer(sender, message, reply_to)
                except RefusedError as refusal:
                    reply = Refusal(str(refusal))
                self._replies += [Outgoing(reply_to, reply)] if reply else []

    def settle(self, now: float, flush: bool = False) -> tuple[list[events.Event], list[Outgoing]]:
        """Does what is due. The events must be committed before any of the messages is sent.

        Unless `flush` is set, events that a crash could safely lose wait for the next that it could not.
        """
        desk = self._desk
        self._read_clock(now)
        while self._alarms and self._alarms[0][0] <= now:
            at, number = heappop(self._alarms)
            if self._alarm_of.get(number) == at:
                del self._alarm_of[number]
                self._due[number] = self.runs[number]
        outgoing, budget = [], _STEPS_PER_PASS
        while self._due and budget > 0:
            run = self._due.pop(next(iter(self._due)))
            budget = advancing.advance(run, budget) - 1
            outgoing += self._shadows.send(run, self._reporters[run.id].report())
            self._set_alarm(run)
            if budget < 0:
                self._due[run.id] = run
        # What people and their files are shown must not be lost.
        flush |= bool(outgoing or self._replies or desk.annotations)
        outgoing += self._shadows.calls(now) + desk.for_schedd(self._inventory)
        outgoing += self._halts.messages(now) + self._replies
        self._replies, self._inventory = [], False
        if not (desk.must_commit or flush):
            return [], outgoing
        decided, desk.uncommitted, desk.must_commit = desk.uncommitted, [], False
        return decided, outgoing

    def due_at(self) -> float | None:
        return 0.0 if self._due else self._alarms[0][0] if self._alarms else None

    def _read_clock(self, now: float) -> None:
        """When it has been set back, what was due shortly must not wait for it to catch up."""
        back, self._desk.now = self._desk.now - now, now
        if back > 0:
            self._shadows.set_back(back)
            self._halts.set_back(back)
            for run in self.runs.values():
                run.set_back(back)
                self._reporters[run.id].set_back(back)
            self._due |= self.runs

    def _take_orders(self, orders: Orders) -> None:
        desk, known = self._desk, self.state.by_id
        for attempt in orders.acknowledged:
            if (workflow := known.get(attempt.cluster)) and workflow.closing and not workflow.acknowledged:
                desk.record(events.EndAcknowledged(workflow.id), relearnable=True)
                self._archive(workflow)
        for start in orders.starts:
            # One that was acknowledged had the same id in an earlier queue.
            if (workflow := known.get(start.attempt.cluster)) is None or workflow.acknowledged:
                workflow = self._start(start)
            self._tell_status(workflow)
        for attempt, wish in orders.wishes:
            if (run := self.runs.get(attempt.cluster)) and wish.revision > run.workflow.wish.revision:
                if wish.stopped != run.workflow.wish.stopped:
                    run.say("The DAG is held or suspended" if wish.stopped else "The DAG goes on")
                desk.record(events.WishHeard(run.id, wish))
                self._spread_halt(run)
                self._due[run.id] = run
                self._tell_status(run.workflow)

    def _start(self, start: Start) -> Workflow:
        number, desk = start.attempt.cluster, self._desk
        self._history_nodes -= self._history.pop(number, 0)
        desk.record(events.WorkflowStarted(desk.now, start.attempt, start.claim.owner, start.ad, start.wish))
        workflow = self.state.by_id[number]
        twin = self._by_file.get(_file_of(workflow))
        run = self._admit(workflow)
        if twin is not None:
            run.conclude(
                Verdict(DagStatus.ERROR, 1, f"was not started: the same file is running as DAG {twin}")
            )
        return workflow

    def _admit(self, workflow: Workflow) -> Run:
        run = self.runs[workflow.id] = Run(workflow, self._desk)
        self._reporters[run.id] = Reporter(run)
        self._shadows.add(run)
        self._by_file.setdefault(_file_of(workflow), run.id)
        run.halted = self._is_halted(workflow)
        self._due[run.id] = run
        return run

    def _take_answers(self, run: Run, message: Answers) -> None:
        workflow, unread = run.workflow, run.workflow.loaded is None
        for answer in message.answers:
            results.take_answer(run, answer)
        self._due[run.id] = run
        if unread and workflow.loaded:
            self._shadows.briefed(run)
            if isinstance(earlier := workflow.ad.get(wire.RERUN_OF), int):
                take_over(run, self.state.by_id.get(earlier))
        if workflow.closing:
            self._reporters.pop(run.id).publish(everything=True)
            self._tell_status(workflow)
            self._shadows.drop(run)
            del self.runs[run.id], self._due[run.id]
            self._alarm_of.pop(run.id, None)
            if self._by_file.get(_file_of(workflow)) == run.id:
                del self._by_file[_file_of(workflow)]

    def _take_halt_files(self, shadow: Address, present: dict[int, bool]) -> None:
        runs = [run for run in map(self.runs.get, present) if run and run.workflow.shadow == shadow]
        changed = [run for run in runs if run.workflow.halt_file != present[run.id]]
        for run in changed:
            self._desk.record(events.HaltFileSeen(run.id, present[run.id]))
            run.say(f"The halt file {'is there' if present[run.id] else 'has gone'}")
        for run in self.runs.values() if changed else ():
            self._spread_halt(run)

    def _restate(self) -> None:
        self._inventory = True
        self._halts.ask_again()
        for workflow in self.state.by_id.values():
            if not workflow.acknowledged:
                self._tell_status(workflow)
        for run in self.runs.values():
            run.restate()

    def _tell_status(self, workflow: Workflow) -> None:
        closing, wish = workflow.closing, workflow.wish
        self._desk.statuses[workflow.id] = AttemptStatus(
            workflow.attempt,
            wish.revision,
            Launch(0, "dagman", workflow.text("Iwd")),
            stopped=wish.stopped,
            usage=Usage(max(0.0, (closing.at if closing else self._desk.now) - workflow.started_at)),
            ending=Ending(End.EXITED, closing.exit_code) if closing else None,
        )

    def _archive(self, workflow: Workflow) -> None:
        weight = _OVERHEAD_NODES + len(workflow.dag.nodes)
        self._history[workflow.id] = weight
        self._history_nodes += weight
        while self._history_nodes > self.settings.history_nodes and len(self._history) > 1:
            oldest = next(iter(self._history))
            self._history_nodes -= self._history.pop(oldest)
            self._desk.record(events.WorkflowForgotten(oldest), relearnable=True)

    def _set_alarm(self, run: Run) -> None:
        times = (advancing.due_at(run), self._reporters[run.id].due_at())
        at = min((time for time in times if time is not None), default=None)
        if at is not None and at < self._alarm_of.get(run.id, float("inf")):
            self._alarm_of[run.id] = at
            heappush(self._alarms, (at, run.id))

    def _answer(self, caller: Address, request: Message, reply_to: str) -> Message | None:
        while self._recovered:
            if recovered := self.runs.get(self._recovered.pop()):
                recovered.frontier.examine(sys.maxsize)
        view = views.View(self.state, self.runs, self._shadows, caller, self._desk.now)
        if isinstance(request, wire.DagQuery):
            return view.answer(request)
        assert isinstance(request, wire.HaltDag | wire.RerunNodes)
        workflow, run = view.find(request.id), self.runs.get(request.id)
        if isinstance(request, wire.RerunNodes):
            self._due |= {run.id: run} if run else {}
            return rerun(workflow, run, request, caller.account)
        if run is None:
            raise RefusedError(f"DAG {workflow.id} has finished")
        if workflow.halt_file and not request.halted:
            raise RefusedError(f"DAG {run.id} is halted by {file_of(workflow)}.halt; remove that file")
        if run.halted and not workflow.halted and not request.halted:
            raise RefusedError(f"DAG {run.id} is halted with a DAG above it, which must be resumed instead")
        if changed := workflow.halted != request.halted:
            self._desk.record(events.WorkflowHalted(run.id, caller.account, request.halted))
            run.say(f"The DAG was {'halted' if request.halted else 'resumed'} by {caller.account}")
            self._due[run.id] = run
            for other in self.runs.values():
                self._spread_halt(other)
        self._halts.expect(reply_to, run.id, changed, self._desk.now)
        return None

    def _is_halted(self, workflow: Workflow) -> bool:
        """Removal overrules it, so that the FINAL node runs."""
        halted = any(above.halted or above.halt_file for above in self._lineage(workflow))
        return halted and workflow.wish.eviction is None

    def _halted_with(self, number: int) -> list[Run]:
        halted = (run for run in self.runs.values() if run.halted)
        return [run for run in halted if any(above.id == number for above in self._lineage(run.workflow))]

    def _lineage(self, workflow: Workflow | None) -> Iterator[Workflow]:
        """Itself, and then each above it."""
        while workflow:
            yield workflow
            workflow = self.state.by_id.get(workflow.parent or 0)

    def _spread_halt(self, run: Run) -> None:
        if run.halted != self._is_halted(run.workflow):
            self._due[run.id] = run
            run.halted, run.changed = not run.halted, True
            run.keep_back(list(run.workflow.steps.values()))


def _file_of(workflow: Workflow) -> tuple[Address, str]:
    return workflow.shadow, os.path.normpath(os.path.join(workflow.text("Iwd"), file_of(workflow)))
