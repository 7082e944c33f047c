"""A host's settings as they come from its files, and from the pool."""

from functools import partial
from pathlib import Path

import msgspec
import structlog
from msgspec.structs import replace

from roost.classad import Attribute
from roost.formats.errors import FormatError
from roost.formats.home import Home
from roost.formats.memberships import read_membership
from roost.formats.poolconfig import copy_of, revision_in
from roost.formats.settings.host import HostSettings, read_host_settings
from roost.formats.settings.sources import home_config
from roost.runtime.files import replace_durably
from roost.wire.host import Launch
from roost.wire.membership import PoolConfig
from roost.wire.release import VERSION

log = structlog.get_logger()


class SettingsSource:
    def __init__(self, home: Home, launch: Launch, machines: list[str] | None, shared: bool) -> None:
        self._home, self._launch, self._shared = home, launch, shared
        self._workers = launch.workers if machines is None else machines
        # The pool's newest configuration, if this host cannot use it, and why.
        self._rejected: tuple[PoolConfig, str] | None = None

    def read(self, leftovers: tuple[str, ...] = ()) -> HostSettings:
        """Each machine's ad says what it runs and under which configuration."""
        if self._rejected:  # an edit of this host's own file may have cured it
            self.adopt(self._rejected[0], again=True)
        settings = self._read(self._home.pool_config_file, leftovers)
        facts: dict[str, Attribute] = {"RoostVersion": VERSION}
        if self._shared:
            own = home_config(self._home, self._launch).assigned()
            pooled = str(self._home.pool_config_file)
            facts["ConfigRevision"] = revision_in(self._home.pool_config_file)
            facts["ConfigOverrides"] = ", ".join(
                sorted(n for n, at in own.items() if not at.startswith(pooled))
            )
            facts |= {"ConfigError": self._rejected[1]} if self._rejected else {}
        machines = {
            name: replace(machine, ad=machine.ad | facts) for name, machine in settings.machines.items()
        }
        return settings._replace(machines=machines)

    def adopt(self, config: PoolConfig, again: bool = False) -> bool:
        """Keeps the pool's configuration if it works here. Says whether what `read` gives has changed."""
        self._note_servers(config.servers)
        path, content = self._home.pool_config_file, copy_of(config)
        current = path.read_bytes() if path.exists() else copy_of(PoolConfig())
        if not again and content == (copy_of(self._rejected[0]) if self._rejected else current):
            return False
        replace_durably(trial := path.with_suffix(".trial"), content)
        try:
            self._read(trial, ())
            trial.replace(path)
            self._rejected = None
        except FormatError as error:
            log.error("cannot use the pool's configuration", revision=config.revision, cause=str(error))
            self._rejected = config, f"revision {config.revision}: {error}"
        return True

    def _read(self, pool_file: Path, leftovers: tuple[str, ...]) -> HostSettings:
        load = partial(home_config, self._home, self._launch, pool_file=pool_file)
        return read_host_settings(load, self._workers, leftovers)

    def _note_servers(self, servers: list[str]) -> None:
        """So that members find a pool that has gained control hosts, from their next start on."""
        for path in (self._home.user_file, self._home.worker_file):
            if (joined := read_membership(path)) and not set(servers) <= set(joined.credentials.servers):
                known = list(dict.fromkeys(servers + joined.credentials.servers))
                credentials = replace(joined.credentials, servers=known)
                replace_durably(path, msgspec.json.encode(replace(joined, credentials=credentials)))
