"""Runs one of the condor_* commands that `roost shims` writes."""

import gc
import sys
from importlib import import_module

from roost.cli.main import guarded

# Each command, less its condor_, and its module.
COMMANDS = {
    "submit": "submit",
    "submit_dag": "dag",
    "q": "queue",
    "history": "history",
    "status": "status",
    "userprio": "userprio",
    "wait": "wait",
    **dict.fromkeys(("rm", "hold", "release", "suspend", "continue", "vacate_job"), "control"),
    **dict.fromkeys(("prio", "qedit"), "edit"),
    **dict.fromkeys(("drain", "off", "on", "reconfig", "reschedule"), "admin"),
    **dict.fromkeys(("who", "tail", "ssh_to_job"), "running"),
    "config_val": "config",
    "version": "version",
}


def start(name: str) -> int:
    """Runs a command as the whole of a process."""
    # Imports and listings make many objects and hardly any garbage; looking for it is a tenth of their time.
    gc.set_threshold(1_000_000)
    code = main(name)
    gc.freeze()
    return code


def main(name: str) -> int:
    def run() -> int:
        command = getattr(import_module(f"roost.condor.{COMMANDS[name]}"), f"{name}_command")
        code: int = command(sys.argv[1:])
        sys.stdout.flush()
        return code

    return guarded(run, "ERROR")
