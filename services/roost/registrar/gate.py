"""Answers the bus when it asks whether to let someone in. Question and answer are JWTs in NATS's dialect."""

import base64
from collections.abc import Callable

import msgspec
import structlog

from roost.runtime.inbox import Inbox
from roost.runtime.link import Link
from roost.wire.accounts import ACCOUNT
from roost.wire.addresses import Address
from roost.wire.keys import PoolKey
from roost.wire.logins import LOGIN_ATTEMPTS, rights_of

_HEADER = {"typ": "JWT", "alg": "ed25519-nkey"}
_MAX_SUBSCRIPTIONS = 64

log = structlog.get_logger()


class _Server(msgspec.Struct):
    id: str


class _Client(msgspec.Struct):
    host: str = ""


class _Offered(msgspec.Struct):
    user: str = ""
    password: str = msgspec.field(name="pass", default="")


class _Attempt(msgspec.Struct):
    server_id: _Server
    user_nkey: str
    client_info: _Client
    connect_opts: _Offered


class _Question(msgspec.Struct):
    nats: _Attempt


class Gate:
    def __init__(self, link: Link, key: PoolKey, admit: Callable[[str, str], Address | None]) -> None:
        self._link = link
        self._signer, self._issuer = key.signer("logins"), key.issuer()
        self._admit = admit
        self._questions: Inbox = Inbox()

    async def listen(self) -> None:
        """Runs until cancelled."""
        while True:
            bus = await self._link.bus()
            await bus.overhear(
                LOGIN_ATTEMPTS, lambda payload, reply_to: self._questions.put((payload, reply_to))
            )
            await bus.closed.wait()

    async def answer(self, speaker: Link) -> None:
        """Runs until cancelled. Nobody is let in while `speaker` may have been deposed."""
        while True:
            for question in await self._questions.take():
                assert isinstance(question, tuple)
                await speaker.turn_to_speak()
                await (await self._link.bus()).publish(question[1], self._verdict(question[0]))

    def _verdict(self, question: bytes) -> bytes:
        try:
            claims = base64.urlsafe_b64decode(question.split(b".")[1] + b"==")
            attempt = msgspec.json.decode(claims, type=_Question).nats
        except (IndexError, ValueError, msgspec.DecodeError):
            return b""  # which the server takes as a refusal
        user, verdict = attempt.connect_opts.user, {"error": "not a member of the pool"}
        if login := self._admit(user, attempt.connect_opts.password):
            rights = rights_of(login)
            grant = {"pub": {"allow": rights.publish}, "sub": {"allow": rights.subscribe}}
            limits = {"subs": _MAX_SUBSCRIPTIONS, "data": -1, "payload": -1}
            verdict = {"jwt": self._signed(attempt, ACCOUNT, "user", {**grant, **limits}, name=user)}
        else:
            log.warning("refused a login", user=user[:100], source=attempt.client_info.host)
        return self._signed(attempt, attempt.server_id.id, "authorization_response", {**verdict}).encode()

    def _signed(
        self, attempt: _Attempt, audience: str, kind: str, body: dict[str, object], name: str = ""
    ) -> str:
        # It names no time, so it does not matter what the server's clock says.
        claims = {"iss": self._issuer, "sub": attempt.user_nkey, "aud": audience, "name": name}
        parts = (_HEADER, {**claims, "nats": {**body, "type": kind, "version": 2}})
        text = b".".join(_base64(msgspec.json.encode(part)) for part in parts)
        return (text + b"." + _base64(self._signer.sign(text))).decode()


def _base64(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
