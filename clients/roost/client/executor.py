"""Runs Python functions as jobs.

A call is the job's input file and its result is the job's output, so both travel as any job's files do.
"""

import asyncio
import atexit
import pickle
import shlex
import shutil
import sys
import tempfile
import threading
import warnings
import zipfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import suppress
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import cloudpickle  # type: ignore[import-untyped]

from roost.client import callee
from roost.client.blocking import LoopThread
from roost.client.pool import AsyncPool
from roost.formats.submit import escape
from roost.wire.errors import RefusedError, RoostError
from roost.wire.events import AnyJobEvent, JobCompleted, JobHeld, JobRemoved, JobStarted
from roost.wire.jobs import HoldCode, JobId

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_OWN_COMMANDS = {"executable", "transfer_executable", "arguments", "input", "output", "error"}
_KINDS = ("started", "completed", "removed", "held")
_ERROR_CHARACTERS = 2000
_LEAVE_SECONDS = 10


class CallLostError(RoostError):
    """A call has no result: its job could not run, was killed, or was removed."""


class RemoteTraceback(Exception):
    """The `__cause__` of an exception that a call raised."""


class JobFuture(futures.Future[Result]):
    """`job` is set once the call is in the queue."""

    job: JobId | None = None


class Executor(futures.Executor):
    """Each call is a job, with these submit `commands`. Workers need the same minor version of `python`.

    At most `max_workers` are in the queue at once.
    Calls and results wait in a temporary folder in `folder`, which must be shared if your jobs' files are.
    """

    def __init__(
        self,
        home: str | Path | None = None,
        *,
        start: bool = False,
        max_workers: int | None = None,
        python: str = sys.executable,
        folder: str | Path = ".",
        **commands: Any,
    ) -> None:
        if taken := _OWN_COMMANDS.intersection(map(str.lower, commands)):
            raise RefusedError(f"an Executor sets {min(taken)} itself")
        if max_workers is not None and max_workers < 1:
            raise ValueError("max_workers must be at least 1")
        self._most_queued = max_workers or sys.maxsize
        self._pool = AsyncPool(home, start=start)
        self._folder = Path(tempfile.mkdtemp(prefix=".roost-calls-", dir=folder)).absolute()
        stem = f"{escape(str(self._folder))}/$(Item)"
        files = {"input": f"{stem}.call", "output": f"{stem}.result", "error": f"{stem}.error"}
        usual = {"getenv": True, "batch_name": "python calls", "initialdir": Path.cwd()}
        self._commands = {**usual, **commands, **files, "executable": self._folder / "python-call"}
        self._numbers = count()
        # Guards the two after it. The rest belong to the loop's thread.
        self._lock = threading.Lock()
        self._open: dict[JobFuture[Any], int] = {}
        self._accepting = True
        self._unsent: deque[JobFuture[Any]] = deque()
        self._queued: dict[JobId, JobFuture[Any]] = {}
        self._unwanted: list[JobId] = []
        self._work = asyncio.Event()
        # Held while jobs are submitted, so that no event is read before its job is known.
        self._turn = asyncio.Lock()
        self._broken: BaseException | None = None
        self._warned = False
        self._thread = LoopThread()
        try:
            _pack(self._folder / "python-call", python)
            self._thread.run(self._connect())
        except BaseException:
            self._close()
            raise
        atexit.register(self.shutdown)

    def submit(
        self, fn: Callable[Parameters, Result], /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> JobFuture[Result]:
        """Calls made close together share a cluster."""
        call = pickle.dumps((sys.version_info[:2], sys.path, cloudpickle.dumps((fn, args, kwargs))))
        future = JobFuture[Result]()
        with self._lock:
            if not self._accepting:
                raise RuntimeError("cannot schedule new futures after shutdown") from self._broken
            number = next(self._numbers)
            (self._folder / f"{number}.call").write_bytes(call)
            self._open[future] = number
            self._thread.loop.call_soon_threadsafe(self._note, future)
        future.add_done_callback(self._on_done)
        return future

    def map(
        self,
        fn: Callable[..., Result],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
    ) -> Iterator[Result]:
        """Each job makes `chunksize` calls."""
        if chunksize < 1:
            raise ValueError("chunksize must be at least 1")
        if chunksize == 1:
            return super().map(fn, *iterables, timeout=timeout)
        rows = zip(*iterables, strict=False)
        chunks = iter(lambda: list(islice(rows, chunksize)), [])
        return chain.from_iterable(
            super().map(lambda chunk: [fn(*row) for row in chunk], chunks, timeout=timeout)
        )

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """If the wait is interrupted, the jobs are removed."""
        with self._lock:
            self._accepting = False
            pending = list(self._open)
        for future in pending if cancel_futures else ():
            future.cancel()
        if not wait:
            threading.Thread(target=self.shutdown).start()
            return
        try:
            futures.wait(pending)
        finally:
            self._close()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """After Ctrl-C, the jobs are removed."""
        self._close() if kind is KeyboardInterrupt else self.shutdown()

    def _close(self) -> None:
        with self._lock:
            self._accepting = False
        atexit.unregister(self.shutdown)
        self._thread.close(self._leave)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _on_done(self, future: Any) -> None:
        if future.cancelled():
            with suppress(RuntimeError):  # the loop has closed
                self._thread.loop.call_soon_threadsafe(self._note, future)

    def _note(self, future: JobFuture[Any]) -> None:
        """It is new, or has been cancelled."""
        if future.cancelled():
            self._abandon(future, None)
        elif self._broken:
            self._abandon(future, self._broken)
        else:
            self._unsent.append(future)
            self._work.set()

    async def _connect(self) -> None:
        await self._pool.__aenter__()
        self._serving = asyncio.create_task(self._serve(await self._pool.event_cursor()))

    async def _serve(self, cursor: str) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._send())
                owner = (await self._pool.session.connect()).address.name
                async for page in self._pool.event_pages(kinds=_KINDS, owner=owner, after=cursor):
                    async with self._turn:
                        for event in page:
                            if future := self._queued.get(event.job):
                                self._hear(future, event, tasks)
        except ExceptionGroup as group:
            with self._lock:
                self._accepting, self._broken = False, group.exceptions[0]
            for future in list(self._open):
                self._abandon(future, self._broken)

    async def _send(self) -> None:
        while await self._work.wait():
            self._work.clear()
            async with self._turn:
                batch: list[JobFuture[Any]] = []
                while self._unsent and len(self._queued) + len(batch) < self._most_queued:
                    if (future := self._unsent.popleft()) in self._open:
                        batch.append(future)
                if batch:
                    await self._queue(batch)
                await self._remove_unwanted()

    async def _queue(self, batch: list[JobFuture[Any]]) -> None:
        try:
            queued = await self._pool.submit(self._commands, items=[self._open[future] for future in batch])
        except Exception as error:
            for future in batch:
                self._abandon(future, error)
            return
        for proc, future in enumerate(batch):
            future.job = JobId(queued.cluster, proc)
            if future in self._open:
                self._queued[future.job] = future
            else:
                self._unwanted.append(future.job)
        if not self._warned:
            # Every cluster is described alike, so the first speaks for all.
            self._warned = True
            for text in [*queued.warnings, *await self._pool.obstacles(queued)]:
                warnings.warn(text, stacklevel=1)

    async def _remove_unwanted(self) -> None:
        if jobs := self._unwanted[:]:
            with suppress(RoostError):  # the next turn tries again
                await self._pool.remove(jobs, reason="since its future was cancelled or its Executor closed")
                del self._unwanted[: len(jobs)]

    def _hear(self, future: JobFuture[Any], event: AnyJobEvent, tasks: asyncio.TaskGroup) -> None:
        match event:
            case JobStarted() if not future.running() and not future.set_running_or_notify_cancel():
                self._forget(future, remove=True)
            case JobHeld() if event.code != HoldCode.USER:
                tasks.create_task(self._mind_hold(future, event))
            case JobRemoved():
                self._abandon(future, CallLostError(f"job {event.job} was removed {event.reason}"))
            case JobCompleted():
                self._collect(future, event)

    async def _mind_hold(self, future: JobFuture[Any], event: JobHeld) -> None:
        if (await self._pool.wait(event.job)).held:  # and no policy will release it
            self._abandon(future, CallLostError(f"job {event.job} was held: {event.reason}"))

    def _collect(self, future: JobFuture[Any], event: JobCompleted) -> None:
        stem, errors = self._folder / str(self._open[future]), ""
        try:
            errors = stem.with_suffix(".error").read_text(errors="replace")
            outcome, trace, printed = pickle.loads(stem.with_suffix(".result").read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            how = (
                f"was killed by signal {event.signal}"
                if event.signal
                else f"exited with code {event.exit_code}"
            )
            story = f"job {event.job} {how} and left no result\n{errors[-_ERROR_CHARACTERS:]}"
            return self._abandon(future, CallLostError(story.strip()), remove=False)
        print(printed.decode(errors="replace"), end="")
        print(errors, end="", file=sys.stderr)
        try:
            value = pickle.loads(outcome)
        except Exception as error:
            return self._abandon(future, error, remove=False)
        if trace:
            value.__cause__ = RemoteTraceback(f"in job {event.job}\n{trace}")
            return self._abandon(future, value, remove=False)
        if future.running() or future.set_running_or_notify_cancel():
            future.set_result(value)
        return self._forget(future, remove=False)

    def _abandon(self, future: JobFuture[Any], error: BaseException | None, remove: bool = True) -> None:
        if future in self._open:
            if future.running() or future.set_running_or_notify_cancel():
                future.set_exception(error)
            self._forget(future, remove)

    def _forget(self, future: JobFuture[Any], remove: bool) -> None:
        with self._lock:
            number = self._open.pop(future)
        if future.job and self._queued.pop(future.job, None) and remove:
            self._unwanted.append(future.job)
        self._work.set()
        for suffix in () if remove else ("call", "result", "error"):
            (self._folder / f"{number}.{suffix}").unlink(missing_ok=True)

    async def _leave(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LEAVE_SECONDS), self._turn:
                for future in list(self._open):
                    future.cancel()
                    self._abandon(future, CallLostError("its Executor was closed"))
                await self._remove_unwanted()
        self._unwanted.clear()
        await self._pool.__aexit__()


def _pack(path: Path, python: str) -> None:
    """A shell script that is also a zip file, which Python can run."""
    path.write_text(f'#!/bin/sh\nexec {shlex.quote(python)} "$0"\n')
    with zipfile.PyZipFile(str(path), "a") as archive:
        archive.write(callee.__file__, "__main__.py")
        archive.writepy(cloudpickle.__path__[0])
    path.chmod(0o700)
