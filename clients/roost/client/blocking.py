"""The SDK for code that is not asynchronous: the same methods, run on a thread of their own."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from concurrent.futures import CancelledError
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from roost.client.handles import AsyncJob
from roost.client.master import Say
from roost.client.pool import AsyncPool
from roost.client.targets import Handle
from roost.wire.errors import RoostError

Inner = TypeVar("Inner")
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_CLOSED = "this connection to the pool has been closed"


class LoopThread:
    """An event loop that other threads hand work to."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.closed = False
        self._closing = threading.Lock()
        self._thread = threading.Thread(target=self.loop.run_forever, name="roost", daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Ctrl-C cancels the work."""
        if threading.current_thread() is self._thread:
            work.close()
            raise RoostError("a callback cannot use the blocking pool that called it; open another")
        with self._closing:
            if self.closed:
                work.close()
                raise RoostError(_CLOSED)
            future = asyncio.run_coroutine_threadsafe(work, self.loop)
        try:
            return future.result()
        except CancelledError:
            raise RoostError(_CLOSED) from None
        finally:
            future.cancel()

    def close(self, last: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Threads that are still waiting get an error."""

        async def wind_up() -> None:
            await last()
            # Some of nats-py's calls swallow a cancellation.
            while others := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in others:
                    task.cancel()
                await asyncio.wait(others, timeout=0.1)
            await last()  # one of them may have connected again

        with self._closing:
            if self.closed:
                return
            self.closed = True
        asyncio.run_coroutine_threadsafe(wind_up(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()


class _Face(Generic[Inner]):
    _inner: Inner
    _thread: LoopThread


def _blocking(
    method: Callable[Concatenate[Inner, Parameters], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate[_Face[Inner], Parameters], Result]:
    @wraps(method)
    def call(face: _Face[Inner], /, *arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        return face._thread.run(method(face._inner, *arguments, **options))

    return call


def _handing(
    method: Callable[Concatenate[Inner, Parameters], Coroutine[Any, Any, AsyncJob]],
) -> Callable[Concatenate[_Face[Inner], Parameters], "Job"]:
    @wraps(method)
    def call(face: _Face[Inner], /, *arguments: Parameters.args, **options: Parameters.kwargs) -> "Job":
        return Job(face._thread, _blocking(method)(face, *arguments, **options))

    return call


def _iterating(
    method: Callable[Concatenate[Inner, Parameters], AsyncIterator[Result]],
) -> Callable[Concatenate[_Face[Inner], Parameters], Generator[Result, None, None]]:
    @wraps(method)
    def call(
        face: _Face[Inner], /, *arguments: Parameters.args, **options: Parameters.kwargs
    ) -> Generator[Result, None, None]:
        source = method(face._inner, *arguments, **options)

        async def step() -> list[Result]:
            async for item in source:
                return [item]
            return []

        # The loop closes an abandoned async generator when it is collected.
        while found := face._thread.run(step()):
            yield from found

    return call


def _flattened(
    pages: Callable[Parameters, Iterator[list[Result]]], like: Callable[..., object]
) -> Callable[Parameters, Generator[Result, None, None]]:
    """One trip between the threads then serves a whole page."""

    @wraps(like)
    def call(*arguments: Parameters.args, **options: Parameters.kwargs) -> Generator[Result, None, None]:
        for page in pages(*arguments, **options):
            yield from page

    return call


class Job(Handle, _Face[AsyncJob]):
    """A cluster, or one job. `job[3]` is one job of a cluster. Any method that takes ids takes this."""

    def __init__(self, thread: LoopThread, inner: AsyncJob) -> None:
        super().__init__(inner.id, inner.jobs, inner.warnings)
        self._thread, self._inner = thread, inner

    def __getitem__(self, index: int) -> "Job":
        return Job(self._thread, self._inner[index])

    def __iter__(self) -> Iterator["Job"]:
        return map(self.__getitem__, range(self.jobs))

    wait = _blocking(AsyncJob.wait)
    events = _iterating(AsyncJob.events)
    progress = _blocking(AsyncJob.progress)
    ads = _blocking(AsyncJob.ads)
    ad = _blocking(AsyncJob.ad)
    output = _blocking(AsyncJob.output)
    why = _blocking(AsyncJob.why)
    hold = _blocking(AsyncJob.hold)
    release = _blocking(AsyncJob.release)
    remove = _blocking(AsyncJob.remove)
    suspend = _blocking(AsyncJob.suspend)
    resume = _blocking(AsyncJob.resume)
    vacate = _blocking(AsyncJob.vacate)
    edit = _blocking(AsyncJob.edit)
    prioritize = _blocking(AsyncJob.prioritize)


class Pool(_Face[AsyncPool]):
    """An `AsyncPool` on a thread of its own, so it works in a notebook and from several threads at once."""

    def __init__(
        self, home: str | Path | None = None, *, start: bool = False, say: Say = lambda line: None
    ) -> None:
        self._inner = AsyncPool(home, start=start, say=say)
        self.home = self._inner.home
        self._thread = LoopThread()
        try:
            self._thread.run(self._inner.__aenter__())
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Jobs carry on."""
        self._thread.close(self._inner.__aexit__)

    submit = _handing(AsyncPool.submit)
    rerun = _handing(AsyncPool.rerun)
    job = _handing(AsyncPool.job)
    event_pages = _iterating(AsyncPool.event_pages)
    events = _flattened(event_pages, like=AsyncPool.events)
    event_cursor = _blocking(AsyncPool.event_cursor)
    jobs = _blocking(AsyncPool.jobs)
    history = _blocking(AsyncPool.history)
    find = _blocking(AsyncPool.find)
    page = _blocking(AsyncPool.page)
    scan = _iterating(AsyncPool.scan)
    batches = _blocking(AsyncPool.batches)
    progress = _blocking(AsyncPool.progress)
    wait = _blocking(AsyncPool.wait)
    output = _blocking(AsyncPool.output)
    follow_output = _iterating(AsyncPool.follow_output)
    shell = _blocking(AsyncPool.shell)
    obstacles = _blocking(AsyncPool.obstacles)
    why = _blocking(AsyncPool.why)
    hold = _blocking(AsyncPool.hold)
    release = _blocking(AsyncPool.release)
    remove = _blocking(AsyncPool.remove)
    suspend = _blocking(AsyncPool.suspend)
    resume = _blocking(AsyncPool.resume)
    vacate = _blocking(AsyncPool.vacate)
    edit = _blocking(AsyncPool.edit)
    prioritize = _blocking(AsyncPool.prioritize)
    submit_dag = _handing(AsyncPool.submit_dag)  # type: ignore[arg-type]
    dags = _blocking(AsyncPool.dags)
    dag_nodes = _blocking(AsyncPool.dag_nodes)
    dag_edges = _blocking(AsyncPool.dag_edges)
    why_dag = _blocking(AsyncPool.why_dag)
    halt_dag = _blocking(AsyncPool.halt_dag)
    resume_dag = _blocking(AsyncPool.resume_dag)
    rerun_dag = _blocking(AsyncPool.rerun_dag)
    switch_queue = _blocking(AsyncPool.switch_queue)
    stop_queue = _blocking(AsyncPool.stop_queue)
    machines = _blocking(AsyncPool.machines)
    machines_set_aside = _blocking(AsyncPool.machines_set_aside)
    extend_leases = _blocking(AsyncPool.extend_leases)
    slots = _blocking(AsyncPool.slots)
    drain = _blocking(AsyncPool.drain)
    undrain = _blocking(AsyncPool.undrain)
    turn_off = _blocking(AsyncPool.turn_off)
    shares = _blocking(AsyncPool.shares)
    adjust_share = _blocking(AsyncPool.adjust_share)
    add_user = _blocking(AsyncPool.add_user)
    add_worker = _blocking(AsyncPool.add_worker)
    remove_member = _blocking(AsyncPool.remove_member)
    members = _blocking(AsyncPool.members)
    push_config = _blocking(AsyncPool.push_config)
    pool_config = _blocking(AsyncPool.pool_config)
    back_up = _blocking(AsyncPool.back_up)
