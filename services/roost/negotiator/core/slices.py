"""Long work, done a slice at a time, so that the service goes on listening and answering.

What is long may be deep in a pass, where one look at a slot proves to need a fresh judgment. So the work has
a stack of its own, which it leaves in `pause` and comes back to in the next turn.
"""

from collections.abc import Callable

from greenlet import getcurrent, greenlet

TimeIsUp = Callable[[], bool]


def never() -> bool:
    return False


class Slices:
    def __init__(self) -> None:
        self._worker: greenlet | None = None
        self._time_is_up: TimeIsUp = never

    @property
    def unfinished(self) -> bool:
        return bool(self._worker)

    def run(self, work: Callable[[], None], time_is_up: TimeIsUp) -> None:
        """Goes on with what is unfinished, or else begins `work`."""
        self._worker = self._worker or greenlet(work)
        self._worker.parent, self._time_is_up = getcurrent(), time_is_up
        try:
            self._worker.switch()
        finally:
            self._time_is_up = never

    def pause(self) -> None:
        """Where the work may be left for now. Outside `run` it does nothing."""
        if self._time_is_up():
            assert self._worker is not None and self._worker.parent is not None
            self._worker.parent.switch()
