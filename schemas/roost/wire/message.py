"""The bases of everything that is sent or stored.

Fields travel by name and defaults are left out, so a reader skips what it does not know and fills in
what an older writer did not send.
"""

import msgspec


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A part of a message."""


class Message(Record, frozen=True, tag=True):
    """A whole message, tagged with the name of its class."""


class Done(Message, frozen=True):
    """The reply to a request that has nothing to return."""


class Refusal(Message, frozen=True):
    """The reply to any request that changed nothing and cannot be met."""

    reason: str
