"""roost bus"""

from pathlib import Path

import msgspec

from roost.cli.network import pool_key
from roost.cli.options import parser_for
from roost.cli.output import tell
from roost.client.master import Master
from roost.formats.home import Home
from roost.wire.accounts import CONTROL_DAEMONS, server_logins

_NOTE = """Put this in each server's configuration, beside its `tls` and `cluster`, and add
`sync_interval: always` to its `jetstream`. It holds passwords. Then: roost up --bus HOST:PORT..."""


def bus_command(arguments: list[str]) -> int:
    about = "Print the logins that a site's own NATS cluster needs for this home's pool."
    parser = parser_for("bus", about, "> roost-accounts.conf")
    parser.add_argument("--key", type=Path, metavar="FILE", help="the key that several control hosts share")
    options = parser.parse_args(arguments)
    Master(home := Home.locate()).make_home()
    config = server_logins(pool_key(home, options.key), CONTROL_DAEMONS, shared=True)
    if options.json:
        print(msgspec.json.format(msgspec.json.encode(config)).decode())
        return 0
    tell(_NOTE)
    for name, value in config.items():
        print(f"{name}: {msgspec.json.format(msgspec.json.encode(value)).decode()}")
    return 0
