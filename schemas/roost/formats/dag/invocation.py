"""What starts a DAG besides `roost dag submit`: a job that runs condor_dagman, or a SUBDAG node."""

from collections.abc import Mapping, Sequence
from os.path import basename
from typing import Any, NamedTuple

from roost.formats.arguments import join_environment, split_environment
from roost.formats.dag.model import Dag
from roost.formats.dag.settings import Options
from roost.formats.dag.syntax import integer
from roost.formats.errors import FormatError, excerpt
from roost.formats.submit.quoting import (
    escape,
    inherited,
    literal_arguments,
    literal_environment,
    read_environment,
)

_ALWAYS_INHERITED = (
    "CONDOR_CONFIG _CONDOR_* ROOST_HOME PATH PYTHONPATH PERL* PEGASUS_* TZ HOME USER LANG LC_ALL "
    "BEARER_TOKEN BEARER_TOKEN_FILE XDG_RUNTIME_DIR"
)
# Options are matched in lower case, without - and _.
_COUNTS = {f"max{what}": f"max_{what}" for what in ("jobs", "idle", "pre", "post", "hold")} | {
    "dorescuefrom": "rescue_from"
}
_TEXTS = {
    "config": "config_file",
    "rescuefile": "rescue_file",
    "loadsave": "load_save",
    "batchname": "batch_name",
}
_SWITCHES = {
    "usedagdir": ("use_dag_dir", True),
    "force": ("force", True),
    "importenv": ("import_env", True),
    "alwaysrunpost": ("always_run_post", True),
    "dontalwaysrunpost": ("always_run_post", False),
    "suppressnotification": ("suppress_notification", True),
    "dontsuppressnotification": ("suppress_notification", False),
}
# These concern the condor_dagman process, of which there is none. Here -f is "foreground", not "force".
_IGNORED = frozenset(
    {"f", "t", "v", "verbose", "allowversionmismatch", "allowlogerror", "updatesubmit", "dorecurse"}
    | {"norecurse", "noeventchecks", "waitfordebug"}
)
_IGNORED_WITH_VALUE = frozenset(
    {"p", "l", "debug", "lockfile", "csdversion", "dagman", "notification", "outfiledir", "submitmethod"}
    | {"condorlog", "batchid"}
)
_DEFAULTS = Options()
_WITH_VALUE = {"dag", "priority", "autorescue", "includeenv", "insertenv", *_COUNTS, *_TEXTS}


class Invocation(NamedTuple):
    """The files are relative to the job's Iwd, or to the node's directory."""

    files: tuple[str, ...]
    options: Options


def dagman_invocation(executable: str, arguments: Sequence[str]) -> Invocation | None:
    """The DAG that a job would run, or None if its executable is not condor_dagman."""
    if basename(executable) != "condor_dagman":
        return None
    files = []
    values: dict[str, Any] = {"include_env": (), "insert_env": ()}
    words = iter(arguments)
    for word in words:
        option = word.lower().replace("-", "").replace("_", "") if word.startswith("-") else ""
        if option in _SWITCHES:
            values.update([_SWITCHES[option]])
        elif option in _WITH_VALUE or option in _IGNORED_WITH_VALUE:
            if not (value := next(words, "")):
                raise FormatError(f"condor_dagman's {word} needs a value")
            if option == "dag":
                files.append(value)
            else:
                _take(values, option, value, f"condor_dagman's {word}")
        elif option not in _IGNORED:
            raise FormatError(f"condor_dagman's argument {excerpt(word)} is not supported")
    if not files:
        raise FormatError("condor_dagman's arguments name no DAG; add -Dag FILE")
    return Invocation(tuple(files), Options(**values))


def _take(values: dict[str, Any], option: str, value: str, what: str) -> None:
    if option in _COUNTS:
        values[_COUNTS[option]] = integer(value, what, 0)
    elif option in _TEXTS:
        values[_TEXTS[option]] = value
    elif option == "priority":
        values["priority"] = integer(value, what)
    elif option == "autorescue":
        values["auto_rescue"] = bool(integer(value, what, 0, 1))
    elif option == "includeenv":
        values["include_env"] += tuple(value.replace(",", " ").split())
    elif option == "insertenv":
        values["insert_env"] += tuple(split_environment(read_environment(value)).items())


def dagman_arguments(invocation: Invocation) -> list[str]:
    """The arguments that `dagman_invocation` reads back as the same."""
    options = invocation.options
    words = [word for file in invocation.files for word in ("-Dag", file)]
    numbers = {**_COUNTS, "priority": "priority", "autorescue": "auto_rescue"}
    for option, field in (numbers | _TEXTS).items():
        if (value := getattr(options, field)) != getattr(_DEFAULTS, field):
            words += [f"-{option}", value if isinstance(value, str) else str(int(value))]
    for option, (field, value) in _SWITCHES.items():
        if getattr(options, field) is value:
            words.append(f"-{option}")
    if options.include_env:
        words += ["-includeenv", ",".join(options.include_env)]
    if options.insert_env:
        entries = join_environment(dict(options.insert_env)).replace('"', '""')
        words += ["-insertenv", f'"{entries}"']
    return words


def workflow_commands(invocation: Invocation, environment: Mapping[str, str]) -> dict[str, str]:
    """The submit commands of the job that stands for a DAG in the queue."""
    first, name = invocation.files[0], invocation.options.batch_name
    return {
        "universe": "scheduler",
        "executable": "condor_dagman",
        "transfer_executable": "false",
        "arguments": literal_arguments(dagman_arguments(invocation)),
        "environment": literal_environment(environment),
        "log": escape(f"{first}.dagman.log"),
        "batch_name": escape(name) if name else f"{escape(basename(first))}+$(Cluster)",
    }


def subdag_invocation(dag: Dag, node: int, retry: int = 0, afresh: bool = False) -> Invocation:
    """Throttles and the CONFIG file are not handed down, and a retry goes on from the rescue file."""
    given = dag.options
    options = Options(
        priority=dag.priority_of(node) or None,
        always_run_post=given.always_run_post,
        auto_rescue=given.auto_rescue,
        suppress_notification=given.suppress_notification,
        use_dag_dir=given.use_dag_dir,
        force=(given.force or afresh) and not retry,
        batch_name=given.batch_name,
        import_env=given.import_env,
        include_env=given.include_env,
        insert_env=given.insert_env,
    )
    return Invocation((dag.nodes[node].file,), options)


def dag_environment(dag: Dag, environ: Mapping[str, str]) -> dict[str, str]:
    """What scripts get, and what `getenv` and `$ENV()` see in nodes, given the submitter's variables."""
    patterns = " ".join([_ALWAYS_INHERITED, *dag.getenv, *dag.options.include_env])
    kept = dict(environ) if dag.options.import_env else inherited(patterns, environ)
    return kept | dict(dag.options.insert_env) | dag.environment
