"""The syntax tree. Parentheses are kept, so printing a tree never has to add any."""

from collections.abc import Sequence
from typing import Final, TypeAlias

import msgspec

from .values import Special


class Literal(msgspec.Struct, frozen=True):
    value: bool | int | float | str | Special


class Name(msgspec.Struct, frozen=True):
    """`name`, or `.name` if absolute."""

    name: str
    absolute: bool = False


class Select(msgspec.Struct, frozen=True):
    base: "Node"
    name: str


class Subscript(msgspec.Struct, frozen=True):
    base: "Node"
    index: "Node"


class Group(msgspec.Struct, frozen=True):
    inner: "Node"


class Unary(msgspec.Struct, frozen=True):
    operator: str
    operand: "Node"


class Chain(msgspec.Struct, frozen=True):
    """Operands joined left to right by operators of one precedence. Flat, so length is not depth."""

    operands: "list[Node]"
    operators: list[str]


class Fallback(msgspec.Struct, frozen=True):
    """`preferred ?: default`"""

    preferred: "Node"
    default: "Node"


class Conditional(msgspec.Struct, frozen=True):
    condition: "Node"
    then: "Node"
    otherwise: "Node"


class Call(msgspec.Struct, frozen=True):
    name: str
    arguments: "list[Node]"


class ListOf(msgspec.Struct, frozen=True):
    members: "list[Node]"


class AdOf(msgspec.Struct, frozen=True):
    """A nested ad: lower-case name to its spelling and expression."""

    members: "dict[str, tuple[str, Node]]"


Node: TypeAlias = (
    Literal
    | Name
    | Select
    | Subscript
    | Group
    | Unary
    | Chain
    | Fallback
    | Conditional
    | Call
    | ListOf
    | AdOf
)

EQUALITIES: Final = ("==", "!=", "=?=", "=!=")
ORDERINGS: Final = ("<", "<=", ">", ">=")
_LOOSEST_FIRST = (
    *((operator,) for operator in ("||", "&&", "|", "^", "&")),
    EQUALITIES,
    ORDERINGS,
    ("<<", ">>", ">>>"),
    ("+", "-"),
    ("*", "/", "%"),
)
PRECEDENCE: Final = {operator: rank for rank, level in enumerate(_LOOSEST_FIRST, 1) for operator in level}

SIDES: Final = {"my": "my", "self": "my", "target": "target", "other": "target"}
# Names that stand for a whole ad unless an attribute takes them.
AD_NAMES: Final = frozenset({*SIDES, "parent", "root", "toplevel"})


def side_of(node: Node) -> str | None:
    """Which of "my" and "target" the node names, if either."""
    return SIDES.get(node.name.lower()) if isinstance(node, Name) and not node.absolute else None


def ungrouped(node: Node) -> Node:
    while isinstance(node, Group):
        node = node.inner
    return node


def children(node: Node) -> Sequence[Node]:
    match node:
        case Literal() | Name():
            return ()
        case Select(only) | Group(only) | Unary(_, only):
            return (only,)
        case Subscript(left, right) | Fallback(left, right):
            return (left, right)
        case Conditional(condition, then, otherwise):
            return (condition, then, otherwise)
        case Chain(members) | Call(_, members) | ListOf(members):
            return members
        case AdOf():
            return [member for _, member in node.members.values()]
