"""Many real startds in one process, each with its own login, over stand-in starters."""

import asyncio

import msgspec
import uvloop

from roost.formats.config import load_config
from roost.formats.settings.machine import read_machine_settings
from roost.runtime.daemon import Daemon
from roost.startd.service import ACCEPTS, serve
from roost.wire.logins import Credentials


def run_startds(home, names, overrides, starters):
    """Until all have stopped. The pool must list `names` in EXTRA_WORKERS."""
    overrides = overrides | dict.fromkeys(("DOCKER", "PODMAN", "SINGULARITY"), "")
    config = load_config(None, overrides={name: str(value) for name, value in overrides.items()}, environ={})
    settings = read_machine_settings(config)

    async def work(name):
        login = (home.data("startd", name) / "credentials.json").read_bytes()
        credentials = msgspec.json.decode(login, type=Credentials)
        daemon = Daemon(credentials, home, settings, ACCEPTS, lambda message: None)
        await daemon.run(lambda daemon: serve(daemon, starters))

    async def main():
        await asyncio.gather(*map(work, names))

    uvloop.run(main())
