"""Writes docs/reference.md from the code. A test fails when it is out of date."""

import re
import textwrap
from pathlib import Path

from roost.cli.main import VERBS
from roost.formats.config import load_config
from roost.formats.settings.host import read_host_settings
from roost.schedd.core.lifecycle import STATUS_OF, TRANSITIONS, Trigger
from roost.wire.jobs import HoldCode

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"


def table(headings, rows):
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (headings, ["---"] * len(headings), *rows))


def words(member):
    return member.name.lower().replace("_", " ")


def settings():
    """The names that each role asks for in an empty configuration."""
    configs = {}

    def load(subsystem, local_name):
        return configs.setdefault(subsystem, load_config(None, environ={}, subsystem=subsystem))

    read_host_settings(load, 1)
    detected = re.compile(r"DETECTED_|UTSNAME_|OPSYS|.*\.|SLOT(_TYPE_)?\d")
    for subsystem, config in configs.items():
        names = sorted(name for name in config.consulted() if not detected.match(name))
        yield textwrap.fill(f"- **{subsystem.lower()}**: {', '.join(names)}", 110, subsequent_indent="  ")


def page():
    verbs = [(f"`roost {verb}`", summary) for group in VERBS.values() for verb, (_, summary) in group.items()]
    life = [
        (words(phase), int(STATUS_OF[phase]), *(words(exits[t]) if t in exits else "" for t in Trigger))
        for phase, exits in TRANSITIONS.items()
    ]
    parts = [
        "# Reference",
        "`tools/reference.py` writes this page from the code.",
        "## Commands",
        "Each has `--help` with examples, and `--json`. `ROOST_HOME` chooses the pool.",
        table(("Command", "Use it to"), verbs),
        "## A job's life",
        "Each row is a state, and each column what may happen in it. A job that is holding or removing is\n"
        "still leaving its machine. A running job that is suspended has JobStatus 7.",
        table(("State", "JobStatus", *map(words, Trigger)), life),
        "## Hold codes",
        table(("HoldReasonCode", "Cause"), [(int(code), words(code)) for code in HoldCode]),
        "## Settings",
        "What each role always reads; some name further ones, as `STARTD_CRON_JOBLIST` does.\n"
        "`roost config check` names every setting of yours that has no effect.",
        "\n".join(settings()),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
