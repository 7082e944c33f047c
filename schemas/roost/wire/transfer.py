"""File transfer: a starter asks, its startd carries the request over the bus, and the owner's shadow answers.

Any request may be repeated, and none needs the shadow to remember an earlier one, so either end may restart.
A worker never names a path on the submit host. The shadow works those out from the job's ad, which it has
from the schedd.
"""

from collections.abc import Iterable
from typing import Annotated
from zlib import crc32

import msgspec

from roost.wire.jobs import AttemptId, Attributes
from roost.wire.message import Message, Record

# With its wrapping, a block fits in one message of the bus.
BLOCK_BYTES = 448 * 1024
# How many requests of one transfer are under way at a time.
WINDOW = 4
# A smaller file costs less to send again than to keep on the worker.
SMALL_BYTES = 64 * 1024

Size = Annotated[int, msgspec.Meta(ge=0, le=2**60)]


class AskAttempt(Message, frozen=True):
    """From a shadow to the schedd, about one of its owner's jobs."""

    attempt: AttemptId


class AttemptFacts(Message, frozen=True):
    # Whether the job is still in the queue, whatever has become of the attempt.
    queued: bool = False
    # Where the attempt runs, and the ad that it was started with. Empty unless it is current.
    machine: str = ""
    ad: Attributes = {}


class ListInputs(Message, frozen=True):
    """Answered by `Inputs`. It also empties the streamed outputs, as the job is about to start."""


class Input(Record, frozen=True):
    place: str
    # None for a folder.
    size: int | None = None
    mode: int = 0
    # Stands for one version of one file.
    stamp: str = ""
    # A small file's content comes along.
    content: bytes | None = None
    # It is from a checkpoint.
    saved: bool = False


class Inputs(Message, frozen=True):
    inputs: list[Input]
    # Of all the contents, in order.
    checksum: int = 0


class Read(Message, frozen=True):
    """Answered by `Blocks`."""

    # A stamp, an offset and a length each.
    parts: list[tuple[str, Size, Size]]


class Blocks(Message, frozen=True):
    blocks: list[bytes]
    checksum: int


class Output(Record, frozen=True):
    # An entry of the job's list of outputs, or the name of a stream; empty for what comes back unasked.
    origin: str
    # The path below that.
    relative: str = ""


class Piece(Record, frozen=True):
    output: Output
    offset: Size
    content: bytes


class Finished(Record, frozen=True):
    output: Output
    # None for a folder.
    size: Size | None = None
    checksum: int = 0
    mode: int = 0


class Deliver(Message, frozen=True):
    """Pieces go into drafts; a finished draft is checked, synced and renamed. Answered by `Delivered`."""

    pieces: list[Piece] = []
    finished: list[Finished] = []
    # From 1, the number of the attempt's checkpoint that these belong to, which counts once it is `complete`.
    checkpoint: Size = 0
    complete: bool = False


class Trouble(Message, frozen=True):
    """The answer to any request that was not met."""

    reason: str
    errno: int = 0
    # It is only too early.
    passing: bool = False


class Delivered(Message, frozen=True):
    # Their drafts did not match their checksums.
    damaged: list[Output] = []
    failed: list[tuple[Output, Trouble]] = []


Errand = ListInputs | Read | Deliver


class Carry(Message, frozen=True):
    attempt: AttemptId
    errand: Errand
    # The slot's ad, for a job whose file names have `$$()`.
    machine_ad: Attributes = {}
    # How long the startd waits for the answer.
    seconds: float = 10.0


def checksum_of(blocks: Iterable[bytes]) -> int:
    checksum = 0
    for block in blocks:
        checksum = crc32(block, checksum)
    return checksum
