"""roost user and roost worker"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from roost.cli.connection import with_pool
from roost.cli.options import parser_for, seconds
from roost.cli.output import print_json, print_table, tell
from roost.client import membership
from roost.formats.units import duration
from roost.wire.membership import Kind

_ACTIONS = """add      print a token; `roost join` takes it {}
remove   end their connections and logins now, and void the tokens of that name
list     show who has joined, and the tokens that are still valid"""
_AFTER_REMOVAL = {
    "user": "Their jobs stay in the queue; `roost rm --constraint 'Owner == \"{}\"'` removes them.",
    "worker": "Jobs that were running on {} start elsewhere once their leases have run out.",
}


def user_command(arguments: list[str]) -> int:
    about = _ACTIONS.format("in one home. NAME is the Unix account that their jobs run under")
    parser = parser_for("user", about, "add alice", "add ops --admin", "remove alice", "list")
    switch = "--admin", "may control every job, the machines and the pool"
    return _run("user", _parse(parser, switch, arguments), _add_user)


def _add_user(options: Namespace) -> int:
    lifetime = options.expires or membership.TOKEN_SECONDS
    token = with_pool(
        lambda pool: membership.add_user(pool, options.name, admin=options.admin, lifetime=lifetime)
    )
    return _print_token(options, token, f"{options.name} runs `roost join` with this token. It works once")


def worker_command(arguments: list[str]) -> int:
    about = _ACTIONS.format("on the machine")
    parser = parser_for("worker", about, "add node7", "add cloud --reusable > token", "remove node7", "list")
    switch = "--reusable", "a token for a fleet: each machine joins under its own name"
    return _run("worker", _parse(parser, switch, arguments), _add_worker)


def _add_worker(options: Namespace) -> int:
    lifetime = options.expires or (None if options.reusable else membership.TOKEN_SECONDS)
    token = with_pool(
        lambda pool: membership.add_worker(pool, options.name, reusable=options.reusable, lifetime=lifetime)
    )
    if options.reusable:
        use = f"Machines join with `roost join --file FILE`, until `roost worker remove {options.name}`"
        return _print_token(options, token, use)
    return _print_token(options, token, f"Run `roost join` with this token on {options.name}. It works once")


def _parse(parser: ArgumentParser, switch: tuple[str, str], arguments: list[str]) -> Namespace:
    parser.add_argument(switch[0], action="store_true", help=switch[1])
    parser.add_argument("action", choices=("add", "remove", "list"))
    parser.add_argument("name", nargs="?", metavar="NAME")
    parser.add_argument(
        "--expires",
        type=seconds,
        metavar="S",
        help="the token's life; a week by default, for ever if reusable",
    )
    options = parser.parse_intermixed_args(arguments)
    if (options.name is None) != (options.action == "list"):
        parser.error(f"{options.action} takes {'no' if options.name else 'a'} name")
    if options.expires == 0:
        parser.error("--expires must be more than 0")
    return options


def _print_token(options: Namespace, token: str, use: str) -> int:
    if options.json:
        print_json({"token": token})
    else:
        tell(f"{use}.")
        print(token)
    return 0


def _run(kind: Kind, options: Namespace, add: Callable[[Namespace], int]) -> int:
    if options.action == "add":
        return add(options)
    if options.action == "remove":
        with_pool(lambda pool: membership.remove_member(pool, kind, options.name))
        if options.json:
            print_json({"removed": options.name})
        else:
            print(f"Removed {options.name}. {_AFTER_REMOVAL[kind].format(options.name)}")
        return 0
    found = with_pool(lambda pool: membership.members(pool, kind))
    if options.json:
        print_json(found)
    elif not found:
        print(f"No {kind} has joined or been invited.")
    else:
        rows = [
            [
                m.name,
                m.state,
                "admin" * m.admin,
                m.through,
                duration(m.expires_in_seconds) if m.expires_in_seconds else "",
            ]
            for m in found
        ]
        print_table(("NAME", "STATE", "RIGHTS", "THROUGH", "EXPIRES IN"), rows)
    return 0
