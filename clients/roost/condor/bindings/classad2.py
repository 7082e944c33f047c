"""The part of HTCondor's `classad2` that workflow tools use."""

import math
from collections.abc import Iterator, Mapping, MutableMapping
from enum import IntEnum
from typing import Any

from roost import classad
from roost.classad import Attribute, Expr
from roost.classad.printing import CANONICAL
from roost.condor.printers import json_text
from roost.condor.version import version

__all__ = [
    "ClassAd",
    "ClassAdException",
    "ExprTree",
    "Value",
    "parseAds",
    "parseOne",
    "quote",
    "unquote",
    "version",
]


class ClassAdException(Exception):
    pass


class Value(IntEnum):
    Error = 1
    Undefined = 2


class ExprTree:
    def __init__(self, expr: "str | ExprTree | None" = None) -> None:
        self._attribute = _parsed("undefined" if expr is None else str(expr))

    def __str__(self) -> str:
        return classad.unparse(self._attribute)

    __repr__ = __str__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExprTree) and str(self) == str(other)

    def eval(self, scope: "ClassAd | None" = None, target: "ClassAd | None" = None) -> Any:
        my, other = (None if ad is None else ad._ad for ad in (scope, target))
        return _exported(classad.evaluate(str(self), my, other))


class ClassAd(MutableMapping[str, Any]):
    """A constant reads as a Python value, and anything else as an `ExprTree`."""

    def __init__(self, input: str | Mapping[str, Any] | None = None) -> None:
        if isinstance(input, str):
            self._ad = (
                classad.parse_ad(str(ExprTree(input))) if input.lstrip().startswith("[") else _old(input)
            )
        else:
            self._ad = classad.ClassAd({name: _imported(value) for name, value in (input or {}).items()})

    def __getitem__(self, name: str) -> Any:
        found = self._ad[name]
        if not isinstance(found, Expr):
            return found
        if classad.references(found) == classad.References() and (
            found.text[0] in "{[" or found.text.isalpha()
        ):
            return self.eval(name)
        return self.lookup(name)

    def __setitem__(self, name: str, value: Any) -> None:
        self._ad[name] = _imported(value)

    def __delitem__(self, name: str) -> None:
        del self._ad[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ad)

    def __len__(self) -> int:
        return len(self._ad)

    def __repr__(self) -> str:
        members = (f"{_name(name)} = {classad.unparse(value)}" for name, value in self._ad.items())
        return f"[ {'; '.join(members)} ]"

    def eval(self, attr: str) -> Any:
        if attr not in self._ad:
            raise KeyError(attr)
        return _exported(classad.evaluate_attribute(attr, self._ad))

    def lookup(self, attr: str) -> ExprTree:
        return ExprTree(classad.unparse(self._ad[attr]))

    def matches(self, ad: "ClassAd") -> bool:
        """Whether this ad meets the other's Requirements."""
        return classad.is_true(classad.evaluate_attribute("Requirements", ad._ad, self._ad))

    def symmetricMatch(self, ad: "ClassAd") -> bool:
        return self.matches(ad) and ad.matches(self)

    def formatOld(self) -> str:
        return classad.format_ad(self._ad)

    def formatJson(self) -> str:
        return json_text(self._ad)

    printOld, printJson = formatOld, formatJson


def parseAds(input: Any) -> Iterator[ClassAd]:
    """Ads as `condor_q -long` prints them, from a string or a file."""
    text = input if isinstance(input, str) else input.read()
    return (ClassAd(block) for block in text.replace("\r\n", "\n").split("\n\n") if block.strip())


def parseOne(input: Any) -> ClassAd:
    return ClassAd({name: ad.lookup(name) for ad in parseAds(input) for name in ad})


def quote(input: str) -> str:
    return classad.unparse(input)


def unquote(input: str) -> str:
    if not isinstance(text := _parsed(input), str):
        raise ValueError("String does not parse to ClassAd string literal")
    return text


def _parsed(text: str, old_escapes: bool = False) -> Attribute:
    try:
        return classad.parse(text, old_escapes=old_escapes)
    except classad.ParseError as error:
        raise ClassAdException(f"Unable to parse string into a ClassAd expression: {error}") from None


def _old(text: str) -> classad.ClassAd:
    pairs = (line.partition("=") for line in text.splitlines() if line.strip() and line.lstrip()[0] != "#")
    return classad.ClassAd(
        {name.strip(): _parsed(value.strip(), old_escapes=True) for name, _, value in pairs}
    )


def _name(name: str) -> str:
    return CANONICAL.name(name)


def _imported(value: Any) -> Attribute:
    if value is None or isinstance(value, Value):
        return Expr("error" if value is Value.Error else "undefined")
    if isinstance(value, ExprTree):
        return value._attribute
    if isinstance(value, int | str | Expr) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, Mapping):
        return Expr(repr(ClassAd(value)))
    if isinstance(value, list | tuple):
        return Expr("{ " + ",".join(classad.unparse(_imported(member)) for member in value) + " }")
    return Expr(classad.unparse(value))


def _exported(value: classad.Value) -> Any:
    if isinstance(value, classad.Special):
        return Value.Undefined if value is classad.UNDEFINED else Value.Error
    if isinstance(value, list):
        return list(map(_exported, value))
    if isinstance(value, dict):
        return ClassAd({name: _exported(member) for name, member in value.items()})
    return value if isinstance(value, int | float | str) else ExprTree(classad.unparse(value))
