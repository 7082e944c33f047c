"""Roost's SDK. `AsyncPool` is for asyncio, and `Pool` has the same methods and blocks.

    from roost.client import Pool

    with Pool(start=True) as pool:
        pool.submit(executable="/bin/sleep", arguments="1", count=10).wait(check=True)

docs/sdk.md has the rest.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from roost.classad import ClassAd as ClassAd
    from roost.client.blocking import Job as Job
    from roost.client.blocking import Pool as Pool
    from roost.client.builder import DagBuilder as DagBuilder
    from roost.client.events import CursorLostError as CursorLostError
    from roost.client.executor import CallLostError as CallLostError
    from roost.client.executor import Executor as Executor
    from roost.client.handles import AsyncJob as AsyncJob
    from roost.client.handles import JobFailedError as JobFailedError
    from roost.client.pool import AsyncPool as AsyncPool
    from roost.formats.errors import FormatError as FormatError
    from roost.wire.errors import NoPoolError as NoPoolError
    from roost.wire.errors import RefusedError as RefusedError
    from roost.wire.errors import RoostError as RoostError
    from roost.wire.errors import UnreachableError as UnreachableError
    from roost.wire.jobs import Haste as Haste
    from roost.wire.jobs import JobId as JobId
    from roost.wire.jobs import JobStatus as JobStatus
    from roost.wire.queue import Progress as Progress
else:
    # Each is imported on first use: commands that need no bus, such as `roost ps`, load this package too.
    _NAMES = {
        "classad": "ClassAd",
        "client.blocking": "Job Pool",
        "client.builder": "DagBuilder",
        "client.events": "CursorLostError",
        "client.executor": "CallLostError Executor",
        "client.handles": "AsyncJob JobFailedError",
        "client.pool": "AsyncPool",
        "formats.errors": "FormatError",
        "wire.errors": "NoPoolError RefusedError RoostError UnreachableError",
        "wire.jobs": "Haste JobId JobStatus",
        "wire.queue": "Progress",
    }
    _MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
    __all__ = sorted(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"roost.{_MODULES[name]}"), name)

    def __dir__():
        return __all__
