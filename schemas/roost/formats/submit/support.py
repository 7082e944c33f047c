"""The commands that Roost does not act on. Every command that is not listed here takes effect.

One is warned about if the job does the same work without it, and refused if ignoring it would change
the result. To support a command, delete its row, and its mention in docs/submit-files.md.
"""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

from roost.formats.errors import FormatError
from roost.formats.submit.columns import distinct
from roost.formats.submit.commands import COMMANDS, UNIVERSES
from roost.formats.submit.draft import Draft


class Verdict(enum.Enum):
    WARNED = enum.auto()
    REFUSED = enum.auto()  # a dry run warns, and shows the job
    ALWAYS_REFUSED = enum.auto()


class Gap(NamedTuple):
    verdict: Verdict
    reason: str
    applies: Callable[[Any], bool]  # to this value of the command, or of its attribute


def _warned(reason: str, *commands: str, when: Callable[[Any], bool] = bool) -> dict[str, Gap]:
    return dict.fromkeys(commands, Gap(Verdict.WARNED, reason, when))


def _refused(reason: str, *commands: str, when: Callable[[Any], bool] = bool) -> dict[str, Gap]:
    return dict.fromkeys(commands, Gap(Verdict.REFUSED, reason, when))


def _given(value: object) -> bool:
    return value is not None


def _off(value: object) -> bool:
    return value is False


UNSUPPORTED: dict[str, Gap] = {
    "universe": Gap(
        Verdict.ALWAYS_REFUSED,
        "Roost has no vm, grid or standard universe; use vanilla, container, docker, java, parallel, local "
        "or scheduler",
        lambda universe: universe in (UNIVERSES["vm"], UNIVERSES["grid"], UNIVERSES["standard"]),
    ),
    **_refused("use initialdir, transfer_output_remaps or output_destination", "output_directory"),
    **_refused("the job would really run; leave it out, or mark its DAG node NOOP", "noop_job"),
    **_refused("use `universe = parallel`", "want_parallel_scheduling"),
    **_refused("a job cannot be cut off from the network", "want_job_networking", when=_off),
    **_refused("a job runs with its owner's own groups", "primary_unix_group"),
    **_warned("checkpoints are kept on the submit host", "checkpoint_destination"),
    **_warned("no port is published; use docker_network_type = host", "container_service_names"),
    **_warned("images are pulled with the worker's own registry logins", "docker_send_credentials"),
    **_warned(
        "Roost hands no credentials to jobs; list the file in transfer_input_files",
        "x509userproxy",
        "use_x509userproxy",
        "delegate_job_gsi_credentials_lifetime",
        "use_scitokens",
        "scitokens_file",
        "use_oauth_services",
        "aws_access_key_id_file",
        "aws_secret_access_key_file",
        "aws_region",
    ),
    **_warned("the job runs even if its outputs are up to date", "skip_if_dataflow"),
    **_warned("each attempt starts them afresh", "erase_output_and_error_on_restart", when=_off),
    **_warned(
        "the job has the machine's limits; call ulimit in a script", "stack_size", "core_size", when=_given
    ),
    **_warned("a job always runs as its owner", "run_as_owner", when=_off),
    **_warned("jobs start as soon as they can", "next_job_start_delay"),
    **_warned("it goes with noop_job", "noop_job_exit_code", "noop_job_exit_signal", when=_given),
    **_warned("there is no condor_chirp", "want_io_proxy"),
    **_warned("the job sees the machine's own folders", "mount_under_scratch"),
    **_warned("it has no meaning on Roost's workers", "load_profile", "rendezvousdir"),
    **_warned(
        "Roost keeps no such record",
        "job_ad_information_attrs",
        "ulog_execute_attrs",
        "submit_event_notes_attrs",
        "job_machine_attrs",
        "job_machine_attrs_history_length",
        "match_list_length",
        "manifest",
        "manifest_dir",
        "starter_debug",
        "starter_log",
        "jobset",
    ),
}

_ATTRIBUTES = {name: COMMANDS[name].attribute for name in UNSUPPORTED} | {"universe": "JobUniverse"}
_BY_ATTRIBUTE = {attribute.lower(): name for name, attribute in _ATTRIBUTES.items() if attribute}


def check_support(draft: Draft) -> None:
    """Attributes count as well as commands, so `+Attribute` is no way around the table."""
    for command in dict.fromkeys([*draft.settings, *map(_BY_ATTRIBUTE.get, draft.names)]):
        if command in UNSUPPORTED:
            check_command(draft, command)


def check_command(draft: Draft, command: str) -> None:
    verdict, reason, applies = UNSUPPORTED[command]
    attribute = _ATTRIBUTES[command]
    if not any(map(applies, distinct(draft[attribute] if attribute else draft.setting(command)))):
        return
    if attribute and draft.setting(f"+{attribute.lower()}") is not None:
        command = next(name for name in draft.locations if name.lower() == f"+{attribute.lower()}")
    if verdict is Verdict.WARNED:
        draft.warn(command, f"not acted on: {reason}")
    elif verdict is Verdict.REFUSED and draft.context.dry_run:
        draft.warn(command, f"a real submit refuses this: {reason}")
    else:
        with draft.about(command):
            raise FormatError(f"not supported: {reason}")
