"""Decides each request. It changes nothing; the events do."""

import re
from itertools import count

from roost.formats.settings.registry import RegistrySettings
from roost.registrar.core import roster as kept
from roost.registrar.core.roster import Event, Invitation, Roster, guests_named
from roost.wire import membership as wire
from roost.wire.addresses import Address, Role
from roost.wire.errors import RefusedError
from roost.wire.logins import is_control_master, require_admin
from roost.wire.message import Done, Message

MAX_MEMBERS = 100_000

Decision = tuple[list[Event], Message]


def decide(
    roster: Roster, settings: RegistrySettings, caller: Address, request: Message, now: float
) -> Decision:
    match request:
        case wire.FetchConfig(machines):
            new = [name for name in machines if name not in roster.members["worker"]]
            hosted: list[Event] = [kept.Hosted(now, caller.name, new)] if new else []
            return hosted if is_control_master(caller) else [], pool_config(roster, settings)
        case wire.Enrol():
            return _enrol(roster, settings, caller.name, request, now)
    require_admin(caller)
    match request:
        case wire.Invite():
            return _invite(roster, caller.name, request, now), wire.Whereabouts(
                settings.servers, settings.trust
            )
        case wire.Dismiss(kind, name):
            if name not in roster.members[kind] and not guests_named(roster, kind, name):
                raise RefusedError(f"the pool has no {kind} named {name!r}")
            return [kept.Dismissed(now, caller.name, kind, name)], Done()
        case wire.ListMembers(kind):
            return [], wire.Members(sorted(_listed(roster, kind, now), key=lambda listed: listed.name))
    assert isinstance(request, wire.PushConfig)
    changed = request.text != roster.config_text
    pushed = wire.PoolConfig(roster.config_revision + changed, request.text, settings.servers)
    return [kept.ConfigPushed(now, caller.name, request.text)] if changed else [], pushed


def pool_config(roster: Roster, settings: RegistrySettings) -> wire.PoolConfig:
    return wire.PoolConfig(roster.config_revision, roster.config_text, settings.servers)


def _invite(roster: Roster, admin: str, terms: wire.Invite, now: float) -> list[Event]:
    guest = wire.guest_of(terms.digest).name
    if guest in roster.invitations:
        return []
    _check_name(terms.name)
    if terms.reusable if terms.kind == "user" else terms.admin:
        raise RefusedError("only a worker's token can be reusable, and only a user can be an admin")
    member = roster.members[terms.kind].get(terms.name)
    if member and terms.kind == "worker":
        raise RefusedError(
            f"{terms.name} is a worker already; `roost worker remove {terms.name}` frees the name"
        )
    pending = [
        roster.invitations[other].terms.admin for other in guests_named(roster, terms.kind, terms.name)
    ]
    if (not terms.admin) in pending or (member and member.admin != terms.admin):
        now_is = "not an admin" if terms.admin else "an admin"
        raise RefusedError(
            f"{terms.name} is {now_is}; to change that, first `roost user remove {terms.name}`"
        )
    return [kept.Invited(now, admin, guest, terms)]


def _enrol(
    roster: Roster, settings: RegistrySettings, guest: str, request: wire.Enrol, now: float
) -> Decision:
    if (invitation := roster.invitations.get(guest)) is None:
        raise RefusedError("this token has been withdrawn; ask an admin for a new one")
    terms, events = invitation.terms, list[Event]()
    earlier_guest, name = roster.enrolments.get(request.digest, (None, ""))
    if earlier_guest != guest:
        if guest in roster.spent or not _is_current(invitation, now):
            fate = "been used already" if guest in roster.spent else "expired"
            raise RefusedError(f"this token has {fate}; ask an admin for a new one")
        name = _name_for(roster, terms, request.name)
        events.append(kept.Joined(now, guest, name, request.digest))
    role = Role.STARTD if terms.kind == "worker" else Role.ADMIN if terms.admin else Role.USER
    return events, wire.Enrolled(Address(role, name), settings.uid_domain, pool_config(roster, settings))


def _name_for(roster: Roster, terms: wire.Invite, wanted: str) -> str:
    taken = roster.members[terms.kind]
    if len(taken) >= MAX_MEMBERS:
        raise RefusedError(f"the pool has {MAX_MEMBERS:,} {terms.kind}s, which is the limit; remove old ones")
    if not terms.reusable:
        if terms.kind == "worker" and terms.name in taken:
            raise RefusedError(f"another machine has joined as {terms.name}")
        return terms.name
    _check_name(wanted)
    promised = {held.terms.name for held in roster.invitations.values() if held.terms.kind == "worker"}
    names = (wanted if number == 1 else f"{wanted[:56]}-{number}" for number in count(1))
    return next(name for name in names if name not in taken and name not in promised)


def _listed(roster: Roster, kind: wire.Kind, now: float) -> list[wire.Listed]:
    listed = [
        wire.Listed(name, "joined" if member.digests else "control host", member.admin, member.through)
        for name, member in roster.members[kind].items()
    ]
    for guest, held in roster.invitations.items():
        if held.terms.kind == kind and guest not in roster.spent and _is_current(held, now):
            left = None if held.expires_at is None else held.expires_at - now
            name, admin, reusable = held.terms.name, held.terms.admin, held.terms.reusable
            listed.append(wire.Listed(name, "reusable token" if reusable else "invited", admin, "", left))
    return listed


def _is_current(invitation: Invitation, now: float) -> bool:
    return invitation.expires_at is None or now < invitation.expires_at


def _check_name(name: str) -> None:
    if not re.match(wire.NAME_PATTERN, name):
        raise RefusedError(f"{name[:80]!r} will not do: {wire.NAME_RULE}")
