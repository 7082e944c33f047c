"""Attributes and whole ads, to and from text."""

import math
from collections.abc import Mapping
from contextlib import suppress

from .ads import ClassAd
from .lexer import ParseError
from .limits import MAX_TEXT_CHARACTERS, cache_by_text
from .parser import parse_tree
from .printing import CANONICAL, LONG_FORM, unparse, without_controls
from .syntax import AdOf, Literal, Node
from .values import Attribute, Expr, Special


def parse(text: str, *, old_escapes: bool = False) -> Attribute:
    """A literal as its Python value; anything else as an `Expr` in canonical form.

    With `old_escapes`, as in submit and configuration files, a backslash in a string is literal.
    """
    # Values that differ from job to job are nearly all plain integers and strings: these skip the cache.
    if text.isdigit():
        if len(text) < 19 and text.isascii() and (text[0] != "0" or text == "0"):
            return int(text)
    elif text[:1] == '"' == text[-1:] and 2 <= len(text) <= MAX_TEXT_CHARACTERS:
        body = text[1:-1]
        if '"' not in body and "\\" not in body and body.isprintable():
            return body
    return (_OLD_SYNTAX if old_escapes else _NEW_SYNTAX)[text]


def parse_ad(text: str) -> ClassAd:
    """An ad written as `[a = 1; b = a + 1]`."""
    tree = parse_tree(text)
    if not isinstance(tree, AdOf):
        raise ParseError(f"expected an ad such as [a = 1; b = 2] but found {text[:40]!r}")
    return ClassAd((name, _attribute(node)) for name, node in tree.members.values())


def format_ad(ad: Mapping[str, Attribute]) -> str:
    """One `Name = value` line per attribute, sorted, as in `condor_q -long` and .job.ad."""
    return "".join(f"{LONG_FORM.name(name)} = {long_form(ad[name])}\n" for name in sorted(ad, key=str.lower))


def to_json(attribute: Attribute) -> object:
    """A literal as itself; an expression, or a number that JSON lacks, as "/Expr(text)/"."""
    if isinstance(attribute, Expr) or (isinstance(attribute, float) and not math.isfinite(attribute)):
        return f"/Expr({unparse(attribute)})/"
    return attribute


def _attribute(tree: Node) -> Attribute:
    if isinstance(tree, Literal):
        value = tree.value
        if not isinstance(value, Special) and value not in (math.inf, -math.inf):
            return value
    text = CANONICAL.tree(tree)
    if len(text) > MAX_TEXT_CHARACTERS:
        raise ParseError(f"written out, the expression is longer than {MAX_TEXT_CHARACTERS:,} characters")
    return Expr(text)


def long_form(attribute: Attribute) -> str:
    """One line of text with the old escapes, as submit and configuration files are written."""
    if not isinstance(attribute, Expr):
        return LONG_FORM.value(attribute)
    if "\\" in attribute.text or not attribute.text.isprintable():
        with suppress(ParseError):
            return LONG_FORM.tree(parse_tree(attribute.text))
    return without_controls(attribute.text)


_NEW_SYNTAX = cache_by_text(lambda text: _attribute(parse_tree(text)))
_OLD_SYNTAX = cache_by_text(lambda text: _attribute(parse_tree(text, old_escapes=True)))
