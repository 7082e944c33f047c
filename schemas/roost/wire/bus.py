"""One logged-in connection to NATS that sends and receives typed messages.

Delivery is at most once and in order for one sender. A connection is never revived: nothing that was
sent before a break arrives after it, and the owner makes a new connection and reconciles.
"""

import asyncio
import os
import random
import ssl
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
import nats.errors
from nats.aio.msg import Msg

from roost.wire import chunks
from roost.wire.addresses import Address, Role, sender_of, subject_between
from roost.wire.errors import NoPoolError, RefusedError, RoostError, UnreachableError
from roost.wire.guard import GuardedClient
from roost.wire.logins import STARTS, Credentials, user_name
from roost.wire.message import Message, Refusal

Reply = TypeVar("Reply", bound=Message)

_HEAD_START_SECONDS = 0.2
# With another server to turn to, a silent one is given up sooner.
_PING_SECONDS, _EAGER_PING_SECONDS = 30, 2

_encode = msgspec.msgpack.Encoder().encode


class Envelope(NamedTuple):
    sender: Address
    message: Message
    reply_to: str = ""


class Outgoing(NamedTuple):
    """A message for an address, or for the `reply_to` of an envelope."""

    to: Address | str
    message: Message


@cache
def _decoder(kinds: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kinds)


@cache
def _tls_context(authorities: bytes) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=authorities or None)


