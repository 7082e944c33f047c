"""Tokens to a syntax tree, by precedence climbing."""

from .lexer import CONSTANTS, END, ParseError, Tokens
from .limits import MAX_NESTING
from .syntax import (
    PRECEDENCE,
    AdOf,
    Call,
    Chain,
    Conditional,
    Fallback,
    Group,
    ListOf,
    Literal,
    Name,
    Node,
    Select,
    Subscript,
    Unary,
    children,
)

_TOO_DEEP = f"the expression is nested more than {MAX_NESTING} levels deep"
_DIGITS = frozenset("0123456789")
_HINTS = {"=": "==", "and": "&&", "or": "||", "\u201c": '"', "\u201d": '"'}


def parse_tree(text: str, old_escapes: bool = False) -> Node:
    tokens = Tokens(text, old_escapes)
    parser = _Parser(tokens)
    tree = parser.expression()
    parser.expect(END, "an operator")
    if len(tokens.items) > MAX_NESTING:
        _check_height(tree)
    return tree


def _check_height(tree: Node) -> None:
    """Postfix operators and left operands deepen the tree without any recursion in the parser."""
    level = [tree]
    for _ in range(MAX_NESTING):
        level = [child for node in level for child in children(node)]
    if level:
        raise ParseError(_TOO_DEEP)


def _is_number(token: str) -> bool:
    return token[:1] in _DIGITS or (token[:1] == "." and len(token) > 1)


def _is_word(token: str) -> bool:
    return token.isidentifier() and token.isascii()


class _Parser:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens, self._items = tokens, tokens.items
        self._at = self._depth = 0

    def expression(self, tighter_than: int = 0) -> Node:
        self._descend()
        node = self._operand()
        while (rank := PRECEDENCE.get(self._items[self._at], 0)) > tighter_than:
            node = Chain([node], [])
            while PRECEDENCE.get(self._items[self._at]) == rank:
                node.operators.append(self._items[self._at])
                self._at += 1
                node.operands.append(self.expression(rank))
        if not tighter_than and self._take("?"):
            then = self.expression()
            self.expect(":")
            node = Conditional(node, then, self.expression())
        self._depth -= 1
        return node

    def expect(self, token: str, wanted: str = "") -> None:
        if not self._take(token):
            raise self._unexpected(wanted or repr(token))

    def _operand(self) -> Node:
        token = self._items[self._at]
        node: Node
        if _is_word(token):
            self._at += 1
            if token.lower() in CONSTANTS:
                node = Literal(CONSTANTS[token.lower()])
            else:
                node = Call(token, self._members(")")) if self._take("(") else Name(token)
        elif _is_number(token):
            node = self._number(1)
        elif token[:1] == '"':
            node = self._string()
        elif token[:1] == "'":
            node = Name(self._name())
        elif self._take("("):
            node = Group(self.expression())
            self.expect(")")
        elif token in ("-", "+", "!", "~"):
            self._at += 1
            if token != "-" or not _is_number(self._items[self._at]):
                return Unary(token, self._inner_operand())
            node = self._number(-1)
        elif self._take("{"):
            node = ListOf(self._members("}"))
        elif self._take("["):
            node = self._ad()
        elif self._take("."):
            node = Name(self._name(), absolute=True)
        else:
            raise self._unexpected("a value")
        return self._postfixes(node)

    def _postfixes(self, node: Node) -> Node:
        while (token := self._items[self._at]) in (".", "[", "?:"):
            self._at += 1
            if token == ".":
                node = Select(node, self._name())
            elif token == "[":
                node = Subscript(node, self.expression())
                self.expect("]")
            else:
                node = Fallback(node, self._inner_operand())
        return node

    def _inner_operand(self) -> Node:
        self._descend()
        node = self._operand()
        self._depth -= 1
        return node

    def _members(self, closer: str) -> list[Node]:
        if self._take(closer):
            return []
        members = [self.expression()]
        # Old ClassAds allowed semicolons between arguments, and HTCondor still does.
        while self._take(",") or (closer == ")" and self._take(";")):
            members.append(self.expression())
        self.expect(closer, f"',' or {closer!r}")
        return members

    def _ad(self) -> AdOf:
        members: dict[str, tuple[str, Node]] = {}
        while not self._take("]"):
            if self._take(";"):
                continue
            name = self._name()
            self.expect("=")
            members[name.lower()] = (name, self.expression())
            if self._items[self._at] != "]":
                self.expect(";", "';' or ']'")
        return AdOf(members)

    def _number(self, sign: int) -> Literal:
        self._at += 1
        return Literal(self._tokens.number(self._at - 1, sign))

    def _string(self) -> Literal:
        pieces = []
        while self._items[self._at][:1] == '"':
            pieces.append(self._tokens.unquoted(self._at))
            self._at += 1
        return Literal("".join(pieces))

    def _name(self) -> str:
        name = self._items[self._at]
        if name[:1] == "'" and name != "''":
            name = self._tokens.unquoted(self._at)
        elif not _is_word(name) or name.lower() in CONSTANTS:
            raise self._unexpected("an attribute name")
        self._at += 1
        return name

    def _take(self, token: str) -> bool:
        found = self._items[self._at] == token
        self._at += found
        return found

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise ParseError(_TOO_DEEP)

    def _unexpected(self, wanted: str) -> ParseError:
        token = self._items[self._at]
        if token.startswith("/*"):
            return self._tokens.error(self._at, "the comment is never closed")
        found = "" if token == END else f" but found {token[:30]!r}"
        hint = f" (did you mean {_HINTS[token.lower()]}?)" if token.lower() in _HINTS else ""
        return self._tokens.error(self._at, f"expected {wanted}{found}{hint}")
