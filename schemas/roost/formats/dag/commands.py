"""The arguments of the commands that need no knowledge of the rest of the DAG."""

import re
from collections.abc import Callable

from roost import classad
from roost.formats.arguments import split_environment
from roost.formats.dag.model import Abort, DotFile, Script, StatusFile, Tolerance
from roost.formats.dag.syntax import integer, keyword, split, unquoted, usage
from roost.formats.errors import FormatError, excerpt
from roost.formats.submit.quoting import read_environment

Changes = dict[str, object]  # to fields of `Rules`

_SCRIPT = re.compile(
    r"(?:DEFER\s+(\S+)\s+(\S+)\s+|DEBUG\s+(\"[^\"]*\"|\S+)\s+(STDOUT|STDERR|ALL)\s+){0,2}"
    r"(PRE|POST|HOLD)\s+(\S+)\s+(.+)",
    re.IGNORECASE,
)
_TOLERANCE = re.compile(r"(\S+?)\s*(%?)(?:\s+(FAIL[-_]FAST|WAIT))?", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"(?:\+|my\.)?([a-z_]\w*)\s*=\s*(.+)", re.IGNORECASE | re.ASCII)


def _retry(text: str) -> Changes:
    count, status = _with_option(text, "UNLESS_EXIT", "RETRY NODE COUNT [UNLESS-EXIT STATUS]")
    unless = None if status is None else integer(status, "UNLESS-EXIT")
    return {"retries": integer(count, "the number of retries", 0), "unless_exit": unless}


def _abort(text: str) -> Changes:
    status, code = _with_option(text, "RETURN", "ABORT-DAG-ON NODE STATUS [RETURN CODE]")
    dag_exit = None if code is None else integer(code, "RETURN", 0, 255)
    return {"abort": Abort(integer(status, "the status"), dag_exit)}


def _tolerance(text: str) -> Changes:
    if not (found := _TOLERANCE.fullmatch(text)):
        raise usage("TOLERANCE NODE COUNT[%] [FAIL-FAST | WAIT]", text)
    fail_fast = found[3].upper() != "WAIT" if found[3] else None
    return {"tolerance": Tolerance(integer(found[1], "the tolerance", 0), bool(found[2]), fail_fast)}


def _priority(text: str) -> Changes:
    return {"priority": integer(only_word(text, "PRIORITY NODE NUMBER"), "the priority")}


def _pre_skip(text: str) -> Changes:
    return {"pre_skip": integer(only_word(text, "PRE_SKIP NODE STATUS"), "the status", 0, 255)}


def _done(text: str) -> Changes:
    if text:
        raise usage("DONE NODE", text)
    return {"done": True}


# Each takes what follows the node's name.
RULE_COMMANDS: dict[str, Callable[[str], Changes]] = {
    "RETRY": _retry,
    "ABORT_DAG_ON": _abort,
    "TOLERANCE": _tolerance,
    "PRIORITY": _priority,
    "PRE_SKIP": _pre_skip,
    "DONE": _done,
}


def only_word(text: str, form: str) -> str:
    words = split(text)
    if len(words) != 1 or not unquoted(words[0]):
        raise usage(form, text)
    return unquoted(words[0])


def _with_option(text: str, option: str, form: str) -> tuple[str, str | None]:
    match text.split():
        case [value]:
            return value, None
        case [value, word, optional] if keyword(word) == option:
            return value, optional
    raise usage(form, text)


def node_options(words: list[str]) -> tuple[str, bool, bool]:
    """The directory, and whether NOOP and DONE are given."""
    directory, flags = "", set()
    remaining = iter(words)
    for word in remaining:
        if word.upper() == "DIR":
            if not (directory := unquoted(next(remaining, ""))):
                raise FormatError("DIR names no directory")
        elif word.upper() in ("NOOP", "DONE"):
            flags.add(word.upper())
        else:
            hint = "a comment needs a line of its own" if word[0] == "#" else "quote a path that has spaces"
            raise FormatError(f"expected DIR, NOOP or DONE, not {excerpt(word)}; {hint}")
    return directory, "NOOP" in flags, "DONE" in flags


def script(text: str) -> tuple[str, str, Script]:
    """The node, which of its scripts this is (pre, post or hold), and the script."""
    if not (found := _SCRIPT.fullmatch(text)):
        raise usage(
            "SCRIPT [DEFER STATUS SECONDS] [DEBUG FILE STDOUT|STDERR|ALL] PRE|POST|HOLD NODE COMMAND", ""
        )
    status, seconds, file, streams, moment, node, command = found.groups("")
    return (
        node,
        moment.lower(),
        Script(
            command,
            integer(status, "DEFER's status") if status else None,
            integer(seconds, "DEFER's time", 0) if seconds else 0,
            unquoted(file),
            streams.upper() in ("STDOUT", "ALL"),
            streams.upper() in ("STDERR", "ALL"),
        ),
    )


def dot_file(text: str) -> DotFile:
    words = map(unquoted, split(text))
    path, update, overwrite, header = next(words, ""), False, True, ""
    for word in map(keyword, words):
        if word in ("UPDATE", "DONT_UPDATE"):
            update = word == "UPDATE"
        elif word in ("OVERWRITE", "DONT_OVERWRITE"):
            overwrite = word == "OVERWRITE"
        elif word != "INCLUDE" or not (header := next(words, "")):
            break
    else:
        if path:
            return DotFile(path, update, overwrite, header)
    raise usage("DOT FILE [UPDATE | DONT-UPDATE] [OVERWRITE | DONT-OVERWRITE] [INCLUDE FILE]", text)


def status_file(text: str) -> StatusFile:
    words = split(text)
    times = [word for word in words[1:] if keyword(word) != "ALWAYS_UPDATE"]
    if not words or len(times) > 1:
        raise usage("NODE_STATUS_FILE FILE [SECONDS] [ALWAYS-UPDATE]", text)
    seconds = integer(times[0], "the time between updates", 0) if times else 60
    return StatusFile(unquoted(words[0]), seconds, len(times) < len(words) - 1)


def attribute(text: str) -> tuple[str, str]:
    if not (found := _ATTRIBUTE.fullmatch(text)):
        raise usage("SET_JOB_ATTR NAME = VALUE", text)
    try:
        if "$" not in found[2]:  # macros are expanded when the DAG is submitted
            classad.parse(found[2], old_escapes=True)
    except classad.ParseError as error:
        raise FormatError(f"the value of {found[1]} is not a ClassAd expression: {error}") from None
    return found[1], found[2]


def environment(text: str) -> tuple[list[str], dict[str, str]]:
    """The patterns of variables to get, and the variables to set."""
    match text.split(None, 1):
        case [action, names] if action.upper() == "GET":
            return names.replace(",", " ").split(), {}
        case [action, entries] if action.upper() == "SET":
            return [], split_environment(read_environment(entries))
    raise usage("ENV GET NAME...` or `ENV SET NAME=VALUE;...", text)
