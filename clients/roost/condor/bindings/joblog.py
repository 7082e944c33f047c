"""htcondor2.JobEventLog"""

import math
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from enum import IntEnum
from functools import cached_property
from os import PathLike, fspath
from typing import Any, Self

from roost.condor.bindings.classad2 import ClassAd
from roost.condor.bindings.schedd import HTCondorException
from roost.condor.logreader import Entry, LogReader
from roost.formats.errors import FormatError

JobEventType = IntEnum(
    "JobEventType",
    """SUBMIT EXECUTE EXECUTABLE_ERROR CHECKPOINTED JOB_EVICTED JOB_TERMINATED IMAGE_SIZE SHADOW_EXCEPTION
    GENERIC JOB_ABORTED JOB_SUSPENDED JOB_UNSUSPENDED JOB_HELD JOB_RELEASED NODE_EXECUTE NODE_TERMINATED
    POST_SCRIPT_TERMINATED GLOBUS_SUBMIT GLOBUS_SUBMIT_FAILED GLOBUS_RESOURCE_UP GLOBUS_RESOURCE_DOWN
    REMOTE_ERROR JOB_DISCONNECTED JOB_RECONNECTED JOB_RECONNECT_FAILED GRID_RESOURCE_UP GRID_RESOURCE_DOWN
    GRID_SUBMIT JOB_AD_INFORMATION JOB_STATUS_UNKNOWN JOB_STATUS_KNOWN JOB_STAGE_IN JOB_STAGE_OUT
    ATTRIBUTE_UPDATE PRESKIP CLUSTER_SUBMIT CLUSTER_REMOVE FACTORY_PAUSED FACTORY_RESUMED NONE FILE_TRANSFER
    RESERVE_SPACE RELEASE_SPACE FILE_COMPLETE FILE_USED FILE_REMOVED DATAFLOW_JOB_SKIPPED COMMON_FILES""",
    start=0,
)


class JobEvent(Mapping[str, Any]):
    def __init__(self, entry: Entry) -> None:
        self.type = JobEventType(entry.number)
        self.cluster, self.proc, _ = entry.job
        self._entry = entry

    @cached_property
    def _ad(self) -> ClassAd:
        return ClassAd(self._entry.attributes())

    @property
    def timestamp(self) -> int:
        return int(datetime.fromisoformat(self["EventTime"]).timestamp())

    def __getitem__(self, name: str) -> Any:
        return self._ad[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ad)

    def __len__(self) -> int:
        return len(self._ad)

    def __str__(self) -> str:
        return self._entry.text.removesuffix("...\n")


class JobEventLog:
    """An iterator over a log's events, which waits for more until the time that `events` has set."""

    def __init__(self, filename: str | PathLike[str]) -> None:
        try:
            self._reader = LogReader(fspath(filename))
        except OSError as error:
            raise HTCondorException(f"JobEventLog not initialized: {error}") from None
        self._entries: Iterator[Entry] = iter(())
        self._deadline = math.inf
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_entries": iter(())}

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> JobEvent:
        try:
            while not self._closed:
                if entry := next(self._entries, None):
                    return JobEvent(entry)
                self._entries = self._reader.read()
                if entry := next(self._entries, None):
                    return JobEvent(entry)
                if not self._reader.wait(self._deadline):
                    break
        except (OSError, FormatError) as error:
            raise HTCondorException(str(error)) from None
        raise StopIteration

    def events(self, stop_after: float | None = None) -> Self:
        self._deadline = math.inf if stop_after is None else time.monotonic() + stop_after
        return self

    def close(self) -> None:
        self._closed = True
