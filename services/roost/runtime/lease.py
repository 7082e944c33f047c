"""Chooses which control host's daemon leads. The journal's fence, not this, is what keeps the data safe.

The leader rewrites one record every second, each time naming the revision that it replaces. A standby takes
over once it has watched the record stand still for longer than the leader trusts it, so no two clocks are
ever compared. Beside it, each host records how much of the journal it still needs.
"""

import os
import time
from typing import NoReturn

import anyio
import msgspec

from roost.runtime.journal import FencedError
from roost.runtime.link import Link
from roost.runtime.stream import Stream
from roost.wire.addresses import Address
from roost.wire.host import Standing

LOOK_SECONDS = 0.25
_RENEW_SECONDS = 1.0
_TRUSTED_SECONDS = 6.0
_TAKE_OVER_SECONDS = 8.0
_TIMEOUT_SECONDS = 2.0
# A host that has been away for longer stops holding back the purge, and must be restored from a backup.
_FORGET_SECONDS = 7 * 86400
_REMIND_SECONDS = 3600


class TurnedOffError(Exception):
    """The leader was told to stop for the whole pool, so its standbys stop too."""


class _Term(msgspec.Struct, frozen=True):
    # Empty when nobody leads.
    host: str = ""
    process: str = ""
    off: bool = False


def _now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Lease:
    def __init__(self, link: Link, owner: Address, standing: Standing) -> None:
        self._owner = owner
        self._stream = Stream(
            link, owner.lease_stream, f"{owner.lease}.*", standing.replicas, _TIMEOUT_SECONDS
        )
        self._subject = f"{owner.lease}.leader"
        self._ours = _Term(standing.host, os.urandom(8).hex())
        self._revision: int | None = None
        self._trusted_until = self._looked_at = self._still_seconds = self._remind_at = 0.0
        self._needs_after = 0
        self._writing = anyio.Lock()

    def trusted(self) -> bool:
        return _now() < self._trusted_until

    async def open(self, needs_after: int) -> None:
        if await self._stream.extent() is None:
            await self._stream.create(max_msgs_per_subject=1, max_age=_FORGET_SECONDS * 10**9)
        await self.need(needs_after)

    async def try_to_lead(self) -> bool:
        """One look. Time in which the record could not be read does not count against the leader."""
        await self._remind()
        revision, term = await self._read()
        waited, self._looked_at = _now() - self._looked_at, _now()
        if revision == self._revision:
            self._still_seconds += min(waited, _RENEW_SECONDS)
        elif term.off and self._revision is not None:
            raise TurnedOffError
        else:
            self._revision, self._still_seconds = revision, 0.0
        # A host runs one such daemon at a time, so its own earlier one is dead.
        free = term.host in ("", self._ours.host) or self._still_seconds > _TAKE_OVER_SECONDS
        return free and await self._write(self._ours)

    async def keep(self) -> NoReturn:
        while True:
            async with self._writing:
                if not (renewed := await self._write(self._ours)):
                    self._revision, term = await self._read()
                    if term != self._ours:
                        raise FencedError(
                            f"the {self._owner.role} on {term.host or 'another host'} leads now"
                        )
            await self._remind()
            await anyio.sleep(_RENEW_SECONDS if renewed else LOOK_SECONDS)

    async def give_up(self, off: bool) -> None:
        """The last use of the lease."""
        with anyio.move_on_after(_TIMEOUT_SECONDS):
            await self._writing.acquire()
            await self._write(_Term(off=off))

    async def need(self, after: int) -> None:
        """This host may have to read the journal past that sequence again."""
        self._needs_after, self._remind_at = after, 0.0
        await self._remind()

    async def least_needed(self) -> int:
        extent = await self._stream.extent(subjects_filter=f"{self._owner.lease}.*")
        subjects = (extent.subjects.keys() if extent else set()) - {self._subject}
        marks = [await self._stream.read(last_by_subj=subject) for subject in subjects]
        return min((int(mark[1]) for mark in marks if mark), default=0)

    async def _remind(self) -> None:
        if _now() >= self._remind_at:
            subject = f"{self._owner.lease}.{self._ours.host.encode().hex()}"
            if (answer := await self._stream.offer(subject, b"%d" % self._needs_after)) and not answer.error:
                self._remind_at = _now() + _REMIND_SECONDS

    async def _read(self) -> tuple[int, _Term]:
        stored = await self._stream.read(last_by_subj=self._subject)
        return (stored[0], msgspec.json.decode(stored[1], type=_Term)) if stored else (0, _Term())

    async def _write(self, term: _Term) -> bool:
        sent_at, headers = _now(), {"Nats-Expected-Last-Subject-Sequence": str(self._revision)}
        answer = await self._stream.offer(self._subject, msgspec.json.encode(term), headers)
        if answer is None or answer.error:
            return False
        self._revision, self._trusted_until = answer.seq, sent_at + _TRUSTED_SECONDS
        return True
