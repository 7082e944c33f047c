"""HTCondor's ClassAd language: parse, evaluate, analyse and print.

An ad holds plain Python literals and `Expr` texts, so it crosses the bus as it is. A text is compiled on
first use and the result is cached. docs/classads.md describes the language and its limits.
"""

from .ads import AdTable, ClassAd
from .analysis import References, comparison, conjuncts, references
from .attributes import format_ad, long_form, parse, parse_ad, to_json
from .evaluation import evaluate, evaluate_attribute, truths
from .lexer import ParseError
from .meter import Pacer, TooCostly, at_most, effort
from .printing import unparse
from .values import (
    ERROR,
    UNDEFINED,
    AbsTime,
    Attribute,
    Expr,
    MapRule,
    RelTime,
    Scope,
    Special,
    UserMaps,
    Value,
    is_true,
)

__all__ = [
    "ERROR",
    "UNDEFINED",
    "AbsTime",
    "AdTable",
    "Attribute",
    "ClassAd",
    "Expr",
    "MapRule",
    "Pacer",
    "ParseError",
    "References",
    "RelTime",
    "Scope",
    "Special",
    "TooCostly",
    "UserMaps",
    "Value",
    "at_most",
    "comparison",
    "conjuncts",
    "effort",
    "evaluate",
    "evaluate_attribute",
    "format_ad",
    "is_true",
    "long_form",
    "parse",
    "parse_ad",
    "references",
    "to_json",
    "truths",
    "unparse",
]
