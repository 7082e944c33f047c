"""An owner's requests to a running job: its output so far, its standard input, and shells beside it.

They go to the job's startd, which passes them to its starter. Any of them may be repeated.
"""

from typing import Annotated

import msgspec

from roost.wire.jobs import JobId
from roost.wire.message import Done, Message, Record, Refusal

VISIT_BYTES = 256 * 1024
# How long a `Listen` is kept waiting for output.
LISTEN_SECONDS = 2.0
# The session that stands for the job's own standard input.
JOB_INPUT = ""

Session = Annotated[str, msgspec.Meta(max_length=64)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**60)]
Cells = Annotated[int, msgspec.Meta(ge=0, le=65535)]


class Peek(Message, frozen=True):
    # "stdout" or "stderr"; with `is_file`, a path from the job's working folder.
    name: str
    # A negative one counts from the end.
    offset: Annotated[int, msgspec.Meta(ge=-(2**60), le=2**60)] = 0
    is_file: bool = False


class Peeked(Message, frozen=True):
    attempt: int
    offset: int
    content: bytes
    size: int


class Terminal(Record, frozen=True):
    rows: Cells
    columns: Cells
    kind: str = "xterm"


class OpenShell(Message, frozen=True):
    session: Session
    # Empty for the owner's shell.
    command: list[str] = []
    terminal: Terminal | None = None


class Feed(Message, frozen=True):
    """Answered by `Fed`. `end` takes effect once all has been taken."""

    session: Session
    offset: Count = 0
    content: bytes = b""
    end: bool = False
    resized: Terminal | None = None


class Fed(Message, frozen=True):
    # How many bytes have been taken in all.
    offset: int


class Listen(Message, frozen=True):
    """Answered by `Said`. A number that was used before gets the same answer again."""

    session: Session
    number: Count


class Said(Message, frozen=True):
    output: bytes = b""
    errors: bytes = b""
    # Set in the last one.
    exit_code: int | None = None


class CloseShell(Message, frozen=True):
    session: Session


Action = Peek | OpenShell | Feed | Listen | CloseShell
Reaction = Peeked | Fed | Said | Done | Refusal


class Visit(Message, frozen=True):
    job: JobId
    action: Action
    node: int = 0
