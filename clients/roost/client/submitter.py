"""Gets a cluster id, and queues the jobs that are described with it."""

from collections.abc import Callable

from roost.classad import AdTable
from roost.client.session import Session
from roost.wire.addresses import SCHEDD
from roost.wire.errors import RefusedError, UnreachableError
from roost.wire.queue import Accepted, ClusterReserved, ReserveCluster, SubmitJobs

# More jobs than this are too much to describe and send twice.
_MOST_GUESSED_FOR = 100


class Submitter:
    """While nobody else is submitting it guesses the next id, which saves asking for it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._next = 0
        self._alone = False

    async def queue(
        self, key: str, count: int, describe: Callable[[int], tuple[AdTable, list[str]]]
    ) -> tuple[Accepted, list[str]]:
        """The schedd's reply, and the warnings that `describe` gave with the jobs."""
        while True:
            cluster = await self._cluster(count)
            table, warnings = describe(cluster)
            try:
                request = SubmitJobs(key, cluster, table, host=self._session.host)
                reply = await self._session.ask(SCHEDD, request, Accepted, 300)
            except UnreachableError as error:
                raise UnreachableError(
                    f"{error}\nThe jobs may have been queued, as cluster {cluster}."
                ) from None
            except UnicodeEncodeError as error:
                text = error.object[max(0, error.start - 30) : error.end + 30]
                raise RefusedError(f"a job's text must be UTF-8, and this is not: {text!a}") from None
            if reply.jobs:
                return reply, warnings
            self._alone = False

    async def _cluster(self, count: int) -> int:
        cluster = self._next
        if not self._alone or count > _MOST_GUESSED_FOR:
            cluster = (await self._session.ask(SCHEDD, ReserveCluster(), ClusterReserved)).cluster
            self._alone = cluster == self._next
        self._next = cluster + 1
        return cluster
