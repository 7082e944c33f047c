"""Who may log in as what."""

from hmac import compare_digest

from roost.registrar.core.roster import Roster
from roost.wire.addresses import Address, Role, address_in, is_local_machine
from roost.wire.keys import PoolKey
from roost.wire.logins import HOSTED_PREFIX
from roost.wire.membership import digest_of

_MAX_NAME = 400
# The central daemons are known to the server itself, and never come this way.
_HOSTED_ROLES = (Role.ADMIN, Role.SHADOW, Role.STARTD, Role.MASTER)


def admitted(roster: Roster, key: PoolKey, user: str, password: str) -> Address | None:
    hosted = user.startswith(HOSTED_PREFIX)
    if (login := _login_named(user.removeprefix(HOSTED_PREFIX))) is None:
        return None
    if not hosted:
        known = _digests(roster, login)
    else:
        known = [digest_of(key.password(login))] if login.role in _HOSTED_ROLES else []
    offered = digest_of(password)
    return login if any(compare_digest(offered, digest) for digest in known) else None


def may_stay(roster: Roster, user: str) -> bool:
    """Whether a connection under this name belongs to someone who is still in the pool."""
    login = _login_named(user)
    return user.startswith(HOSTED_PREFIX) or login is None or bool(_digests(roster, login))


def _login_named(user: str) -> Address | None:
    try:
        login = address_in(user)
    except ValueError:
        return None
    # One spelling only, so that the name in a list of connections is the one that was checked.
    return login if login.tokens == user and len(user) <= _MAX_NAME else None


def _digests(roster: Roster, login: Address) -> list[bytes]:
    """A member's password opens each login that the member's own processes need, and no other."""
    users, workers = roster.members["user"], roster.members["worker"]
    match login.role:
        case Role.GUEST:
            invitation = roster.invitations.get(login.name)
            return [invitation.terms.digest] if invitation else []
        case Role.USER | Role.ADMIN:
            member = users.get(login.name)
            member = member if member and member.admin == (login.role is Role.ADMIN) else None
        case Role.SHADOW:
            member = users.get(login.account)
        case Role.MASTER:
            member = users.get(login.account) if login.host else workers.get(login.name)
        case Role.STARTD if is_local_machine(login.name):
            member = users.get(login.name.partition("+")[0])
        case Role.STARTD:
            member = workers.get(login.name)
        case _:
            member = None
    return member.digests if member else []
