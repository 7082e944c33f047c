"""The options of `roost up` that open a pool to other hosts."""

import os
import socket
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path

from roost.client.master import Master
from roost.formats.endpoints import DEFAULT_PORT, Endpoint
from roost.formats.home import Home
from roost.wire.errors import RefusedError
from roost.wire.host import Network
from roost.wire.keys import KEY_BYTES, PoolKey

_MAX_KEY_BYTES = 4096
_OPTIONS = ("listen", "advertise", "peers", "bus", "cert", "cert_key", "ca", "key")


def add_network(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("sharing the pool; these are remembered as a set")
    add_address = partial(group.add_argument, type=_endpoint, metavar="HOST[:PORT]")
    add_address("--listen", help=f"take members here, under TLS; the port is {DEFAULT_PORT}")
    add_address("--advertise", type=str, help="the address that members dial")
    add_address("--peers", nargs="+", help="all three or five control hosts")
    add_address("--bus", nargs="+", help="use a site's own NATS servers; see `roost bus`")
    group.add_argument(
        "--key", type=Path, metavar="FILE", help="32 or more random bytes that control hosts share"
    )
    group.add_argument("--cert", type=_file, metavar="FILE", help="the site's certificate for this host")
    group.add_argument("--cert-key", type=_file, metavar="FILE", help="that certificate's private key")
    group.add_argument(
        "--ca", type=_file, metavar="FILE", help="the site's authority, if the system lacks it"
    )
    group.add_argument("--personal", action="store_true", help="stop sharing")


def chosen_network(
    parser: ArgumentParser, options: Namespace, home: Home, last: Network | None
) -> Network | None:
    given = [name for name in _OPTIONS if getattr(options, name)]
    if not given:
        return None if options.personal else last
    if home.joined:
        parser.error(f"{home.root} has joined a pool that is run elsewhere")
    if options.personal or bool(options.listen) == bool(options.bus):
        parser.error("give one of --listen, --bus and --personal")
    if options.bus and (stray := set(given) - {"bus", "ca", "key"}):
        parser.error(
            f"--{stray.pop().replace('_', '-')} is about Roost's own server, and does not go with --bus"
        )
    if bool(options.cert) != bool(options.cert_key) or (options.ca and not (options.cert or options.bus)):
        parser.error("--cert and --cert-key go together, and --ca with them or with --bus")
    if options.bus:
        network = Network(bus=list(map(str, options.bus)), authority=options.ca or "")
    else:
        ours = _advertised(parser, options)
        peers = sorted(set(map(str, options.peers or [])))
        if peers and (len(peers) not in (3, 5) or ours not in peers):
            parser.error(f"--peers names three or five control hosts, and this one, {ours}, among them")
        if peers and not (options.key or home.key_file.exists()):
            parser.error("give each control host the same --key; `head -c 32 /dev/urandom > FILE` makes one")
        files = options.cert or "", options.cert_key or "", options.ca or ""
        network = Network(str(options.listen), ours, peers, [], *files)
    Master(home).make_home()
    pool_key(home, options.key)
    return network


def pool_key(home: Home, file: Path | None) -> PoolKey:
    """The home's key. The first call makes it, or copies it from `file`."""
    secret = os.urandom(KEY_BYTES)
    if file:
        with file.open("rb") as given:
            secret = given.read(_MAX_KEY_BYTES + 1)
        if not KEY_BYTES <= len(secret) <= _MAX_KEY_BYTES:
            raise RefusedError(
                f"{file} will not do as a key, which has {KEY_BYTES} to {_MAX_KEY_BYTES} random bytes"
            )
    if not home.key_file.exists():
        with open(os.open(home.key_file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as kept:
            kept.write(secret)
            kept.flush()
            os.fsync(kept.fileno())
    key = PoolKey(home.key_file.read_bytes())
    if file and key.secret != secret:
        raise RefusedError(f"this home has another key; to lock every member out, delete {home.key_file}")
    return key


def _advertised(parser: ArgumentParser, options: Namespace) -> str:
    listen: Endpoint = options.listen
    default = socket.getfqdn() if listen.is_wildcard and not options.advertise else str(listen)
    try:
        return str(Endpoint.read(options.advertise or default, listen.port))
    except ValueError as error:
        parser.error(f"--advertise: {error}")


def _endpoint(text: str) -> Endpoint:
    try:
        return Endpoint.read(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _file(text: str) -> str:
    if not os.access(text, os.R_OK):
        raise ArgumentTypeError(f"cannot read {text}")
    return os.path.abspath(text)
