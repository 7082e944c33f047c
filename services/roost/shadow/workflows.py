"""Carries out dagman's steps for this user's workflows.

Each workflow's steps are done in order, and files are touched only in threads, so one DAG on a slow file
system delays no other. Nothing is stored here.
"""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import anyio
import anyio.to_thread
import structlog

from roost.classad import AdTable
from roost.formats.config import Config
from roost.formats.dag import Dag, Kind
from roost.formats.errors import FormatError
from roost.formats.settings.sources import home_config, last_launch
from roost.formats.submit import Submission, SubmitContext
from roost.runtime.daemon import Daemon, Reconfigured
from roost.runtime.inbox import Inbox
from roost.runtime.link import Connected
from roost.shadow import workflow_files
from roost.shadow.workflow_jobs import jobs_for
from roost.wire.addresses import DAGMAN, SCHEDD
from roost.wire.bus import Envelope, Outgoing
from roost.wire.errors import RefusedError, UnreachableError
from roost.wire.message import Message, Refusal
from roost.wire.queue import Accepted, ClusterReserved, SubmitJobs
from roost.wire.steps import (
    QUEUEING,
    Action,
    Answer,
    Answers,
    CallShadow,
    HaltFiles,
    Loaded,
    ShadowPresent,
    Task,
    Tasks,
)
from roost.wire.tracking import EachAnswered, ReserveClusters, SubmitEach

Reply = TypeVar("Reply", bound=Message)
Result = TypeVar("Result")

# Few enough that the first jobs run while the rest are being described.
_BATCH_STEPS = 50
_ANSWER_SECONDS = 5.0
_RETRY_SECONDS = 0.1
_CROWDED_SECONDS = 0.5
_HALT_FILE_SECONDS = 2.0
_MOST_WARNINGS = 100
_NO_JOBS = AdTable(0, {}, {})

log = structlog.get_logger()


@dataclass(slots=True)
class _Workflow:
    id: int
    loaded: Loaded | None = None
    tasks: deque[Task] = field(default_factory=deque)
    pending: set[int] = field(default_factory=set)
    working: bool = False
    # What dagman was last told of its halt file, unless it may have missed that.
    halt_file: bool | None = None
    warned: set[str] = field(default_factory=set)


class _Site:
    """This host's configuration, read when it is first needed."""

    def __init__(self, daemon: Daemon[Any]) -> None:
        self._home = daemon.home

    @cached_property
    def submit(self) -> Config:
        return home_config(self._home, last_launch(self._home), "SUBMIT")

    @cached_property
    def dagman(self) -> Config:
        return home_config(self._home, last_launch(self._home), "DAGMAN")


