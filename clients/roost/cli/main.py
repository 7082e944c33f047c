"""Finds the verb, runs it, and turns failures into one line on stderr."""

import gc
import os
import sys
from collections.abc import Callable
from importlib import import_module

# verb: (module, summary). Nothing else is imported until a verb is chosen, to keep start-up short.
VERBS = {
    "Run jobs": {
        "run": ("run", "run one command on the pool, here and now"),
        "submit": ("submit", "queue the jobs of an HTCondor submit file"),
        "wait": ("wait", "wait until jobs have finished"),
        "dag": ("dag", "run, watch and control DAGMan workflows"),
        "rerun": ("rerun", "queue finished jobs again, or only the failed ones"),
        "shell": ("shell", "open a terminal in a running job's sandbox"),
    },
    "Look": {
        "q": ("listing", "list queued and running jobs"),
        "history": ("listing", "list finished jobs"),
        "why": ("why", "say why a job is in its state"),
        "logs": ("logs", "print a job's output"),
        "watch": ("watch", "follow the progress of jobs, live"),
        "events": ("events", "print what happens to jobs, as it happens"),
        "web": ("web", "serve the dashboard, and metrics for Prometheus"),
        "status": ("status", "list machines"),
        "userprio": ("shares", "show or change fair shares"),
    },
    "Control jobs": {
        "hold": ("control", "stop jobs and keep them from starting"),
        "release": ("control", "let held jobs run"),
        "suspend": ("control", "freeze running jobs where they are"),
        "continue": ("control", "let suspended jobs go on"),
        "vacate": ("control", "send running jobs back to the queue"),
        "rm": ("control", "remove jobs"),
        "prio": ("control", "set the priority of jobs"),
        "edit": ("control", "change an attribute of jobs"),
    },
    "Run a pool": {
        "up": ("host", "start a pool on this host"),
        "down": ("host", "stop Roost on this host"),
        "off": ("machines", "stop the whole pool in order, or some machines"),
        "drain": ("machines", "let a machine's jobs finish, and start no more there"),
        "undrain": ("machines", "let a drained machine take jobs"),
        "queue": ("switches", "close, open, pause or resume the queue"),
        "ps": ("host", "list Roost's processes on this host"),
        "config": ("config", "show or check settings"),
        "reconfig": ("host", "apply changed settings, leaving jobs alone"),
        "restart": ("host", "restart Roost on this host, leaving jobs alone"),
        "simulate": ("simulate", "try a policy on a trace, or on this pool's history"),
        "backup": ("backup", "save a live pool's data to a file"),
        "restore": ("backup", "fill an empty home from a backup"),
    },
    "Share a pool": {
        "user": ("members", "add, remove or list users"),
        "worker": ("members", "add, remove or list workers"),
        "join": ("join", "make this machine a worker, or this account a user"),
        "lease": ("lease", "extend every job's lease before maintenance"),
        "bus": ("bus", "print what a site's own NATS cluster must be told"),
    },
    "Fit in": {
        "shims": ("shims", "write the condor_* commands into a folder"),
        "completion": ("completion", "print a completion script for bash, zsh or fish"),
    },
}
# What other tools call them.
_ELSEWHERE = {
    "ls": "q",
    "list": "q",
    "jobs": "q",
    "cancel": "rm",
    "kill": "rm",
    "start": "up",
    "stop": "down",
}


def overview() -> str:
    lines = ["usage: roost VERB [ARGUMENT]...", "", "Roost runs HTCondor submit files on a pool of machines."]
    for heading, verbs in VERBS.items():
        lines += ["", f"{heading}:", *(f"  {verb:<12}{summary}" for verb, (_, summary) in verbs.items())]
    lines += ["", "Examples:", "  roost run -- python train.py", "  roost submit --wait sweep.sub"]
    return "\n".join([*lines, "", "`roost VERB --help` says more. ROOST_HOME chooses the pool."])


def dispatch(arguments: list[str]) -> int:
    if len(arguments) > 1 and arguments[0] == "help":
        arguments = [*arguments[1:], "--help"]
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print(overview())
        return 0
    verb, *rest = arguments
    if verb in ("--version", "version"):
        from roost.wire.release import VERSION

        print("roost", VERSION)
        return 0
    modules = {name: module for verbs in VERBS.values() for name, (module, _) in verbs.items()}
    if verb not in modules:
        from difflib import get_close_matches

        meant = [_ELSEWHERE[verb]] if verb in _ELSEWHERE else get_close_matches(verb, modules, 1)
        hint = "".join(f" Did you mean `{near}`?" for near in meant)
        print(f"roost: there is no verb {verb!r}.{hint} `roost --help` lists them.", file=sys.stderr)
        return 2
    code: int = getattr(import_module(f"roost.cli.{modules[verb]}"), f"{verb}_command")(rest)
    sys.stdout.flush()
    return code


def main() -> int:
    return as_whole_process(lambda: guarded(lambda: dispatch(sys.argv[1:])))


def as_whole_process(run: Callable[[], int]) -> int:
    # Imports and listings make many objects and hardly any garbage; looking for it is a tenth of their time.
    gc.set_threshold(1_000_000)
    code = run()
    gc.freeze()
    return code


def guarded(run: Callable[[], int], prefix: str = "roost") -> int:
    try:
        return run()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader left, as `| head` does; keep the interpreter's last flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        from roost.classad import ParseError
        from roost.formats.errors import FormatError
        from roost.wire.errors import RoostError

        if not isinstance(error, RoostError | FormatError | ParseError | OSError | UnicodeError):
            raise
        from roost.cli.output import tell

        tell(f"{prefix}: {error}")
        return 1
