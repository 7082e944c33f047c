"""What the registrar remembers, and the events that change it."""

import msgspec
from msgspec.structs import replace

from roost.wire.membership import Invite, Kind
from roost.wire.message import Message, Record


class Member(Record, frozen=True):
    # One for each home that has joined under this name. A control host's own worker has none.
    digests: list[bytes] = []
    admin: bool = False
    through: str = ""


class Invitation(Record, frozen=True):
    terms: Invite
    expires_at: float | None


class Roster(msgspec.Struct):
    members: dict[Kind, dict[str, Member]] = msgspec.field(default_factory=lambda: {"user": {}, "worker": {}})
    # By the name of the guest who holds the token.
    invitations: dict[str, Invitation] = {}
    # Who was let in by which guest with which password, so that a repeated request gets the same answer.
    enrolments: dict[bytes, tuple[str, str]] = {}
    spent: set[str] = set()
    config_revision: int = 0
    config_text: str = ""


class Change(Message, frozen=True):
    at: float
    by: str


class Invited(Change, frozen=True):
    guest: str
    terms: Invite


class Joined(Change, frozen=True):
    """`by` is the guest."""

    name: str
    digest: bytes


class Hosted(Change, frozen=True):
    machines: list[str]


class Dismissed(Change, frozen=True):
    kind: Kind
    name: str


class ConfigPushed(Change, frozen=True):
    text: str


Event = Invited | Joined | Hosted | Dismissed | ConfigPushed


def apply(roster: Roster, event: Event) -> None:
    match event:
        case Invited(at, _, guest, terms):
            lifetime = terms.lifetime_seconds
            roster.invitations[guest] = Invitation(terms, None if lifetime is None else at + lifetime)
        case Joined(_, guest, name, digest):
            terms = roster.invitations[guest].terms
            members = roster.members[terms.kind]
            member = members.get(name) or Member([], terms.admin, terms.name if terms.reusable else "")
            members[name] = replace(member, digests=[*member.digests, digest])
            roster.enrolments[digest] = guest, name
            if not terms.reusable:
                roster.spent.add(guest)
        case Hosted(machines=machines):
            roster.members["worker"] |= dict.fromkeys(machines, Member())
        case Dismissed(_, _, kind, name):
            for digest in roster.members[kind].pop(name, Member()).digests:
                roster.enrolments.pop(digest, None)
            for guest in guests_named(roster, kind, name):
                del roster.invitations[guest]
                roster.spent.discard(guest)
        case ConfigPushed(text=text):
            roster.config_revision, roster.config_text = roster.config_revision + 1, text


def guests_named(roster: Roster, kind: Kind, name: str) -> list[str]:
    return [
        guest
        for guest, held in roster.invitations.items()
        if (held.terms.kind, held.terms.name) == (kind, name)
    ]
