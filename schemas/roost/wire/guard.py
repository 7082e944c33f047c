"""A nats-py client that another login's bytes cannot derail. All use of its private names is here.

Its patterns for MSG and HMSG let white space run past the end of the line, so a header block that starts
with digits shifts the parser and the next message can seem to come from someone else. A subject or header
that it cannot decode ends its read loop while it still reports being connected. And on closing it
writes what is pending, which fails on a broken socket before anyone has been told of the close.
When it gives up on a silent server it waits for that server to agree. Its pings overtake what is
pending, so a pong would prove nothing.
"""

import asyncio
import logging
import re
import socket
import struct
from contextlib import suppress
from typing import Any

from nats.aio import client
from nats.aio.client import Client
from nats.protocol import parser

parser.MSG_RE = re.compile(rb"\AMSG +(\S+) +(\d+) +((\S+) +)?(\d+)\r\n")
parser.HMSG_RE = re.compile(rb"\AHMSG +(\S+) +(\d+) +((\S+) +)?(\d+) +(\d+)\r\n")
# It would read a file transfer 32 kB at a time.
client.DEFAULT_BUFFER_SIZE = 1 << 19

# nats-py upgrades a stream to TLS behind asyncio's back, which then complains of each orderly close.
logging.getLogger("asyncio").addFilter(lambda record: "eof_received() has no effect" not in str(record.msg))

_PRINTABLE = re.compile(rb"[!-~]*")


class GuardedClient(Client):
    async def _process_msg(self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
        if not _PRINTABLE.fullmatch(subject + reply):
            return
        try:
            await super()._process_msg(sid, subject, reply, data, headers)
        except Exception as error:
            await self._error_cb(error)

    def abort(self) -> None:
        """Drops the connection with all that it has not delivered, so that nothing arrives late."""
        self._pending, self._pending_data_size = [], 0
        if self.is_connecting:
            for task in filter(None, (self._reading_task, self._ping_interval_task, self._flusher_task)):
                task.cancel()
        if writer := getattr(self._transport, "_io_writer", None):
            with suppress(OSError, AttributeError, ValueError):  # it may be closed already
                no_lingering = struct.pack("ii", 1, 0)
                writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_lingering)
            with suppress(AttributeError):
                writer.transport.abort()

    async def _send_ping(self, future: asyncio.Future[Any] | None = None) -> None:
        if self._transport and self._pending:
            self._transport.writelines(self._pending)
            self._pending, self._pending_data_size = [], 0
        await super()._send_ping(future)

    async def _process_op_err(self, e: Exception) -> None:
        self.abort()
        await super()._process_op_err(e)

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        try:
            await super()._close(status, do_cbs)
        except (OSError, RuntimeError) as error:  # uvloop raises the second
            for subscription in self._subs.values():
                subscription._stop_processing()
            if self._transport:
                self._transport.close()  # type: ignore[no-untyped-call]
            await self._error_cb(error)
            if self._closed_cb:
                await self._closed_cb()
