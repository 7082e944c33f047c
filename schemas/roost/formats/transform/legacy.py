"""The older way to write a transform, as a ClassAd: `[ Requirements = ...; set_Name = ... ]`."""

import re
from collections.abc import Iterator

from roost import classad
from roost.formats.errors import FormatError
from roost.formats.macros import literal
from roost.formats.transform.steps import Step

# In the order in which they are carried out.
_PREFIXES = {"copy_": "copy", "delete_": "delete", "set_": "set", "eval_set_": "evalset"}
_STRING_OR_TARGET = re.compile(r'("(?:[^"\\]|\\.)*")|\btarget\.', re.IGNORECASE)


def legacy_steps(text: str, line: int) -> Iterator[Step]:
    try:
        rules = classad.parse_ad(text)
    except classad.ParseError as error:
        raise FormatError(f"this starts with [ but is not a ClassAd: {error}") from None
    if "Requirements" in rules:
        yield Step("requirements", line, argument=_about_the_job(rules.pop("Requirements"), rules))
    for prefix, keyword in _PREFIXES.items():
        for name in sorted((name for name in rules if name.lower().startswith(prefix)), key=str.lower):
            value = rules[name]
            if keyword == "copy":
                if not isinstance(new_name := classad.evaluate_attribute(name, rules), str):
                    raise FormatError(f"{name} must be the new name, in quotes")
                argument = literal(new_name)
            elif keyword == "evalset":
                argument = _about_the_job(value, rules)
            else:
                argument = literal(classad.long_form(value)) if keyword == "set" else ""
            yield Step(keyword, line, name[len(prefix) :], argument)


def _about_the_job(value: classad.Attribute, rules: classad.ClassAd) -> str:
    """Here the job is TARGET, and the rules' other attributes are in scope."""
    if isinstance(value, classad.Expr):
        text = value.text
        own = [name for name in rules if not name.lower().startswith(tuple(_PREFIXES))]
        reads = classad.references(value)
        if any(name.lower() in reads.bare | reads.my for name in own):
            members = "".join(f"{name} = {classad.unparse(rules[name])}; " for name in own)
            text = f"[{members}_result = {text}]._result"
        # A leading dot names an attribute of the outermost ad, which is the job.
        value = classad.Expr(_STRING_OR_TARGET.sub(lambda found: found[1] or ".", text))
    return literal(classad.long_form(value))
