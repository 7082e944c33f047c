"""What `roost join` leaves in a home."""

from pathlib import Path

import msgspec

from roost.formats.errors import FormatError, Location
from roost.formats.home import Home
from roost.wire.logins import Credentials

FORMAT = 1


class Membership(msgspec.Struct, frozen=True):
    format: int
    credentials: Credentials
    # Settings beneath the pool's and the host's own.
    defaults: dict[str, str]


def read_membership(path: Path) -> Membership | None:
    try:
        membership = msgspec.json.decode(path.read_bytes(), type=Membership)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise FormatError(f"{error}; delete the file and join again", Location(str(path))) from None
    if membership.format > FORMAT:
        raise FormatError("this is from a later release of Roost", Location(str(path)))
    return membership


def memberships(home: Home) -> list[Membership]:
    """As a user, then as a worker."""
    return [found for path in (home.user_file, home.worker_file) if (found := read_membership(path))]
