"""The settings of every daemon on a host, read together so that all are good or none is used."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from roost.formats.config import Config
from roost.formats.errors import FormatError, excerpt
from roost.formats.settings.advice import Advice, review
from roost.formats.settings.machine import MachineSettings, read_machine_settings
from roost.formats.settings.matching import MatchSettings, read_match_settings
from roost.formats.settings.queue import QueueSettings, read_queue_settings
from roost.formats.settings.shadow import ShadowSettings, read_shadow_settings
from roost.formats.settings.workflows import WorkflowSettings, read_workflow_settings
from roost.formats.submit import SubmitContext, from_commands

_MACHINE_NAME = re.compile(r"\w[\w.-]{0,199}", re.ASCII)

# Loads the configuration as one subsystem, and one named daemon of it, sees it.
Loader = Callable[[str, str | None], Config]


class HostSettings(NamedTuple):
    queue: QueueSettings
    matching: MatchSettings
    workflows: WorkflowSettings
    shadow: ShadowSettings
    machines: dict[str, MachineSettings]
    # For the startd that runs a user's local jobs in a shared pool.
    local_machine: MachineSettings
    # Workers that get a login, and that something other than the master starts.
    extra_workers: list[str]
    advice: list[Advice]


def read_host_settings(
    load: Loader, workers: int | list[str], leftovers: tuple[str, ...] = ()
) -> HostSettings:
    """`workers` is how many, or their names. `leftovers` are earlier ones that still have jobs."""
    others = [load(name, None) for name in ("MASTER", "SCHEDD", "NEGOTIATOR", "DAGMAN", "SHADOW", "SUBMIT")]
    master, schedd, negotiator, dagman, shadow, submit = others
    own = workers if isinstance(workers, list) else [f"node{n + 1}" for n in range(workers)]
    if workers == 1:
        own = [master.get("HOSTNAME") or "localhost"]
    extra = master.words("EXTRA_WORKERS")
    for name in (*own, *extra):
        if not _MACHINE_NAME.fullmatch(name):
            raise FormatError(f"{excerpt(name)} cannot be a machine's name", master.location("EXTRA_WORKERS"))
    startds = {name: load("STARTD", name) for name in (*own, *leftovers)}
    machines = {name: read_machine_settings(config) for name, config in startds.items()}
    # A host without workers still checks the settings that the pool's workers will get.
    startds = startds or {"": load("STARTD", None)}
    any_machine = next(iter(machines.values()), None) or read_machine_settings(startds[""])
    # Settings for submit files are checked, and counted as read, by using them.
    trial = {"executable": "/bin/sh", "getenv": "true", "max_retries": "1", "transfer_executable": "false"}
    if submit.boolean("SUBMIT_ALLOW_GETENV") is False:
        del trial["getenv"]
    from_commands(trial, SubmitContext(Path("/"), {}, "nobody", 0, submit, dry_run=True)).jobs(1)
    settings = HostSettings(
        read_queue_settings(schedd),
        read_match_settings(negotiator),
        read_workflow_settings(dagman),
        read_shadow_settings(shadow),
        machines,
        replace(any_machine, slots=[], cron=[], execute=None, shared_pool=True),
        extra,
        [],
    )
    return settings._replace(advice=review(others, list(startds.values()), settings.matching))
