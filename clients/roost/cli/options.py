"""Command-line options that several verbs share."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable
from typing import NoReturn

from roost.wire.jobs import Haste


class ParserExit(SystemExit):
    """It names the parser that printed help or an error, which is how completion finds a verb's parser."""

    def __init__(self, status: int, parser: ArgumentParser) -> None:
        super().__init__(status)
        self.parser = parser


class Parser(ArgumentParser):
    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        sys.stderr.write(message or "")
        raise ParserExit(status, self)


def parser_for(verb: str, description: str, *examples: str) -> ArgumentParser:
    parser = Parser(
        prog=f"roost {verb}",
        description=description,
        epilog="examples:\n" + "\n".join(f"  roost {verb} {example}".rstrip() for example in examples),
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def add_selection(parser: ArgumentParser, noun: str = "job") -> None:
    metavar, what = (
        ("ID", "a cluster (12) or a job (12.3)") if noun == "job" else ("MACHINE", "a machine's name")
    )
    parser.add_argument("ids", nargs="*", metavar=metavar, help=what)
    parser.add_argument(
        "--constraint", metavar="EXPR", help=f"only {noun}s for which this expression is true"
    )
    parser.add_argument("--all", action="store_true", help=f"every {noun}")


def chosen(parser: ArgumentParser, options: Namespace) -> tuple[list[str] | None, str | None]:
    """The names and the constraint, for a verb that must be told what to act on."""
    if options.all and options.ids:
        parser.error("give names or --all, not both")
    if not (options.ids or options.all or options.constraint is not None):
        parser.error("say which: by name, with --constraint, or --all")
    return options.ids or None, "true" if options.all and options.constraint is None else options.constraint


def add_haste(parser: ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    for haste, effect in (
        (Haste.PEACEFUL, "let running jobs finish, however long they take"),
        (Haste.GRACEFUL, "vacate running jobs once their retirement time is over; they start again later"),
        (Haste.FAST, "kill running jobs now; they start again later"),
    ):
        group.add_argument(
            f"--{haste.name.lower()}", dest="haste", action="store_const", const=haste, help=effect
        )


def whole_number(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise ArgumentTypeError(f"{text!r} is not a whole number from {least:,} to {most:,}")
        return int(text)

    return read


def seconds(text: str) -> float:
    if not (text.replace(".", "", 1).isdecimal() and float(text) <= 1e9):
        raise ArgumentTypeError(f"{text!r} is not a number of seconds")
    return float(text)
