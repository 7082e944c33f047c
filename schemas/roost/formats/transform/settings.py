"""Which of the configuration's macros a transform must carry with it."""

import re
from collections.abc import Iterable

from roost.formats.macros import Macros
from roost.formats.macros.template import Call, Template, parse_template
from roost.formats.transform.steps import Step

_DEFINED = re.compile(r"!?\s*defined\s+(.*)", re.IGNORECASE)


def named_settings(steps: Iterable[Step], macros: Macros) -> tuple[dict[str, str], dict[str, str]]:
    """The raw macros and the environment variables that the steps may read, directly or through others."""
    search = _Search(macros)
    for step in steps:
        search.pending += parse_template(step.subject), parse_template(step.argument)
        if step.keyword in ("if", "elif") and (found := _DEFINED.fullmatch(step.argument)):
            search.take(parse_template(found[1]))
        if step.separator:
            search.take(parse_template(step.subject))
    while search.pending:
        search.read(search.pending.pop())
    return search.settings, search.environ


class _Search:
    def __init__(self, macros: Macros) -> None:
        self._macros = macros
        self.pending: list[Template] = []
        self.settings: dict[str, str] = {}
        self.environ: dict[str, str] = {}

    def read(self, template: Template) -> None:
        for part in template:
            if isinstance(part, Call):
                self.pending += part.arguments
                for argument in part.arguments:
                    if all(isinstance(piece, str) for piece in argument):
                        self.take(argument)
            elif not isinstance(part, str):
                self.pending += part.name, part.default or ()
                if part.from_environment:
                    fits = _pattern(part.name).fullmatch
                    self.environ |= {name: text for name, text in self._macros.environ.items() if fits(name)}
                else:
                    self.take(part.name)

    def take(self, name: Template) -> None:
        """A name computed from the job, like `LIMIT_$(MY.Owner)`, may be any setting of that shape."""
        candidates = [part.strip().lower() for part in name if isinstance(part, str)]
        if len(candidates) < len(name):
            names = [definition.name.lower() for definition in self._macros.definitions()]
            names += [name.partition(".")[2] for name in names if "." in name]
            candidates = list(filter(_pattern(name).fullmatch, names))
        for key in candidates:
            if key not in self.settings and (definition := self._macros.lookup(key)):
                self.settings[key] = definition.value
                self.pending.append(parse_template(definition.value))


def _pattern(name: Template) -> re.Pattern[str]:
    pieces = (re.escape(part) if isinstance(part, str) else ".*" for part in name)
    return re.compile("".join(pieces), re.IGNORECASE)
