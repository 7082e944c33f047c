"""roost lease"""

import re
from argparse import ArgumentTypeError

from roost.cli.connection import with_pool
from roost.cli.options import parser_for
from roost.cli.output import print_json, tell
from roost.client.upkeep import extend_leases
from roost.formats.units import counted, duration
from roost.wire.leases import MAX_EXTENSION_SECONDS

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def lease_command(arguments: list[str]) -> int:
    about = (
        "Before maintenance on the network or the schedd's host: let workers that are cut off keep their\n"
        "jobs running for so much longer. It cannot be shortened. With no time, show what is left."
    )
    parser = parser_for("lease", about, "8h", "")
    parser.add_argument("time", nargs="?", type=_period, default=0.0, help="seconds, or with m, h or d")
    options = parser.parse_args(arguments)
    reply = with_pool(lambda pool: extend_leases(pool, options.time))
    if options.json:
        print_json({"seconds": reply.seconds_left, "silent": reply.silent_machines})
    elif reply.seconds_left:
        print(f"Leases are extended for another {duration(reply.seconds_left)}.")
    else:
        print("Leases are not extended.")
    if silent := reply.silent_machines:
        tell(f"roost: no answer from {counted(len(silent), 'worker')}: {', '.join(silent[:20])}.")
        tell("Their jobs stop when their old leases end, and continue if they return in time.")
    return 1 if silent else 0


def _period(text: str) -> float:
    parts = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd]?)", text.lower(), re.ASCII)
    if parts is None or (seconds := float(parts[1]) * _UNITS[parts[2]]) > MAX_EXTENSION_SECONDS:
        raise ArgumentTypeError(f"{text!r} is not a time of at most 30 days, such as 90m or 8h")
    return seconds
