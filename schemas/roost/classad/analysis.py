"""What can be said of an expression without evaluating it."""

import msgspec

from .lexer import ParseError
from .limits import cache_by_text
from .parser import parse_tree
from .printing import CANONICAL
from .syntax import (
    AD_NAMES,
    EQUALITIES,
    ORDERINGS,
    AdOf,
    Call,
    Chain,
    Literal,
    Name,
    Node,
    Select,
    Subscript,
    children,
    side_of,
    ungrouped,
)
from .values import Expr

_ALWAYS_VOLATILE = frozenset({"time", "currenttime", "daytime", "timezoneoffset", "random"})
_VOLATILE_WITHOUT_ARGUMENTS = frozenset({"abstime", "formattime"})
_IN_EACH_CONTEXT = frozenset({"evalineachcontext", "countmatches"})


class References(msgspec.Struct, frozen=True):
    """The lower-case names that an expression may read directly.

    A `bare` name may be found in either ad. A `volatile` expression reads the clock or random numbers.
    An `opaque` one computes names, and so may read anything.
    """

    my: frozenset[str] = frozenset()
    target: frozenset[str] = frozenset()
    bare: frozenset[str] = frozenset()
    volatile: bool = False
    opaque: bool = False


def references(expr: Expr) -> References:
    return _REFERENCES[expr.text]


def conjuncts(expr: Expr) -> list[Expr]:
    """The top-level `&&` clauses, each without its enclosing parentheses."""
    tree = _tree(expr.text)
    return [expr] if tree is None else [_expr(clause) for clause in _clauses(tree)]


def comparison(expr: Expr) -> tuple[Expr, str, Expr] | None:
    """(left, operator, right) if the expression is one comparison. `is` and `isnt` read `=?=` and `=!=`."""
    match _tree(expr.text):
        case Chain([left, right], [operator]) if operator in EQUALITIES + ORDERINGS:
            return _expr(left), operator, _expr(right)
    return None


def references_of(tree: Node) -> tuple[References, dict[str, str]]:
    """What a tree reads, and how it spells each name."""
    reader = _Reader()
    reader.read(tree, frozenset(), either_side=False)
    my, target, bare = (frozenset(reader.names[side]) for side in ("my", "target", "bare"))
    return References(my, target, bare, reader.volatile, reader.opaque), reader.spellings


def _tree(text: str) -> Node | None:
    try:
        return ungrouped(parse_tree(text))
    except ParseError:
        return None


def _expr(node: Node) -> Expr:
    return Expr(CANONICAL.tree(ungrouped(node)))


def _clauses(node: Node) -> list[Node]:
    node = ungrouped(node)
    if isinstance(node, Chain) and node.operators[0] == "&&":
        return [clause for operand in node.operands for clause in _clauses(operand)]
    return [node]


class _Reader:
    def __init__(self) -> None:
        self.names: dict[str, set[str]] = {"my": set(), "target": set(), "bare": set()}
        self.spellings: dict[str, str] = {}
        self.volatile = self.opaque = False

    def read(self, node: Node, local: frozenset[str], either_side: bool) -> None:
        """`local` names belong to enclosing nested ads. With `either_side`, MY may be either ad."""
        rest = children(node)
        match node:
            case Name(name, absolute) if absolute or name.lower() not in local:
                self._note("my" if absolute and not either_side else "bare", name)
            case Select(base, name) | Subscript(base, Literal(str(name))) if side := side_of(base):
                if side == "target" or name.lower() not in local:
                    self._note("bare" if either_side else side, name)
                return
            case Select(base, name) if not (isinstance(base, AdOf) and name.lower() in base.members):
                # A name that a nested ad lacks is sought in the ad around it.
                self._note("bare", name)
            case AdOf(members):
                local |= members.keys()
            case Call(name, arguments):
                key = name.lower()
                self.opaque |= key == "eval"
                self.volatile |= key in _ALWAYS_VOLATILE
                self.volatile |= key in _VOLATILE_WITHOUT_ARGUMENTS and not arguments
                if key in _IN_EACH_CONTEXT and arguments and not isinstance(arguments[0], Select):
                    self.read(arguments[0], frozenset(), either_side=True)
                    rest = arguments[1:]
        for child in rest:
            self.read(child, local, either_side)

    def _note(self, side: str, name: str) -> None:
        key = name.lower()
        self.names[side].add(key)
        self.spellings.setdefault(key, name)
        self.volatile |= key == "currenttime"
        self.opaque |= key in AD_NAMES


_REFERENCES = cache_by_text(lambda text: references_of(tree)[0] if (tree := _tree(text)) else References())