class Bus:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.closed = asyncio.Event()
        self.last_error: Exception | None = None
        self._client = GuardedClient()
        self._assembler = chunks.Assembler()
        self._reply_prefix = f"{address.inbox}{os.urandom(8).hex()}."
        self._awaited: dict[str, tuple[str, asyncio.Future[bytes | None]]] = {}

    @classmethod
    async def connect(cls, credentials: Credentials, timeout: float = 3) -> Self:
        """To the first of the pool's servers that answers."""
        servers = random.sample(credentials.servers, len(credentials.servers))
        buses = [cls(credentials.address) for _ in servers]
        tries = [
            asyncio.create_task(bus._log_in(server, credentials, timeout, turn * _HEAD_START_SECONDS))
            for turn, (bus, server) in enumerate(zip(buses, servers, strict=True))
        ]
        refusal = None
        try:
            for attempt in asyncio.as_completed(tries):
                if isinstance(outcome := await attempt, cls):
                    buses.remove(outcome)
                    return outcome
                refusal = refusal or outcome
        finally:
            for task in tries:
                task.cancel()
            for bus in buses:
                bus._client.abort()
        raise (
            refusal
            if isinstance(refusal, RoostError)
            else NoPoolError(f"no pool answers at {', '.join(credentials.servers)}")
        )

    async def close(self) -> None:
        with suppress(OSError):
            await asyncio.wait_for(asyncio.shield(self._client.close()), 1)
        self._client.abort()
        await self._note_closed()

    async def announce_start(self) -> None:
        await self.publish(f"{STARTS}.{self.address.role}", b"")

    async def overhear(
        self, subject: str, deliver: Callable[[bytes, str], None]
    ) -> Callable[[], Awaitable[None]]:
        """For what the server says: each payload and its reply subject, until the result is called."""
        subscription = None

        async def take(raw: Msg) -> None:
            deliver(raw.data, raw.reply)

        async def stop() -> None:
            with suppress(nats.errors.Error):
                if subscription:
                    await subscription.unsubscribe()

        with suppress(nats.errors.Error):
            subscription = await self._client.subscribe(subject, cb=take)
        return stop

    async def listen(
        self, address: Address, accepts: Mapping[Role, Any], deliver: Callable[[Envelope], None]
    ) -> None:
        """Hands over each message to `address` that is of a kind which its sender's role may send."""

        async def take(raw: Msg) -> None:
            sender = sender_of(raw.subject)
            # The server does not check reply subjects, and one could aim our answer at the journal.
            if raw.reply and not (raw.reply.startswith(sender.inbox) and len(raw.reply) < 512):
                return
            if (payload := self._whole(raw, sender.principal)) is None:
                return
            try:
                message = _decoder(accepts[sender.role]).decode(payload)
            except (KeyError, ValueError, RecursionError, msgspec.DecodeError) as error:
                reason = f"the {address.role} does not take this from {sender.role} {sender.name}: {error}"
                if raw.reply:
                    await self.send(raw.reply, Refusal(reason))
                raise RoostError(reason) from None
            deliver(Envelope(sender, message, raw.reply))

        with suppress(nats.errors.Error):
            await self._client.subscribe(address.incoming, cb=take)

    async def send(self, to: Address | str, message: Message) -> None:
        """Sends without waiting. On a broken connection the message is lost."""
        await self.publish(to if isinstance(to, str) else subject_between(self.address, to), _encode(message))

    async def request(self, to: Address, message: Message, kind: type[Reply], timeout: float) -> Reply:
        """RefusedError if the service says no; UnreachableError if it is unknown whether it heard."""
        payload = await self.exchange(subject_between(self.address, to), _encode(message), timeout)
        if payload is None:
            raise UnreachableError(f"the {to.role} does not answer")
        reply: Reply | Refusal = _decoder(kind | Refusal).decode(payload)
        if isinstance(reply, Refusal):
            raise RefusedError(reply.reason)
        return reply

    async def exchange(
        self, subject: str, payload: bytes, timeout: float, headers: dict[str, str] | None = None
    ) -> bytes | None:
        """A request in bytes. None if nobody listens, time runs out, or either end starts anew."""
        if self.closed.is_set():
            return None
        loop = asyncio.get_running_loop()
        # Any user's shadow may answer a worker, so one request's subject must not give away the next.
        reply_to = f"{self._reply_prefix}{os.urandom(12).hex()}"
        answer: asyncio.Future[bytes | None] = loop.create_future()
        self._awaited[reply_to] = subject, answer
        timer = loop.call_later(timeout, self._resolve, reply_to, None)
        try:
            await self.publish(subject, payload, reply_to, headers)
            return await answer
        finally:
            timer.cancel()
            self._awaited.pop(reply_to, None)

    async def echoes(self, timeout: float) -> bool:
        """Whether the server has taken all that was sent, and our reader still works."""
        try:
            await self._client.rtt(int(timeout))
        except (OSError, nats.errors.Error):
            return False
        return True

    async def publish(
        self, subject: str, payload: bytes, reply_to: str = "", headers: dict[str, str] | None = None
    ) -> None:
        pieces = [(payload, headers)] if headers else chunks.labelled(payload)
        with suppress(OSError, nats.errors.Error):
            for piece, piece_headers in pieces:
                await self._client.publish(subject, piece, reply_to, piece_headers)

    async def _log_in(
        self, server: str, credentials: Credentials, timeout: float, delay: float
    ) -> Self | RefusedError | None:
        await asyncio.sleep(delay)
        trust, has_choice = credentials.trust, len(credentials.servers) > 1
        try:
            await self._client.connect(
                server,
                user=user_name(credentials.address, credentials.hosted),
                password=credentials.password,
                tls=_tls_context(trust.authorities) if trust else None,
                tls_hostname=trust.name if trust else None,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                connect_timeout=timeout,  # type: ignore[arg-type]
                ping_interval=_EAGER_PING_SECONDS if has_choice else _PING_SECONDS,
                max_outstanding_pings=3,
                error_cb=self._note_error,
                closed_cb=self._note_closed,
                skip_subject_validation=True,
            )
            if not self._client.is_connected:
                # nats-py also returns on the server's first ping, which comes while a login is undecided.
                return None
            await self._client.subscribe(f"{self._reply_prefix}*", cb=self._take_reply)
            await self._client.subscribe(f"{STARTS}.*", cb=self._take_start)
        except (ssl.SSLCertVerificationError, nats.errors.SecureConnWantedError) as error:
            cause = getattr(error, "verify_message", "it offers no TLS")
            return RefusedError(f"the server at {server} is not this pool's: {cause}")
        except (OSError, nats.errors.Error) as error:
            if "authorization" in str(error).lower():
                return RefusedError(f"the pool at {server} refused the login of {self.address.name}")
            return None
        return self

    def _whole(self, raw: Msg, origin: str) -> bytes | None:
        label = raw.headers.get(chunks.HEADER) if raw.headers else None
        return self._assembler.add(origin, label, raw.data) if label else raw.data

    async def _take_reply(self, raw: Msg) -> None:
        if raw.subject in self._awaited and (payload := self._whole(raw, raw.subject)) is not None:
            # An empty reply is the server's word that nobody listens.
            self._resolve(raw.subject, payload or None)

    async def _take_start(self, raw: Msg) -> None:
        receiver = f".{raw.subject.partition('.')[2]}.main"
        for reply_to, (subject, _) in self._awaited.items():
            if subject.startswith("roost.") and subject.endswith(receiver):
                self._resolve(reply_to, None)

    def _resolve(self, reply_to: str, payload: bytes | None) -> None:
        _, answer = self._awaited.get(reply_to, ("", None))
        if answer is not None and not answer.done():
            answer.set_result(payload)

    async def _note_error(self, error: Exception) -> None:
        self.last_error = error
        if isinstance(error, nats.errors.SlowConsumerError):
            # Messages were dropped; a break is how both ends learn that they must reconcile.
            await self._note_closed()

    async def _note_closed(self) -> None:
        self.closed.set()
        for reply_to in self._awaited:
            self._resolve(reply_to, None)