class Workflows:
    def __init__(self, daemon: Daemon[Any]) -> None:
        self._daemon = daemon
        self._site = _Site(daemon)
        self._inbox = Inbox()
        self._known: dict[int, _Workflow] = {}

    def take(self, item: object) -> None:
        """An envelope from dagman, Connected or Reconfigured."""
        self._inbox.put(item)

    async def run(self) -> None:
        async with anyio.create_task_group() as workers:
            workers.start_soon(self._watch_halt_files)
            while True:
                for item in await self._inbox.take():
                    match item:
                        case Envelope(_, Tasks() as message):
                            if not (workflow := self._accept(message)).working:
                                workflow.working = True
                                workers.start_soon(self._work, workflow)
                        case Envelope(_, CallShadow()) | Connected():
                            for known in self._known.values():
                                known.halt_file = None
                            briefed = [number for number, known in self._known.items() if known.loaded]
                            await self._daemon.link.send([Outgoing(DAGMAN, ShadowPresent(briefed))])
                        case Reconfigured():
                            self._site = _Site(self._daemon)

    async def _watch_halt_files(self) -> None:
        while True:
            await anyio.sleep(_HALT_FILE_SECONDS)
            if dags := {number: known.loaded.dag for number, known in self._known.items() if known.loaded}:
                await self._tell_halt_files(await _in_thread(partial(_halt_files, dags)))

    async def _tell_halt_files(self, present: dict[int, bool]) -> None:
        news = {}
        for number, there in present.items():
            if (known := self._known.get(number)) and known.halt_file != there:
                known.halt_file = news[number] = there
        await self._daemon.link.send([Outgoing(DAGMAN, HaltFiles(news))] if news else [])

    def _accept(self, message: Tasks) -> _Workflow:
        workflow = self._known.setdefault(message.workflow, _Workflow(message.workflow))
        workflow.loaded = message.briefing or workflow.loaded
        for task in message.tasks:
            # What was meant for the shadow before this one comes again, with a briefing.
            if (workflow.loaded or task.ad) and task.serial not in workflow.pending:
                workflow.pending.add(task.serial)
                workflow.tasks.append(task)
        workflow.pending.discard(0)
        return workflow

    async def _work(self, workflow: _Workflow) -> None:
        tasks = workflow.tasks
        while tasks:
            batch = [tasks.popleft()]
            if batch[0].action in QUEUEING:
                while tasks and tasks[0].action in QUEUEING and len(batch) < _BATCH_STEPS:
                    batch.append(tasks.popleft())
                assert workflow.loaded
                answers = await self._queue_all(workflow, workflow.loaded, batch)
            else:
                answers = [await _in_thread(partial(self._use_files, workflow, batch[0]))]
            workflow.pending.difference_update(task.serial for task in batch)
            if batch[0].serial:
                await self._daemon.link.send([Outgoing(DAGMAN, Answers(workflow.id, answers))])
            if batch[0].action is Action.END:
                tasks.clear()
                workflow.loaded = None
        workflow.working = False
        if workflow.loaded is None:
            del self._known[workflow.id]

    def _use_files(self, workflow: _Workflow, task: Task) -> Answer:
        try:
            if task.action is not Action.LOAD:
                return Answer(task.serial, error=workflow_files.write(workflow.loaded, task))
            # Read once only: if an earlier answer was merely late, dagman has that version.
            if workflow.loaded is None and task.ad:
                workflow.loaded = workflow_files.load(workflow.id, task.ad, self._site.dagman)
            return Answer(task.serial, loaded=workflow.loaded)
        except Exception as error:
            return Answer(task.serial, error=_cause(error))

    async def _queue_all(self, workflow: _Workflow, loaded: Loaded, tasks: list[Task]) -> list[Answer]:
        answers = []
        while tasks:
            wanted = [task for task in tasks if not task.withdrawn]
            first = (await self._ask(ReserveClusters(len(wanted)), ClusterReserved)).cluster if wanted else 0
            clusters = {task.serial: cluster for cluster, task in enumerate(wanted, first)}
            steps = [(task, clusters[task.serial]) for task in wanted]
            found, halted = await _in_thread(partial(self._prepare, workflow, loaded, steps))
            if halted:
                # Before the answers, so that dagman does not begin those steps again.
                await self._tell_halt_files({workflow.id: True})
            requests = []
            for task in tasks:
                final = loaded.dag.rules_of(task.node).kind is Kind.FINAL
                if isinstance(table := found.get(task.serial), AdTable):
                    requests.append(SubmitJobs(task.key, clusters[task.serial], table, workflow.id, final))
                else:
                    # It may have been queued before a restart, from a file that has since gone. Nobody
                    # has reserved cluster 0, so this only asks.
                    requests.append(SubmitJobs(task.key, 0, _NO_JOBS))
            replies = await self._submit(requests)
            batch, tasks = tasks, []
            for task, request, reply in zip(batch, requests, replies, strict=True):
                if isinstance(reply, Refusal):
                    answers.append(Answer(task.serial, error=reply.reason))
                elif reply.jobs:
                    logged = not request.cluster or "UserLog" in request.table.common | request.table.columns
                    answers.append(Answer(task.serial, reply.cluster, logged))
                elif request.cluster:
                    tasks.append(task)  # the schedd lost the reservation
                else:
                    answers.append(Answer(task.serial, error=str(found.get(task.serial, ""))))
        return answers

    def _prepare(
        self, workflow: _Workflow, loaded: Loaded, steps: list[tuple[Task, int]]
    ) -> tuple[dict[int, AdTable | str], bool]:
        """A halt file that a node has just made keeps its children back. FINAL also runs on removal."""
        dag = loaded.dag
        if halted := workflow_files.has_halt_file(dag):
            steps = [
                (task, cluster)
                for task, cluster in steps
                if task.action in (Action.POST, Action.HOLD) or dag.rules_of(task.node).kind is Kind.FINAL
            ]
        return self._describe(workflow, loaded, steps), halted

    def _describe(
        self, workflow: _Workflow, loaded: Loaded, steps: list[tuple[Task, int]]
    ) -> dict[int, AdTable | str]:
        """By serial, each one's jobs or why there are none."""
        try:
            account = self._daemon.address.account
            context = SubmitContext(
                Path("/"), loaded.environment, account, int(time.time()), self._site.submit
            )
            found = jobs_for(loaded, steps, context)
        except Exception as error:
            return dict.fromkeys((task.serial for task, _ in steps), _cause(error))
        warnings = {
            warning for jobs in found.values() if isinstance(jobs, Submission) for warning in jobs.warnings
        }
        if (fresh := warnings - workflow.warned) and len(workflow.warned) < _MOST_WARNINGS:
            workflow.warned |= fresh
            workflow_files.note(loaded.dag, [f"Warning: {warning}" for warning in sorted(fresh)])
        return {n: jobs.table if isinstance(jobs, Submission) else _cause(jobs) for n, jobs in found.items()}

    async def _submit(self, requests: list[SubmitJobs]) -> list[Accepted | Refusal]:
        try:
            return (await self._ask(SubmitEach(requests), EachAnswered)).replies
        except RefusedError as error:  # too large for one message
            if len(requests) == 1:
                return [Refusal(str(error))]
        return [reply for request in requests for reply in await self._submit([request])]

    async def _ask(self, request: Message, kind: type[Reply]) -> Reply:
        """Waits for the schedd as long as it takes."""
        while True:
            bus = await self._daemon.link.bus()
            try:
                return await bus.request(SCHEDD, request, kind, _ANSWER_SECONDS)
            except UnreachableError:
                await anyio.sleep(_RETRY_SECONDS)
            except RefusedError as error:
                # An earlier copy may be among those that wait, so this says nothing of its fate.
                if "too many requests waiting" not in str(error):
                    raise
                await anyio.sleep(_CROWDED_SECONDS)


def _halt_files(dags: dict[int, Dag]) -> dict[int, bool]:
    return {number: workflow_files.has_halt_file(dag) for number, dag in dags.items()}


async def _in_thread(work: Callable[[], Result]) -> Result:
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)


def _cause(error: Exception) -> str:
    """No file, however odd, may bring down the shadow and so stall this user's other work."""
    if not isinstance(error, FormatError | OSError | UnicodeError):
        log.error("a step failed unexpectedly", exc_info=error)
    return str(error).encode(errors="replace").decode() or type(error).__name__
