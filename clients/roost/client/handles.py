"""A handle on a cluster or on one of its jobs."""

from collections.abc import AsyncIterator, Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from roost.classad import Attribute, ClassAd
from roost.client.targets import Handle
from roost.wire.errors import RefusedError, RoostError
from roost.wire.events import START, AnyJobEvent
from roost.wire.queue import Controlled, Progress, Story, Target

if TYPE_CHECKING:
    from roost.client.pool import AsyncPool
    from roost.client.visits import Stream


class JobFailedError(RoostError):
    """Some job failed, is held or was removed. `progress` has the counts."""

    def __init__(self, progress: Progress) -> None:
        super().__init__(progress)
        self.progress = progress

    def __str__(self) -> str:
        lines = [f"job {problem.job} {problem.text}" for problem in self.progress.problems]
        failed = self.progress.total - self.progress.succeeded
        return "\n  ".join([f"{failed:,} of {self.progress.total:,} jobs did not succeed", *lines])


class AsyncJob(Handle):
    """`await job` waits for it. `job[3]` is one job of a cluster. Any method that takes ids takes this."""

    def __init__(self, pool: "AsyncPool", id: Target, jobs: int = 1, warnings: Sequence[str] = ()) -> None:
        super().__init__(id, jobs, warnings)
        self._pool = pool

    def __await__(self) -> Generator[Any, None, Progress]:
        return self.wait().__await__()

    def __getitem__(self, index: int) -> "AsyncJob":
        return AsyncJob(self._pool, self._member(index))

    def __iter__(self) -> Iterator["AsyncJob"]:
        return map(self.__getitem__, range(self.jobs))

    async def wait(
        self,
        timeout: float | None = None,
        *,
        check: bool = False,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> Progress:
        """As the pool's `wait`. With `check`, anything but success is a JobFailedError or a TimeoutError."""
        progress = await self._pool.wait(self, timeout=timeout, on_progress=on_progress)
        if check and not progress.settled:
            raise TimeoutError(f"{self} had not finished after {timeout} seconds, and carries on")
        if check and not progress.ok:
            raise JobFailedError(progress)
        return progress

    async def events(self, after: str = START) -> AsyncIterator[AnyJobEvent]:
        """All that happens to it, from its submission until `wait` would return."""
        async for page in self._pool.event_pages(self, after=after):
            for event in page:
                after = event.cursor
                yield event
            if (await self.wait(0)).settled:
                break
        async for event in self._pool.events(self, after=after, follow=False):
            yield event

    async def progress(self) -> Progress:
        """How it stands now."""
        return await self._pool.progress(self)

    async def ads(self, attributes: Sequence[str] | None = None) -> list[ClassAd]:
        """Of each of its jobs in order, whether queued or finished."""
        return await self._pool.find(self, attributes=attributes)

    async def ad(self, attributes: Sequence[str] | None = None) -> ClassAd:
        """Of its first job."""
        if found := await self[0].ads(attributes):
            return found[0]
        raise RefusedError(f"there is no job {self}")

    async def output(self, stream: "Stream" = "stdout", *, last: int | None = None) -> bytes:
        """What its first job has written so far, or the `last` bytes of that."""
        return await self._pool.output(self, stream, last=last)

    async def why(self) -> list[Story]:
        return await self._pool.why(self)

    async def hold(self, reason: str = "") -> Controlled:
        return await self._pool.hold(self, reason=reason)

    async def release(self) -> Controlled:
        return await self._pool.release(self)

    async def remove(self, reason: str = "") -> Controlled:
        return await self._pool.remove(self, reason=reason)

    async def suspend(self, *, lend: bool = False) -> Controlled:
        return await self._pool.suspend(self, lend=lend)

    async def resume(self) -> Controlled:
        return await self._pool.resume(self)

    async def vacate(self, *, fast: bool = False) -> Controlled:
        return await self._pool.vacate(self, fast=fast)

    async def edit(self, name: str, value: Attribute) -> Controlled:
        return await self._pool.edit(self, name, value)

    async def prioritize(self, priority: int) -> Controlled:
        return await self._pool.prioritize(self, priority)
