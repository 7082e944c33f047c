"""How a DAG is to be run: the submitter's options, and DAGMan's configuration."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from roost.formats.config import Config
from roost.formats.errors import FormatError, Location, excerpt
from roost.formats.macros import CONFIG, Macros, Reader, literal, read_file
from roost.wire.message import Record


class Options(Record, frozen=True):
    """What `condor_submit_dag` takes. One that is not None overrides the setting of the same name."""

    max_jobs: int | None = None
    max_idle: int | None = None
    max_pre: int | None = None
    max_post: int | None = None
    max_hold: int | None = None
    priority: int | None = None
    always_run_post: bool | None = None
    auto_rescue: bool | None = None
    suppress_notification: bool | None = None
    config_file: str = ""
    use_dag_dir: bool = False
    force: bool = False  # start afresh, whatever rescue files there are
    rescue_from: int = 0
    rescue_file: str = ""
    load_save: str = ""
    batch_name: str = ""
    import_env: bool = False
    include_env: tuple[str, ...] = ()
    insert_env: tuple[tuple[str, str], ...] = ()


class Settings(Record, frozen=True):
    """A `max_` throttle of 0 is no limit."""

    max_jobs: int = 0  # nodes with jobs in the queue
    max_idle: int = 1000  # idle jobs
    max_pre: int = 20
    max_post: int = 20
    max_hold: int = 20
    max_job_holds: int = 100  # a job held this often is removed
    submit_attempts: int = 6
    submit_delay_seconds: int = 0
    priority: int = 0
    depth_first: bool = False
    retry_node_first: bool = False
    always_run_post: bool = False  # even after a failed PRE script
    tolerated_failures: int = 0
    remove_jobs_on_failure: bool = True
    prohibit_multi_jobs: bool = False
    auto_rescue: bool = True
    max_rescue_number: int = 100  # 0: write none
    reset_retries_on_rescue: bool = True
    append_variables: bool = False
    number_node_names: bool = True
    any_node_names: bool = False
    suppress_job_logs: bool = False
    suppress_notification: bool = False
    inherit_attributes: tuple[str, ...] = ()
    inherit_prefix: str = ""
    nodes_log: str = "@(DAG_DIR)/@(DAG_FILE).nodes.log"


_NAMES = {
    "max_jobs": "DAGMAN_MAX_JOBS_SUBMITTED",
    "max_idle": "DAGMAN_MAX_JOBS_IDLE",
    "max_pre": "DAGMAN_MAX_PRE_SCRIPTS",
    "max_post": "DAGMAN_MAX_POST_SCRIPTS",
    "max_hold": "DAGMAN_MAX_HOLD_SCRIPTS",
    "max_job_holds": "DAGMAN_MAX_JOB_HOLDS",
    "submit_attempts": "DAGMAN_MAX_SUBMIT_ATTEMPTS",
    "submit_delay_seconds": "DAGMAN_SUBMIT_DELAY",
    "priority": "DAGMAN_DEFAULT_PRIORITY",
    "depth_first": "DAGMAN_SUBMIT_DEPTH_FIRST",
    "retry_node_first": "DAGMAN_RETRY_NODE_FIRST",
    "always_run_post": "DAGMAN_ALWAYS_RUN_POST",
    "tolerated_failures": "DAGMAN_NODE_JOB_FAILURE_TOLERANCE",
    "remove_jobs_on_failure": "DAGMAN_REMOVE_JOB_LIST_ON_FAILURE",
    "prohibit_multi_jobs": "DAGMAN_PROHIBIT_MULTI_JOBS",
    "auto_rescue": "DAGMAN_AUTO_RESCUE",
    "max_rescue_number": "DAGMAN_MAX_RESCUE_NUM",
    "reset_retries_on_rescue": "DAGMAN_RESET_RETRIES_UPON_RESCUE",
    "append_variables": "DAGMAN_DEFAULT_APPEND_VARS",
    "number_node_names": "DAGMAN_MUNGE_NODE_NAMES",
    "any_node_names": "DAGMAN_ALLOW_ANY_NODE_NAME_CHARACTERS",
    "suppress_job_logs": "DAGMAN_SUPPRESS_JOB_LOGS",
    "suppress_notification": "DAGMAN_SUPPRESS_NOTIFICATION",
    "inherit_attributes": "DAGMAN_INHERIT_ATTRS",
    "inherit_prefix": "DAGMAN_INHERIT_ATTRS_PREFIX",
    "nodes_log": "DAGMAN_DEFAULT_NODE_LOG",
}
_RANGES = {"priority": (-(2**31), 2**31 - 1), "submit_attempts": (1, 16), "max_rescue_number": (0, 999)}
# The value that Roost cannot honour, and what it does.
_REFUSED = {
    "DAGMAN_PUT_FAILED_JOBS_ON_HOLD": (True, "a failed node fails, and `roost dag rerun` runs it again"),
    "DAGMAN_GENERATE_SUBDAG_SUBMITS": (False, "to use your own .condor.sub file, name it in a JOB line"),
}


def read_settings(
    path: Path | None, options: Options, environ: Mapping[str, str], site: Config | None
) -> tuple[Settings, list[str]]:
    """Later sources win: the site's configuration, `_CONDOR_` variables, the DAG's own file, options."""
    config = _load(path, environ, site)
    values: dict[str, Any] = {}
    for field, name in _NAMES.items():
        value, chosen = _value(config, field, name), getattr(options, field, None)
        if chosen is not None or value is not None:
            values[field] = value if chosen is None else chosen
    for name, (refused, advice) in _REFUSED.items():
        if config.boolean(name) is refused:
            raise FormatError(f"{name} = {refused} is not supported: {advice}", config.location(name))
    ignored = [
        f"{location}: {name} has no effect in Roost"
        for name in config.unread()
        if (location := config.location(name)) and location.line
    ]
    return Settings(**values), [*config.warnings, *ignored]


def _load(path: Path | None, environ: Mapping[str, str], site: Config | None) -> Config:
    def from_site(name: str) -> str | None:
        value = site.get(name) if site else None
        return value and literal(value)

    macros = Macros(
        environ=environ, cwd=path.parent if path else Path(), fallback=from_site, prefixes=["DAGMAN"]
    )
    for variable, value in environ.items():
        if variable.upper().startswith("_CONDOR_DAGMAN_"):
            macros.define(variable[len("_CONDOR_") :], value, Location(f"environment variable {variable}"))
    reader = Reader(macros, CONFIG)
    if path:
        for statement in reader.read(read_file(path), str(path)):
            raise FormatError(f"expected NAME = value, not {excerpt(statement.text)}", statement.location)
    return Config(macros, reader.warnings)


def _value(config: Config, field: str, name: str) -> object:
    default = getattr(Settings(), field)
    if isinstance(default, bool):
        return config.boolean(name)
    if isinstance(default, str):
        return config.get(name)
    if isinstance(default, tuple):
        return tuple(config.words(name))
    number = config.integer(name)
    least, most = _RANGES.get(field, (0, 2**31 - 1))
    if number is not None and not least <= number <= most:
        raise FormatError(f"{name} must be from {least:,} to {most:,}, not {number}", config.location(name))
    return number
