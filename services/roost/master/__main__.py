"""python -m roost.master HOME LAUNCH_JSON [--detached | --log-files]

A detached master's stdin is its first client.
"""

import asyncio
import os
import socket
import sys
from pathlib import Path

import msgspec

import roost.runtime.prelude  # noqa: F401
from roost.formats.home import Home
from roost.master.service import run_master
from roost.wire.host import Launch

_, root, launch, *flags = sys.argv
client = socket.socket(fileno=os.dup(0)) if "--detached" in flags else None
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
sys.exit(
    asyncio.run(run_master(Home(Path(root)), msgspec.json.decode(launch, type=Launch), client, bool(flags)))
)
