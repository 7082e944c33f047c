"""A home's configuration: the pool's, under its roost.conf, under what `roost up` was told."""

import os
import pwd
from pathlib import Path

import msgspec

from roost.formats.config import Config, load_config
from roost.formats.errors import FormatError, Location
from roost.formats.home import Home
from roost.formats.memberships import memberships
from roost.wire.host import Launch


def account_name() -> str:
    """By user id, since USER and LOGNAME can say anything."""
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return f"uid{os.geteuid()}"


def last_launch(home: Home) -> Launch:
    try:
        return msgspec.json.decode(home.launch_file.read_bytes(), type=Launch)
    except FileNotFoundError:
        return Launch()
    except msgspec.DecodeError as error:
        raise FormatError(f"{error}; delete the file", Location(str(home.launch_file))) from None


def home_config(
    home: Home,
    launch: Launch,
    subsystem: str | None = None,
    local_name: str | None = None,
    pool_file: Path | None = None,
) -> Config:
    """`pool_file` stands in for the pool's configuration, to try a new one."""
    pool_file = pool_file or home.pool_config_file
    sizes = {"NUM_CPUS": launch.cpus, "MEMORY": launch.memory_mb}
    return load_config(
        home.config_file if home.config_file.exists() else None,
        defaults={name: value for joined in memberships(home) for name, value in joined.defaults.items()},
        beneath=pool_file if pool_file.exists() else None,
        overrides=launch.overrides | {name: str(size) for name, size in sizes.items() if size},
        environ=os.environ,
        subsystem=subsystem,
        local_name=local_name,
    )
