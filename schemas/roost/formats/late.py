"""`$$(...)` substitutions, which are filled in once a job has been matched with a machine.

    $$(Attr)   $$(Attr:default)   $$([expression])   $$(DOLLARDOLLAR)

Substituted text is not scanned again, so `$$(DOLLARDOLLAR)(` gives a literal `$$(`.
"""

import re

from roost import classad
from roost.classad.limits import MAX_STRING_CHARACTERS, STEPS_PER_SECOND
from roost.formats.errors import FormatError

LATE_MARKER = "$$("

_SUBSTITUTION = re.compile(
    r"""\$\$\( (?: \[ (?P<expression> (?: [^\[\]"]++ | "[^"]*+" | \[[^\[\]]*+\] |(?!))*+  # may hold `x[0])`
                                    | (?: (?!\$\$\(). )*? ) \]
                 | (?P<name> [\w.]+ ) (?: : (?P<default> (?: (?!\$\$\()[^)] )* ) )? )
        \)""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)


def expand_late(text: str, job: classad.Scope, machine: classad.Scope) -> str:
    """`text` with every substitution made. FormatError if one has no value and no default."""

    added = 0

    def substitute(found: re.Match[str]) -> str:
        nonlocal added
        added += len(value := value_of(found))
        if added > MAX_STRING_CHARACTERS:
            raise FormatError(
                f"its $$() substitutions come to more than {MAX_STRING_CHARACTERS:,} characters"
            )
        return value

    def value_of(found: re.Match[str]) -> str:
        name = found["name"]
        if name is None:
            try:
                value = classad.evaluate(f"string({found['expression']})", job, machine)
            except classad.ParseError as error:
                raise FormatError(f"{found[0]} is not a valid expression: {error}") from None
        elif name.upper() == "DOLLARDOLLAR":
            return "$$"
        elif machine.lookup(name.lower()) is None:
            value = classad.UNDEFINED
        else:
            value = classad.evaluate_attribute(name, machine, job)
        if value is not classad.UNDEFINED and value is not classad.ERROR:
            return value if isinstance(value, str) else classad.unparse(value)
        if found["default"] is None:
            raise FormatError(f"{found[0]} is {classad.unparse(value)} on this machine")
        return str(found["default"])

    try:
        with classad.at_most(STEPS_PER_SECOND):
            return _SUBSTITUTION.sub(substitute, text)
    except classad.TooCostly:
        raise FormatError("its $$() substitutions take too much work") from None


def escape_late(text: str) -> str:
    """Text that `expand_late` turns back into exactly `text`."""
    return text.replace(LATE_MARKER, "$$(DOLLARDOLLAR)(")
