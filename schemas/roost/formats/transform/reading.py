"""From a configuration to transforms. Whatever can be checked without a job is checked here."""

import re
from collections.abc import Iterator

from roost.formats.config import Config
from roost.formats.config.usermaps import read_user_maps
from roost.formats.errors import FormatError, Location, excerpt
from roost.formats.macros import TRANSFORM, Definition, Lines, Statement
from roost.formats.macros.conditions import Branches
from roost.formats.macros.syntax import Assignment, Conditional, Directive, parse
from roost.formats.transform.legacy import legacy_steps
from roost.formats.transform.settings import named_settings
from roost.formats.transform.steps import Step, Transform, attribute_name, expression, name_pattern

_USAGES = {
    "set": "ATTRIBUTE EXPRESSION",
    "default": "ATTRIBUTE EXPRESSION",
    "evalset": "ATTRIBUTE EXPRESSION",
    "evalmacro": "MACRO EXPRESSION",
    "copy": "ATTRIBUTE NEW_NAME",
    "rename": "ATTRIBUTE NEW_NAME",
    "delete": "ATTRIBUTE",
    "requirements": "EXPRESSION",
}
_MOVES = ("copy", "rename", "delete")
_OPERANDS = re.compile(r"(/(?:[^/\\]|\\.|(?!))*+/[a-zA-Z]*|[^\s=,/]++)\s*[=,]?\s*(.*)")


def read_transforms(config: Config) -> list[Transform]:
    """Those that JOB_TRANSFORM_NAMES lists, in its order. An undefined one adds to `config.warnings`."""
    transforms = []
    for name in config.words("JOB_TRANSFORM_NAMES"):
        definition = config.macros.lookup(f"JOB_TRANSFORM_{name}")
        if definition is None:
            where = config.location("JOB_TRANSFORM_NAMES") or "JOB_TRANSFORM_NAMES"
            config.warnings += (f"{where}: JOB_TRANSFORM_{name} is not defined, so it changes no job",)
        elif definition.value.strip() and name.upper() != "NAMES":
            try:
                transforms.append(_transform(name, definition, config))
            except FormatError as error:
                cause = f"JOB_TRANSFORM_{name}: {error.cause}"
                raise FormatError(cause, error.location or definition.location) from None
    return transforms


def _transform(name: str, definition: Definition, config: Config) -> Transform:
    source, line = definition.location or Location(definition.name)
    if definition.value.lstrip().startswith("["):
        steps = list(legacy_steps(config.get(definition.name) or "", line))
    else:
        steps = list(_steps(Lines(definition.value, source, definition.line_numbers or [line])))
    for step in steps:
        try:
            _check(step)
        except FormatError as error:
            raise error.at(Location(source, step.line)) from None
    # Wherever REQUIREMENTS stands it guards the whole transform, and the last one counts.
    requirements = next((step for step in reversed(steps) if step.keyword == "requirements"), None)
    body = tuple(step for step in steps if step.keyword != "requirements")
    settings, environ = named_settings(steps, config.macros)
    calls_map = "usermap" in " ".join([*(step.argument for step in steps), *settings.values()]).lower()
    maps = read_user_maps(config) if calls_map else {}
    return Transform(name, source, requirements, body, settings, environ, maps)


def _steps(lines: Lines) -> Iterator[Step]:
    branches = Branches()
    for statement in parse(lines, TRANSFORM):
        line = statement.location.line
        match statement:
            case Conditional(keyword, condition):
                branches.step(statement, bool)
                yield Step(keyword, line, argument=condition)
            case Assignment(name, value, _, separator):
                yield Step("assign", line, name, value, separator)
            case Directive("error", _, message):
                yield Step("error", line, argument=message)
            case Directive(keyword):
                raise FormatError(f"a transform cannot have `{keyword}`", statement.location)
            case Statement(text):
                keyword, rest = (*text.split(None, 1), "")[:2]
                if keyword.lower() == "transform":
                    break
                if keyword.lower() not in ("name", "universe"):  # these mean something to a job router only
                    yield _command(keyword.lower(), rest, statement.location)
    if branches.unclosed:
        raise FormatError("this if has no endif", branches.unclosed)


def _command(keyword: str, rest: str, location: Location) -> Step:
    if keyword not in _USAGES:
        commands = ", ".join(_USAGES).upper()
        raise FormatError(f"{excerpt(keyword)} is not a command; there are {commands}", location)
    if keyword == "requirements" and rest:
        return Step(keyword, location.line, argument=rest)
    found = _OPERANDS.fullmatch(rest)
    if not found or bool(found[2]) == (keyword == "delete"):
        raise FormatError(f"expected {keyword.upper()} {_USAGES[keyword]}", location)
    return Step(keyword, location.line, found[1], found[2])


def _check(step: Step) -> None:
    if step.keyword in ("if", "elif") and not step.argument:
        raise FormatError("this needs a condition")
    if step.keyword not in _USAGES:
        return
    if step.keyword in _MOVES and step.subject.startswith("/"):
        name_pattern(step.subject)
        return
    if step.keyword not in ("requirements", "evalmacro") and "$" not in step.subject:
        attribute_name(step.subject)
    if step.argument and "$" not in step.argument:
        (attribute_name if step.keyword in _MOVES else expression)(step.argument)
