"""A nats-py client that another login's bytes cannot derail. All use of its private names is here.

Its patterns for MSG and HMSG let white space run past the end of the line, so a header block that starts
with digits shifts the parser and the next message can seem to come from someone else. A subject or header
that it cannot decode ends its read loop while it still reports being connected. And on closing it
writes what is pending, which fails on a broken socket before anyone has been told of the close.
"""

import re

from nats.aio.client import Client
from nats.protocol import parser

parser.MSG_RE = re.compile(rb"\AMSG +(\S+) +(\d+) +((\S+) +)?(\d+)\r\n")
parser.HMSG_RE = re.compile(rb"\AHMSG +(\S+) +(\d+) +((\S+) +)?(\d+) +(\d+)\r\n")

_PRINTABLE = re.compile(rb"[!-~]*")


class GuardedClient(Client):
    async def _process_msg(self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
        if not _PRINTABLE.fullmatch(subject + reply):
            return
        try:
            await super()._process_msg(sid, subject, reply, data, headers)
        except Exception as error:
            await self._error_cb(error)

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
