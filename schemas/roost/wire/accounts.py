"""What a nats-server must be told to carry a pool: its accounts, and the logins that it checks itself.

Every other login is referred to the registrar, through NATS's auth callout.
"""

from collections.abc import Iterable

from roost.wire.addresses import COLLECTOR, DAGMAN, NEGOTIATOR, REGISTRAR, SCHEDD, Address
from roost.wire.keys import PoolKey
from roost.wire.logins import GATE, WARDEN, rights_of, user_name

ACCOUNT = "ROOST"
CONTROL_DAEMONS = (SCHEDD, NEGOTIATOR, COLLECTOR, DAGMAN, REGISTRAR)
_GATE_ACCOUNT = "ROOST_GATE"
_SYSTEM_ACCOUNT = "SYS"
# Longer than any client waits, so that an absent registrar is not taken for a refusal.
_LOGIN_SECONDS = 10
# Enough for the largest message to wait for a busy reader.
_MAX_PENDING_BYTES = 256 << 20


def server_logins(key: PoolKey, logins: Iterable[Address], shared: bool) -> dict[str, object]:
    groups = {ACCOUNT: list(logins)} | ({_GATE_ACCOUNT: [GATE], _SYSTEM_ACCOUNT: [WARDEN]} if shared else {})
    accounts: dict[str, dict[str, object]] = {
        name: {"users": [_entry(key, login) for login in group]} for name, group in groups.items()
    }
    accounts[ACCOUNT]["jetstream"] = "enabled"
    authorization: dict[str, object] = {"timeout": _LOGIN_SECONDS}
    config = {"max_pending": _MAX_PENDING_BYTES, "accounts": accounts, "authorization": authorization}
    if shared:
        config["system_account"] = _SYSTEM_ACCOUNT
        authorization["auth_callout"] = {
            "issuer": key.issuer(),
            "account": _GATE_ACCOUNT,
            "auth_users": [user_name(login, hosted=True) for group in groups.values() for login in group],
        }
    return config


def _entry(key: PoolKey, login: Address) -> dict[str, object]:
    rights = rights_of(login)
    return {"user": user_name(login, hosted=True), "password": key.password(login), "permissions": rights}
