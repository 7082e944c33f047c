"""The few calls of JetStream's API that journals and leases need. Each waits out an absent bus."""

import base64

import anyio
import msgspec
import structlog

from roost.runtime.link import Link
from roost.wire.errors import RoostError

RETRY_SECONDS = 0.05
WRONG_SEQUENCE = (10071, 10164)
_NO_STREAM = 10059
_TOO_FEW_SERVERS = 10005
_UNAVAILABLE = 503

log = structlog.get_logger()


class Failure(msgspec.Struct):
    code: int = 0
    err_code: int = 0
    description: str = ""


class Extent(msgspec.Struct):
    last_seq: int = 0
    subjects: dict[str, int] = {}


class _Group(msgspec.Struct):
    leader: str = ""


class _Stored(msgspec.Struct):
    seq: int
    data: str = ""


class Answer(msgspec.Struct):
    error: Failure | None = None
    seq: int = 0
    state: Extent | None = None
    cluster: _Group | None = None
    message: _Stored | None = None


_decode_answer = msgspec.json.Decoder(Answer).decode


class Stream:
    def __init__(self, link: Link, name: str, subject: str, replicas: int, timeout_seconds: float) -> None:
        self._link = link
        self._name = name
        self._config = {"name": name, "subjects": [subject], "storage": "file", "num_replicas": replicas}
        self._timeout_seconds = timeout_seconds

    async def extent(self, **arguments: object) -> Extent | None:
        """None if there is no such stream."""
        while True:
            answer = await self._call("INFO", arguments)
            if answer.error and answer.error.err_code == _NO_STREAM:
                return None
            if answer.state is None:
                raise RoostError(f"cannot open {self._name}: {answer.error and answer.error.description}")
            # Between leaders a replica answers, and it may be behind.
            if answer.cluster is None or answer.cluster.leader:
                return answer.state
            await anyio.sleep(RETRY_SECONDS)

    async def create(self, **config: object) -> None:
        """Nothing happens if another host has just made the same."""
        told = False
        while error := (await self._call("CREATE", self._config | config)).error:
            if error.err_code != _TOO_FEW_SERVERS:
                raise RoostError(f"cannot create {self._name}: {error.description}")
            if not told:
                log.warning("a new pool needs all its servers; waiting", cause=error.description)
                told = True
            await anyio.sleep(10 * RETRY_SECONDS)

    async def read(self, **which: object) -> tuple[int, bytes] | None:
        stored = (await self._call("MSG.GET", which)).message
        return (stored.seq, base64.b64decode(stored.data)) if stored else None

    async def purge_before(self, sequence: int) -> None:
        await self._call("PURGE", {"seq": sequence})

    async def offer(
        self, subject: str, payload: bytes, headers: dict[str, str] | None = None
    ) -> Answer | None:
        """One try. Without an answer it may have landed, and may still."""
        bus = await self._link.bus()
        reply = await bus.exchange(subject, payload, self._timeout_seconds, headers)
        return None if reply is None else _decode_answer(reply)

    async def _call(self, verb: str, arguments: dict[str, object]) -> Answer:
        while True:
            answer = await self.offer(f"$JS.API.STREAM.{verb}.{self._name}", msgspec.json.encode(arguments))
            if answer and not (answer.error and answer.error.code == _UNAVAILABLE):
                return answer
            await anyio.sleep(RETRY_SECONDS)
