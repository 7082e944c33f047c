"""Turns a token into a lasting login in this home."""

import asyncio
import os
import secrets
import tempfile
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from roost.client.master import Master
from roost.client.session import PATIENCE_SECONDS
from roost.formats.home import Home
from roost.formats.memberships import FORMAT, Membership, memberships
from roost.formats.mounts import network_file_system
from roost.formats.poolconfig import copy_of
from roost.wire.addresses import REGISTRAR
from roost.wire.bus import Bus
from roost.wire.errors import RefusedError, UnreachableError
from roost.wire.membership import Enrol, Enrolled, Token, digest_of

_ROOTS_SANDBOXES = Path("/var/lib/roost/execute")


async def join(home: Home, token: Token, name: str | None = None, execute: Path | None = None) -> Membership:
    """`name` is for a worker with a reusable token. Nothing is written unless the pool agrees."""
    _check_room(home, token)
    Master(home).make_home()
    defaults = {}
    if token.kind == "worker" and (sandboxes := _sandboxes(home, execute)):
        defaults["EXECUTE"] = str(sandboxes).replace("$", "$(DOLLAR)")
    password = secrets.token_urlsafe(32)
    enrolled = await _enrol(token, Enrol(name or home.host.partition(".")[0], digest_of(password)))
    credentials = replace(token.credentials(), address=enrolled.address, password=password)
    membership = Membership(FORMAT, credentials, {"UID_DOMAIN": enrolled.uid_domain, **defaults})
    (home.hosts / home.host).mkdir(parents=True, exist_ok=True)
    home.pool_config_file.write_bytes(copy_of(enrolled.config))
    path = home.worker_file if token.kind == "worker" else home.user_file
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(msgspec.json.encode(membership))
        file.flush()
        os.fsync(file.fileno())
    return membership


def _check_room(home: Home, token: Token) -> None:
    if not home.joined and (home.launch_file.exists() or Master(home).is_running()):
        raise RefusedError(
            f"{home.root} holds a pool of its own; set ROOST_HOME to another folder, and join there"
        )
    if home.joined and (path := home.worker_file if token.kind == "worker" else home.user_file).exists():
        raise RefusedError(f"this home has a {token.kind}'s login already; to replace it, delete {path}")
    if any(joined.credentials.trust != token.trust for joined in memberships(home)):
        raise RefusedError(f"{home.root} belongs to another pool; set ROOST_HOME to another folder")


def _sandboxes(home: Home, chosen: Path | None) -> Path | None:
    """A local folder that jobs can reach. None if the home will do."""
    if chosen is None and os.geteuid() != 0:
        remote = network_file_system(home.root)
        return Path(tempfile.mkdtemp(prefix="roost-execute-", dir="/var/tmp")) if remote else None
    folder = (chosen or _ROOTS_SANDBOXES).absolute()
    for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
        missing.mkdir()
        missing.chmod(0o755)
    return folder


async def _enrol(token: Token, request: Enrol) -> Enrolled:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            bus = await Bus.connect(token.credentials())
        except RefusedError as error:
            withdrawn = "refused the login" in str(error)
            raise (
                RefusedError("the pool does not know this token; it may have been withdrawn")
                if withdrawn
                else error
            ) from None
        try:
            return await bus.request(REGISTRAR, request, Enrolled, PATIENCE_SECONDS)
        except UnreachableError:
            if time.monotonic() > deadline:
                raise
        finally:
            await bus.close()
        await asyncio.sleep(0.2)
