"""The verbs that change jobs."""

from roost.classad import Attribute
from roost.client.session import Session
from roost.client.targets import Ids, selection
from roost.wire import queue
from roost.wire.addresses import SCHEDD
from roost.wire.errors import RefusedError
from roost.wire.queue import Controlled


class JobControl:
    session: Session

    async def hold(
        self,
        ids: Ids | None = None,
        *,
        constraint: str | None = None,
        reason: str = "",
        subcode: int = 0,
        alone: bool = False,
    ) -> Controlled:
        """Keeps jobs from starting, and vacates those that run. So too a DAG's nodes, unless `alone`."""
        return await self._control(queue.HoldJobs(selection(ids, constraint), reason, alone, subcode))

    async def release(
        self, ids: Ids | None = None, *, constraint: str | None = None, reason: str = ""
    ) -> Controlled:
        """Undoes `hold`."""
        return await self._control(queue.ReleaseJobs(selection(ids, constraint), reason))

    async def remove(
        self, ids: Ids | None = None, *, constraint: str | None = None, reason: str = ""
    ) -> Controlled:
        """Stops jobs for good. They stay in history."""
        return await self._control(queue.RemoveJobs(selection(ids, constraint), reason))

    async def suspend(
        self, ids: Ids | None = None, *, constraint: str | None = None, lend: bool = False
    ) -> Controlled:
        """Freezes running jobs. With `lend`, others may use their cores meanwhile."""
        return await self._control(queue.SuspendJobs(selection(ids, constraint), lend))

    async def resume(self, ids: Ids | None = None, *, constraint: str | None = None) -> Controlled:
        """Undoes `suspend`, as `roost continue` does."""
        return await self._control(queue.ContinueJobs(selection(ids, constraint)))

    async def vacate(
        self, ids: Ids | None = None, *, constraint: str | None = None, fast: bool = False
    ) -> Controlled:
        """Sends running jobs back to the queue: by their soft signal, or with `fast` by SIGKILL."""
        return await self._control(queue.VacateJobs(selection(ids, constraint), fast))

    async def edit(
        self, ids: Ids | None, name: str, value: Attribute, *, constraint: str | None = None
    ) -> Controlled:
        """A `str` is a string; `roost.classad.parse` makes an expression."""
        return await self._control(queue.EditJobs(selection(ids, constraint), name, value))

    async def prioritize(
        self, ids: Ids | None, priority: int, *, constraint: str | None = None
    ) -> Controlled:
        """Among one user's jobs, higher numbers start first."""
        return await self.edit(ids, "JobPrio", priority, constraint=constraint)

    async def _control(self, request: queue.ControlRequest) -> Controlled:
        if request.selection == queue.Selection():
            raise RefusedError('name some jobs, or pass constraint="true" for all of them')
        return await self.session.ask(SCHEDD, request, Controlled)
