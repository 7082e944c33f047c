"""Everything that can be asked of a pool."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import CompletedProcess
from typing import TYPE_CHECKING, Any, Self
from warnings import warn

from msgspec.structs import replace

from roost.classad import ClassAd
from roost.client import dags as _dags
from roost.client import events as _events
from roost.client import membership as _membership
from roost.client import overview as _overview
from roost.client import upkeep as _upkeep
from roost.client import visits as _visits
from roost.client.administration import Administration
from roost.client.control import JobControl
from roost.client.handles import AsyncJob
from roost.client.master import Master, Say
from roost.client.session import Session
from roost.client.submitter import Submitter
from roost.client.tally import Tally
from roost.client.targets import Ids, OneId, selection, target, targets
from roost.formats.home import Home
from roost.wire import queue, sharing
from roost.wire.addresses import NEGOTIATOR, SCHEDD
from roost.wire.batches import Batches, ListBatches
from roost.wire.errors import NoPoolError, UnreachableError
from roost.wire.jobs import Attributes
from roost.wire.queue import Progress, Story, Target
from roost.wire.visits import Said

if TYPE_CHECKING:
    from roost.client.describing import Items, Jobs
    from roost.formats.submit import SubmitContext

_WATCH_SECONDS = 2.0
_PROGRESS_SECONDS = 0.2
_VERDICT_SECONDS = 1.0


class AsyncPool(JobControl, Administration):
    """Use it in `async with`. With `start`, a personal pool is started if none is running.

    Methods raise RefusedError when the pool says no, and UnreachableError when it does not answer.
    Where one takes `ids` and `constraint`, a job must satisfy both; `constraint="true"` means all.
    """

    def __init__(
        self, home: str | Path | None = None, *, start: bool = False, say: Say = lambda line: None
    ) -> None:
        self.home = Home.locate() if home is None else Home(Path(os.path.abspath(home)))
        self._start = start
        self._say = say
        self.session = Session(self.home)
        self.submitter = Submitter(self.session)
        self._context: SubmitContext | None = None

    async def __aenter__(self) -> Self:
        try:
            await self.session.connect()
        except NoPoolError:
            if not self._start:
                raise
            from roost.formats.settings.sources import last_launch

            if await asyncio.to_thread(Master(self.home, self._say).bring_up, last_launch(self.home)):
                self._say(f"Started a personal pool in {self.home.root}; `roost down` stops it.")
            await self.session.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.session.close()

    events = _events.events
    event_pages = _events.event_pages
    event_cursor = _events.event_cursor
    submit_dag = _dags.submit_dag
    dags = _dags.dags
    dag_nodes = _dags.dag_nodes
    dag_edges = _dags.dag_edges
    why_dag = _dags.why_dag
    halt_dag = _dags.halt_dag
    resume_dag = _dags.resume_dag
    rerun_dag = _dags.rerun_dag
    output = _visits.output
    follow_output = _visits.follow_output
    machines = _overview.machines
    machines_set_aside = _upkeep.machines_set_aside
    extend_leases = _upkeep.extend_leases
    add_user = _membership.add_user
    add_worker = _membership.add_worker
    remove_member = _membership.remove_member
    members = _membership.members
    push_config = _membership.push_config
    pool_config = _membership.pool_config

    async def submit(
        self,
        jobs: "Jobs | None" = None,
        /,
        *,
        count: int = 1,
        items: "Items | None" = None,
        macros: Mapping[str, str] = {},
        key: str | None = None,
        **commands: object,
    ) -> AsyncJob:
        """Queues a submit file, a mapping of submit commands, or a command line given as a list.

        Keywords are submit commands too, and have the last word. Without a file there are `count` jobs, or
        that many for each item. The jobs are durable once this returns. A later call with the same `key`
        queues nothing, and gives this one's cluster.
        """
        # Slow to import, and most commands submit nothing.
        from roost.client.describing import context_for, describe

        self._context = self._context or context_for(self.home)
        context = self._context._replace(cwd=Path.cwd(), now=int(time.time()))
        description = describe(jobs, context, count, items, macros, commands)
        reply, warnings = await self.submitter.queue(
            key or os.urandom(12).hex(), description.count, description.jobs
        )
        # Python would not let a misspelt keyword pass in silence.
        for text in warnings if commands else ():
            warn(text, stacklevel=2)
        return AsyncJob(self, Target(reply.cluster), reply.jobs, warnings + reply.warnings)

    async def rerun(self, job: OneId, *, failed: bool = False) -> AsyncJob:
        """Queues finished jobs again, as a new cluster. `failed` takes only the failed and the removed."""
        cluster, proc = target(job)
        reply = await _upkeep.rerun(self, cluster, None if proc is None else [proc], failed=failed)
        return AsyncJob(self, Target(reply.cluster), reply.jobs, reply.warnings)

    async def job(self, id: OneId) -> AsyncJob:
        """A handle on a cluster or a job that was submitted earlier."""
        return AsyncJob(self, target(id), (await self.progress(id)).total)

    async def page(
        self,
        ids: Ids | None = None,
        *,
        constraint: str | None = None,
        attributes: Sequence[str] | None = None,
        finished: bool = False,
        owner: str | None = None,
        limit: int | None = None,
        cursor: int | None = None,
    ) -> tuple[list[Attributes], int | None]:
        """One step of `scan`, which may find nothing, and the cursor of the next; None after the last."""
        names = None if attributes is None else list(attributes)
        request = queue.ListJobs(selection(ids, constraint), finished, names, owner, limit, cursor)
        page = await self.session.ask(SCHEDD, request, queue.JobPage)
        return _ads(page), page.cursor

    async def scan(
        self,
        ids: Ids | None = None,
        *,
        constraint: str | None = None,
        attributes: Sequence[str] | None = None,
        finished: bool = False,
        owner: str | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[list[Attributes]]:
        """Ads as plain dicts, a page at a time: the queue by id, or with `finished`, history newest first."""
        names = None if attributes is None else list(attributes)
        request = queue.ListJobs(selection(ids, constraint), finished, names, owner, limit)

        def following(page: queue.JobPage) -> queue.ListJobs | None:
            nonlocal limit
            limit = limit and limit - sum(len(group.rows) for group in page.groups)
            return (
                None
                if page.cursor is None or limit == 0
                else replace(request, limit=limit, cursor=page.cursor)
            )

        if limit is None or limit > 0:
            async for page in self.session.pages(SCHEDD, request, queue.JobPage, following):
                yield _ads(page)

    async def jobs(
        self,
        ids: Ids | None = None,
        *,
        constraint: str | None = None,
        attributes: Sequence[str] | None = None,
    ) -> list[ClassAd]:
        """The ads of jobs in the queue, by id."""
        pages = self.scan(ids, constraint=constraint, attributes=attributes)
        return [ClassAd(ad) async for page in pages for ad in page]

    async def history(
        self,
        ids: Ids | None = None,
        *,
        constraint: str | None = None,
        attributes: Sequence[str] | None = None,
        limit: int | None = None,
    ) -> list[ClassAd]:
        """The ads of finished jobs, newest first."""
        pages = self.scan(ids, constraint=constraint, attributes=attributes, finished=True, limit=limit)
        return [ClassAd(ad) async for page in pages for ad in page]

    async def find(
        self,
        ids: Ids | None = None,
        *,
        constraint: str | None = None,
        attributes: Sequence[str] | None = None,
    ) -> list[ClassAd]:
        """From the queue and history together, by id. A job that finishes meanwhile is there once."""
        ids = None if ids is None else targets(ids)
        names = None if attributes is None else ["ClusterId", "ProcId", *attributes]
        ads = await self.jobs(ids, constraint=constraint, attributes=names)
        ads += await self.history(ids, constraint=constraint, attributes=names)
        by_id: dict[Any, ClassAd] = {(ad["ClusterId"], ad["ProcId"]): ad for ad in ads}
        return [by_id[job] for job in sorted(by_id)]

    async def batches(
        self,
        clusters: Sequence[int] | None = None,
        *,
        owner: str | None = None,
        offset: int = 0,
        limit: int = 50,
    ) -> Batches:
        """Counts by submission, newest first, and by owner. It is quick however many jobs there are."""
        request = ListBatches(None if clusters is None else list(clusters), owner, offset, limit)
        return await self.session.ask(SCHEDD, request, Batches)

    async def progress(self, ids: Ids) -> Progress:
        """How many of these jobs are in each state."""
        return await Tally(targets(ids), partial(self.session.ask, SCHEDD, kind=Progress)).update(0)

    async def wait(
        self, ids: Ids, *, timeout: float | None = None, on_progress: Callable[[Progress], None] | None = None
    ) -> Progress:
        """Until each job has finished, or is held for good. It rides out restarts of the pool.

        After `timeout` seconds it returns all the same, with `settled` false.
        """
        tally = Tally(targets(ids), self._watch)
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        step, progress = _PROGRESS_SECONDS if on_progress else _WATCH_SECONDS, Progress()
        while True:
            seconds = max(0.0, min(step, deadline - time.monotonic()))
            try:
                progress = await tally.update(seconds)
            except UnreachableError as error:
                progress = replace(progress, obstacles=[f"Waiting for the pool: {error}"])
                await asyncio.sleep(min(seconds, _PROGRESS_SECONDS))
            if on_progress:
                on_progress(progress)
            if progress.settled or time.monotonic() >= deadline:
                return progress

    async def shell(
        self, job: OneId, command: Sequence[str], *, input: bytes = b"", node: int = 0
    ) -> CompletedProcess[bytes]:
        """Runs a command beside a job of your own, in its folder and environment, once the job runs."""

        async def typed() -> AsyncIterator[bytes]:
            yield input

        heard: list[Said] = []
        visitor = _visits.Visitor(self, await _visits.until_launched(self, job), node)
        code = await _visits.Shell(visitor).run(command, None, typed(), heard.append)
        output, errors = b"".join(said.output for said in heard), b"".join(said.errors for said in heard)
        return CompletedProcess(list(command), code, output, errors)

    async def obstacles(self, ids: Ids) -> list[str]:
        """Why some of these jobs could never start as things are, such as a clause that no machine meets."""
        with suppress(UnreachableError):
            return (
                await self._watch(queue.WatchJobs(targets(ids), _VERDICT_SECONDS, until_judged=True))
            ).obstacles
        return []

    async def why(self, job: OneId) -> list[Story]:
        """Why a job is in its state. For a cluster, one job in each state is explained."""
        stories = (await self.session.ask(SCHEDD, queue.ExplainJob(target(job)), queue.Stories)).stories
        for story in stories:
            if story.waiting_as:
                question = sharing.ExplainWait(story.job, *story.waiting_as)
                try:
                    found = await self.session.ask(NEGOTIATOR, question, sharing.Obstacles, 5, patience=2)
                except UnreachableError:
                    found = sharing.Obstacles(["The negotiator does not answer, so nothing new is matched."])
                story.sentences[1:1] = found.sentences
        return stories

    async def _watch(self, request: queue.WatchJobs) -> Progress:
        # A schedd that dies with our request says nothing, so the reply is not awaited for long.
        return await self.session.ask(SCHEDD, request, Progress, request.seconds + 2, patience=0)


def _ads(page: queue.JobPage) -> list[Attributes]:
    return [group.common | row for group in page.groups for row in group.rows]
