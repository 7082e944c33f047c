"""Syntax trees to closures. Everything that the text alone decides is decided here, once."""

from collections.abc import Callable

from . import functions, scoping
from .forms import FORMS, conditional
from .limits import CHARACTERS_PER_STEP
from .operators import BINARY, TESTS, UNARY, truth
from .runtime import Code, NestedAd, Operand, Program, Run, Source, WrittenList, as_ad
from .syntax import (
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
    side_of,
    ungrouped,
)
from .values import ERROR, UNDEFINED, folded

_STEPS_PER_CALL = 4


def compile_tree(tree: Node) -> Program:
    return _Compiler().program(tree)


def constant(value: Operand) -> Code:
    return lambda my, target, run: value


class _Compiler:
    def __init__(self) -> None:
        self._steps = 0

    def program(self, node: Node) -> Program:
        before = self._steps
        code = self._code(node)
        return Program(code, self._steps - before, node)

    def _code(self, node: Node) -> Code:
        self._steps += 1
        match node:
            case Literal(value):
                self._steps += len(value) // CHARACTERS_PER_STEP if isinstance(value, str) else 0
                return constant(value)
            case Name(name, absolute):
                return (scoping.absolute_name if absolute else scoping.bare_name)(self._key(name))
            case Chain(operands):
                return _chain(node, list(map(self._code, operands)))
            case Group(inner):
                return self._code(inner)
            case Select(base, name):
                side, key = side_of(base), self._key(name)
                return scoping.sided_name(side, key) if side else _select(self._code(base), key)
            case Call(name, arguments):
                self._steps += _STEPS_PER_CALL + len(name) // CHARACTERS_PER_STEP
                return _call(name.lower(), list(map(self.program, arguments)))
            case Unary(operator, operand):
                return _unary(UNARY[operator], self._code(operand))
            case Subscript(base, index):
                return _subscript(self._code(base), self._code(index))
            case Fallback(preferred, default):
                return _fallback(self._code(preferred), self._code(default))
            case Conditional(condition, then, otherwise):
                return conditional(self._code(condition), self._code(then), self._code(otherwise))
            case ListOf(members):
                return _list(node, list(map(self._code, members)))
            case AdOf():
                return _ad(
                    node, {self._key(name): self.program(each) for name, each in node.members.values()}
                )

    def _key(self, name: str) -> str:
        self._steps += len(name) // CHARACTERS_PER_STEP
        return name.lower()


def _chain(node: Chain, codes: list[Code]) -> Code:
    symbol = node.operators[0]
    if symbol in ("&&", "||"):
        return _logical(codes, decisive=symbol == "||")
    if len(codes) > 2:
        return _left_to_right(codes, node.operators)
    left, right = codes
    last = ungrouped(node.operands[1])
    if symbol in TESTS:
        if isinstance(last, Literal):
            return _comparison_with(symbol, left, last.value)
        return _comparison(symbol, left, right)
    operate = BINARY[symbol]
    if isinstance(last, Literal):
        literal = last.value
        return lambda my, target, run: operate(left(my, target, run), literal)
    return lambda my, target, run: operate(left(my, target, run), right(my, target, run))


def _logical(codes: list[Code], decisive: bool) -> Code:
    """Operands in turn until one is `decisive` or an error. Undefined decides only if nothing else does."""
    neutral = not decisive

    def logical(my: Source, target: Source, run: Run) -> Operand:
        result: Operand = neutral
        for code in codes:
            value = code(my, target, run)
            if value is neutral:
                continue
            if value is decisive:
                return value
            value = truth(value)
            if value is UNDEFINED:
                result = value
            elif value is not neutral:
                return value
        return result

    return logical


def _left_to_right(codes: list[Code], symbols: list[str]) -> Code:
    first = codes[0]
    rest = [(BINARY[symbol], code) for symbol, code in zip(symbols, codes[1:], strict=True)]

    def left_to_right(my: Source, target: Source, run: Run) -> Operand:
        value = first(my, target, run)
        for operate, code in rest:
            value = operate(value, code(my, target, run))
        return value

    return left_to_right


def _comparison(symbol: str, left: Code, right: Code) -> Code:
    test, in_general = TESTS[symbol], BINARY[symbol]

    def comparison(my: Source, target: Source, run: Run) -> Operand:
        one, other = left(my, target, run), right(my, target, run)
        return test(one, other) if type(one) is int is type(other) else in_general(one, other)

    return comparison


def _comparison_with(symbol: str, left: Code, literal: Operand) -> Code:
    """Most clauses of real requirements and constraints have this form."""
    test, in_general = TESTS[symbol], BINARY[symbol]
    if isinstance(literal, str):
        lowered = folded(literal)

        def with_string(my: Source, target: Source, run: Run) -> Operand:
            value = left(my, target, run)
            if type(value) is str and value.isascii():
                return test(value.lower(), lowered)
            return in_general(value, literal)

        return with_string
    kind = type(literal) if isinstance(literal, (int, float)) else None

    def with_number(my: Source, target: Source, run: Run) -> Operand:
        value = left(my, target, run)
        return test(value, literal) if type(value) is kind else in_general(value, literal)

    return with_number


def _unary(operate: Callable[[Operand], Operand], operand: Code) -> Code:
    return lambda my, target, run: operate(operand(my, target, run))


def _select(base: Code, key: str) -> Code:
    return lambda my, target, run: scoping.select(base(my, target, run), key, run)


def _subscript(base: Code, index: Code) -> Code:
    return lambda my, target, run: scoping.subscript(base(my, target, run), index(my, target, run), run)


def _fallback(preferred: Code, default: Code) -> Code:
    def fallback(my: Source, target: Source, run: Run) -> Operand:
        value = preferred(my, target, run)
        return default(my, target, run) if value is UNDEFINED else value

    return fallback


def _list(node: ListOf, codes: list[Code]) -> Code:
    def written(members: list[Operand]) -> WrittenList:
        value = WrittenList(members)
        value.tree = node
        return value

    literals: list[Operand] = [member.value for member in node.members if isinstance(member, Literal)]
    if len(literals) == len(codes):
        return constant(written(literals))
    return lambda my, target, run: written([code(my, target, run) for code in codes])


def _ad(node: AdOf, members: dict[str, Program]) -> Code:
    return lambda my, target, run: NestedAd(node, members, as_ad(my, target), target)


def _call(key: str, arguments: list[Program]) -> Code:
    if key in FORMS:
        return FORMS[key](arguments, compile_tree) or constant(ERROR)
    builtin = functions.find(key)
    if builtin is None or len(arguments) not in builtin.arity:
        return constant(ERROR)
    function = builtin.function
    codes: list[Callable[[Source, Source, Run], object]] = [argument.code for argument in arguments]
    if builtin.takes_run:
        codes.insert(0, lambda my, target, run: run)

    def call(my: Source, target: Source, run: Run) -> Operand:
        values = []
        for code in codes:
            values.append(code(my, target, run))
        result = function(*values)
        return result if type(result) is bool else run.paid(result)

    return call
