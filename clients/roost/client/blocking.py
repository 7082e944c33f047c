"""The SDK for code that is not asynchronous."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from roost.client.master import Say
from roost.client.pool import AsyncPool

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def _blocking(
    method: Callable[Concatenate[AsyncPool, Parameters], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate["Pool", Parameters], Result]:
    @wraps(method)
    def call(pool: "Pool", /, *arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        return pool._run(method(pool._pool, *arguments, **options))

    return call


class Pool:
    """An `AsyncPool` on a thread of its own, so it works in a notebook and from several threads at once."""

    def __init__(
        self, home: str | Path | None = None, *, start: bool = False, say: Say = lambda line: None
    ) -> None:
        self._pool = AsyncPool(home, start=start, say=say)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="roost", daemon=True)
        self._thread.start()
        try:
            self._run(self._pool.__aenter__())
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._loop.is_closed():
            self._run(self._pool.__aexit__())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    submit = _blocking(AsyncPool.submit)
    jobs = _blocking(AsyncPool.jobs)
    history = _blocking(AsyncPool.history)
    wait = _blocking(AsyncPool.wait)
    obstacles = _blocking(AsyncPool.obstacles)
    why = _blocking(AsyncPool.why)
    hold = _blocking(AsyncPool.hold)
    release = _blocking(AsyncPool.release)
    remove = _blocking(AsyncPool.remove)
    suspend = _blocking(AsyncPool.suspend)
    resume = _blocking(AsyncPool.resume)
    vacate = _blocking(AsyncPool.vacate)
    edit = _blocking(AsyncPool.edit)
    switch_queue = _blocking(AsyncPool.switch_queue)
    stop_queue = _blocking(AsyncPool.stop_queue)
    slots = _blocking(AsyncPool.slots)
    drain = _blocking(AsyncPool.drain)
    undrain = _blocking(AsyncPool.undrain)
    turn_off = _blocking(AsyncPool.turn_off)
    shares = _blocking(AsyncPool.shares)
    adjust_share = _blocking(AsyncPool.adjust_share)

    def _run(self, work: Coroutine[Any, Any, Result]) -> Result:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()
