"""The progress of any number of jobs, asked for in parts so that no answer holds the schedd up."""

import time
from collections.abc import Awaitable, Callable

from roost.wire.queue import MAX_PROBLEMS, Progress, Target, WatchJobs

_TARGETS_AT_ONCE = 2000
_STATES = ("idle", "running", "held", "succeeded", "failed", "removed")


class Tally:
    def __init__(self, targets: list[Target], ask: Callable[[WatchJobs], Awaitable[Progress]]) -> None:
        whole = {target.cluster for target in targets if target.proc is None}
        distinct = [t for t in dict.fromkeys(targets) if t.proc is None or t.cluster not in whole]
        starts = range(0, len(distinct) or 1, _TARGETS_AT_ONCE)
        self._parts = [distinct[start : start + _TARGETS_AT_ONCE] for start in starts]
        self._known = [Progress()] * len(self._parts)
        self._ask = ask

    async def update(self, seconds: float) -> Progress:
        """It waits about that long for them to settle."""
        deadline = time.monotonic() + seconds
        for index, part in enumerate(self._parts):
            if self._known[index].held or not self._known[index].settled:
                self._known[index] = await self._ask(WatchJobs(part, max(0.0, deadline - time.monotonic())))
        settled = all(part.settled for part in self._known)
        return Progress(
            **{state: sum(getattr(part, state) for part in self._known) for state in _STATES},
            settled=settled,
            obstacles=list(dict.fromkeys(text for part in self._known for text in part.obstacles))[
                :MAX_PROBLEMS
            ],
            problems=[problem for part in self._known for problem in part.problems if settled][:MAX_PROBLEMS],
        )
