import signal
import sys
import time

import msgspec

from roost.formats.errors import FormatError
from roost.simulate.trial import simulate
from roost.wire.errors import RoostError
from roost.wire.message import Message, Refusal
from roost.wire.simulation import Simulate

_SHOW_SECONDS = 0.2
_CLEAR_LINE = "\r\x1b[K"
_shown_at = 0.0


def show(policy: str, jobs: int, finished: int) -> None:
    global _shown_at
    if time.monotonic() - _shown_at > _SHOW_SECONDS and sys.stderr.isatty():
        _shown_at = time.monotonic()
        print(
            f"{_CLEAR_LINE}{policy[:40]!a}: {finished:,} of {jobs:,} jobs",
            end="",
            file=sys.stderr,
            flush=True,
        )


signal.signal(signal.SIGINT, signal.SIG_DFL)
reply: Message
try:
    reply = simulate(msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Simulate), show)
except (RoostError, FormatError, OSError) as error:
    reply = Refusal(str(error))
sys.stderr.write(_CLEAR_LINE if _shown_at else "")
sys.stdout.buffer.write(msgspec.msgpack.encode(reply))
