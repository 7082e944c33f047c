"""Runs one of the condor_* commands that `roost shims` writes."""

import sys
from importlib import import_module

from roost.cli.main import as_whole_process, guarded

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
    return as_whole_process(lambda: main(name))


def main(name: str) -> int:
    def run() -> int:
        command = getattr(import_module(f"roost.condor.{COMMANDS[name]}"), f"{name}_command")
        code: int = command(sys.argv[1:])
        sys.stdout.flush()
        return code

    return guarded(run, "ERROR")
