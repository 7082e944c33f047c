"""What starts a DAG besides `roost dag submit`: a job that runs condor_dagman, or a SUBDAG node."""

from collections.abc import Mapping, Sequence
from os.path import basename
from typing import Any, NamedTuple

from roost.formats.arguments import split_environment
from roost.formats.dag.model import Dag
from roost.formats.dag.settings import Options
from roost.formats.dag.syntax import integer
from roost.formats.errors import FormatError, excerpt
from roost.formats.submit.quoting import inherited, read_environment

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


def subdag_invocation(dag: Dag, node: int, retry: int = 0) -> Invocation:
    """Throttles and the CONFIG file are not handed down, and a retry goes on from the rescue file."""
    given = dag.options
    options = Options(
        priority=dag.priority_of(node) or None,
        always_run_post=given.always_run_post,
        auto_rescue=given.auto_rescue,
        suppress_notification=given.suppress_notification,
        use_dag_dir=given.use_dag_dir,
        force=given.force and not retry,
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
