"""What the registrar is told by its master."""

import msgspec

from roost.wire.logins import Trust


class RegistrySettings(msgspec.Struct, frozen=True):
    key: bytes
    # As members should dial them.
    servers: list[str]
    trust: Trust
    uid_domain: str
