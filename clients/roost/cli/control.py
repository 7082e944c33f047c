"""roost hold, release, suspend, continue, vacate, rm, prio and edit"""

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable

from roost.classad import Attribute, ParseError, parse
from roost.cli.connection import with_pool
from roost.cli.options import add_selection, chosen, parser_for
from roost.cli.output import print_json, tell
from roost.client.pool import AsyncPool
from roost.formats.units import counted
from roost.wire.errors import RefusedError
from roost.wire.queue import Controlled

Act = Callable[[AsyncPool, list[str] | None, str | None], Awaitable[Controlled]]


def hold_command(arguments: list[str]) -> int:
    about = (
        "Hold jobs until they are released. A running job is vacated, and later starts from the beginning."
    )
    parser = _parser("hold", about, "12", "12.3 --reason 'bad input'", "--all")
    parser.add_argument("--reason", default="", help="shown by `roost q` and `roost why`")
    options = parser.parse_intermixed_args(arguments)
    return _run(parser, options, "Held", lambda p, ids, c: p.hold(ids, constraint=c, reason=options.reason))


def release_command(arguments: list[str]) -> int:
    parser = _parser("release", "Let held jobs run.", "12", "--constraint 'HoldReasonCode == 13'")
    options = parser.parse_intermixed_args(arguments)
    return _run(parser, options, "Released", lambda p, ids, c: p.release(ids, constraint=c))


def suspend_command(arguments: list[str]) -> int:
    about = "Freeze running jobs, with all their processes. They keep their memory and lose no work."
    parser = _parser("suspend", about, "12.3", "12 --lend")
    parser.add_argument("--lend", action="store_true", help="let other jobs use the cores meanwhile")
    options = parser.parse_intermixed_args(arguments)
    return _run(
        parser, options, "Suspended", lambda p, ids, c: p.suspend(ids, constraint=c, lend=options.lend)
    )


def continue_command(arguments: list[str]) -> int:
    parser = _parser(
        "continue", "Let suspended jobs go on. Jobs that borrowed their cores are paused.", "12.3"
    )
    options = parser.parse_intermixed_args(arguments)
    return _run(parser, options, "Continued", lambda p, ids, c: p.resume(ids, constraint=c))


def vacate_command(arguments: list[str]) -> int:
    about = "Send running jobs back to the queue: by their soft signal, and by SIGKILL if they linger."
    parser = _parser("vacate", about, "12.3", "--all --fast")
    parser.add_argument("--fast", action="store_true", help="kill them at once")
    options = parser.parse_intermixed_args(arguments)
    return _run(parser, options, "Vacated", lambda p, ids, c: p.vacate(ids, constraint=c, fast=options.fast))


def rm_command(arguments: list[str]) -> int:
    parser = _parser(
        "rm", "Remove jobs, stopping those that run. They stay in history.", "12", "12.3 12.4", "--all"
    )
    parser.add_argument("--reason", default="", help="kept in history")
    options = parser.parse_intermixed_args(arguments)
    return _run(
        parser, options, "Removed", lambda p, ids, c: p.remove(ids, constraint=c, reason=options.reason)
    )


def prio_command(arguments: list[str]) -> int:
    parser = _parser(
        "prio", "Set JobPrio. Among your own jobs, higher numbers start first.", "12 10", "12.3 -5"
    )
    parser.add_argument("priority", type=int, metavar="N")
    options = parser.parse_intermixed_args(arguments)
    if abs(options.priority) >= 2**31:
        parser.error("the priority must fit in 32 bits")
    return _run(
        parser, options, "Changed", lambda p, ids, c: p.edit(ids, "JobPrio", options.priority, constraint=c)
    )


def edit_command(arguments: list[str]) -> int:
    about = "Set an attribute of jobs. A running job's requests and command change from its next start."
    parser = _parser("edit", about, "12 RequestMemory 4096", "12.3 Arguments '\"--fast\"'")
    parser.add_argument("name", metavar="ATTR")
    parser.add_argument(
        "value", metavar="VALUE", help="a ClassAd expression, so a string needs double quotes"
    )
    options = parser.parse_intermixed_args(arguments)
    value = _value(options.name, options.value)
    return _run(parser, options, "Changed", lambda p, ids, c: p.edit(ids, options.name, value, constraint=c))


def report_silence(machines: list[str]) -> None:
    if machines:
        named = ", ".join(machines[:20]) + (f" and {len(machines) - 20:,} more" if machines[20:] else "")
        tell(f"roost: no answer from {named}. The order is stored, and applies when they return.")


def _value(name: str, text: str) -> Attribute:
    try:
        return parse(text, old_escapes=True)
    except ParseError as error:
        advice = "Amounts take no unit, and a string needs double quotes."
        raise RefusedError(f"the value for {name} is not a ClassAd expression: {error}. {advice}") from None


def _parser(verb: str, description: str, *examples: str) -> ArgumentParser:
    parser = parser_for(verb, description, *examples)
    add_selection(parser)
    return parser


def _run(parser: ArgumentParser, options: Namespace, done: str, act: Act) -> int:
    ids, constraint = chosen(parser, options)
    result = with_pool(lambda pool: act(pool, ids, constraint))
    missing = list(map(str, result.missing))
    if options.json:
        silent = result.silent_machines
        print_json(
            {"changed": result.changed, "skipped": result.skipped, "missing": missing, "silent": silent}
        )
    elif result.changed or not ids:
        print(f"{done} {counted(result.changed, 'job')}.", flush=True)
    for cause, count in result.skipped.items() if ids else ():
        tell(f"roost: left {counted(count, 'job')} alone: {cause}")
    if missing:
        tell(f"roost: not in the queue: {' '.join(missing)}")
    report_silence(result.silent_machines)
    # Asking for what already holds is no failure.
    unmet = ids and not result.changed and not all(cause.startswith("already") for cause in result.skipped)
    return 1 if missing or result.silent_machines or unmet else 0
