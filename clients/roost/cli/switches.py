"""roost queue"""

from roost.cli.connection import with_pool
from roost.cli.options import parser_for
from roost.cli.output import print_json

_ACTIONS = {
    "close": {"closed": True},
    "open": {"closed": False},
    "pause": {"paused": True},
    "resume": {"paused": False},
}


def queue_command(arguments: list[str]) -> int:
    parser = parser_for(
        "queue",
        "Two independent switches, which survive restarts. With no action, show them.\n"
        "  close, open     refuse new jobs, and run those that are queued\n"
        "  pause, resume   accept jobs, and start none",
        "close",
        "resume",
    )
    parser.add_argument("action", nargs="?", choices=_ACTIONS)
    options = parser.parse_args(arguments)
    switches = with_pool(lambda pool: pool.switch_queue(**_ACTIONS.get(options.action, {})))
    if options.json:
        print_json({"closed": switches.closed, "paused": switches.paused})
    else:
        accepts = "is closed to new jobs" if switches.closed else "is open"
        print(f"The queue {accepts}, and {'is paused' if switches.paused else 'starts jobs'}.")
    return 0
