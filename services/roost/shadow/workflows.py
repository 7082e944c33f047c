"""Carries out dagman's steps for this user's workflows.

Each workflow's steps are done in order, and files are touched only in threads, so one DAG on a slow file
system delays no other. Nothing is stored here.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import anyio
import anyio.to_thread
import structlog

from roost.classad import AdTable
from roost.formats.config import Config
from roost.formats.dag import Kind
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
from roost.wire.message import Message
from roost.wire.queue import Accepted, ClusterReserved, ReserveCluster, SubmitJobs
from roost.wire.steps import (
    QUEUEING,
    Action,
    Answer,
    Answers,
    CallShadow,
    Loaded,
    ShadowPresent,
    Task,
    Tasks,
    step_key,
)

Reply = TypeVar("Reply", bound=Message)
Result = TypeVar("Result")

# Few enough that the first jobs run while the rest are being described.
_BATCH_STEPS = 32
_ANSWER_SECONDS = 5.0
_RETRY_SECONDS = 0.1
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
            while True:
                for item in await self._inbox.take():
                    match item:
                        case Envelope(_, Tasks() as message):
                            if not (workflow := self._accept(message)).working:
                                workflow.working = True
                                workers.start_soon(self._work, workflow)
                        case Envelope(_, CallShadow()) | Connected():
                            briefed = [number for number, known in self._known.items() if known.loaded]
                            await self._daemon.link.send([Outgoing(DAGMAN, ShadowPresent(briefed))])
                        case Reconfigured():
                            self._site = _Site(self._daemon)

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
                answers = await self._queue_all(workflow, batch) if workflow.loaded else []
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

    async def _queue_all(self, workflow: _Workflow, tasks: list[Task]) -> list[Answer]:
        answers: list[Answer] = []
        while tasks:
            reserving = (self._ask(ReserveCluster(), ClusterReserved) for task in tasks if not task.withdrawn)
            clusters = iter(sorted(reply.cluster for reply in await _all(reserving)))
            numbered = [(task, 0 if task.withdrawn else next(clusters)) for task in tasks]
            described = await _in_thread(partial(self._describe, workflow, numbered))
            found = await _all(
                self._queue(workflow, *step, jobs) for step, jobs in zip(numbered, described, strict=True)
            )
            answers += filter(None, found)
            tasks = [task for task, answer in zip(tasks, found, strict=True) if answer is None]
        return answers

    def _describe(self, workflow: _Workflow, steps: list[tuple[Task, int]]) -> list[AdTable | str]:
        """Each one's jobs, or why there are none."""
        loaded, account = workflow.loaded, self._daemon.address.account
        assert loaded
        found: list[AdTable | str] = []
        for task, cluster in steps:
            try:
                context = SubmitContext(Path("/"), {}, account, int(time.time()), self._site.submit)
                table, warnings = (
                    jobs_for(loaded, task, context, cluster) if cluster else Submission(_NO_JOBS, [])
                )
            except Exception as error:
                found.append(_cause(error))
                continue
            found.append(table if cluster else "")
            fresh = [warning for warning in warnings if warning not in workflow.warned]
            if fresh and len(workflow.warned) < _MOST_WARNINGS:
                workflow.warned.update(fresh)
                workflow_files.note(loaded.dag, [f"Warning: {warning}" for warning in fresh])
        return found

    async def _queue(
        self, workflow: _Workflow, task: Task, cluster: int, jobs: AdTable | str
    ) -> Answer | None:
        """None if the reservation was lost."""
        assert workflow.loaded
        key = step_key(workflow.id, task.serial)
        if isinstance(jobs, str):
            # It may have been queued before a restart, from a file that has since gone. Nobody has
            # reserved cluster 0, so this only asks.
            earlier = await self._ask(SubmitJobs(key, 0, _NO_JOBS), Accepted)
            return Answer(task.serial, earlier.cluster, True, "" if earlier.jobs else jobs)
        final = workflow.loaded.dag.rules_of(task.node).kind is Kind.FINAL
        try:
            reply = await self._ask(SubmitJobs(key, cluster, jobs, workflow.id, final), Accepted)
        except RefusedError as error:
            return Answer(task.serial, error=str(error))
        logged = "UserLog" in jobs.common or "UserLog" in jobs.columns
        return Answer(task.serial, reply.cluster, logged) if reply.jobs else None

    async def _ask(self, request: Message, kind: type[Reply]) -> Reply:
        """Waits for the schedd as long as it takes."""
        while True:
            bus = await self._daemon.link.bus()
            try:
                return await bus.request(SCHEDD, request, kind, _ANSWER_SECONDS)
            except UnreachableError:
                await anyio.sleep(_RETRY_SECONDS)


async def _all(work: Iterable[Awaitable[Result]]) -> list[Result]:
    return await asyncio.gather(*work)


async def _in_thread(work: Callable[[], Result]) -> Result:
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)


def _cause(error: Exception) -> str:
    """No file, however odd, may bring down the shadow and so stall this user's other work."""
    if not isinstance(error, FormatError | OSError | UnicodeError):
        log.error("a step failed unexpectedly", exc_info=error)
    return str(error).encode(errors="replace").decode() or type(error).__name__
