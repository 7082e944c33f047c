"""The entry points of evaluation, and the cache of compiled expressions."""

from collections.abc import Iterable, Iterator

from .compiler import compile_tree, constant
from .lexer import ParseError
from .limits import CHARACTERS_PER_STEP, MAX_NESTING, MAX_STEPS, BoundedCache, LimitExceeded
from .meter import METER, TooCostly
from .parser import parse_tree
from .runtime import ABSENT, NestedAd, Operand, Program, Run, WholeAd
from .scoping import select
from .values import ERROR, UNDEFINED, Expr, Scope, UserMaps, Value, is_true

# Deep nesting under deep references can exhaust the stack before any one limit is reached, and a Scope
# may hold an integer too large for a real or for the calendar.
_TOO_MUCH = (LimitExceeded, RecursionError, OverflowError)
_COMPOUND = (list, WholeAd, NestedAd)
# Reading and compiling a step costs about as much as running it so many times.
_COMPILING_EFFORT = 30


def evaluate(
    expression: str | Expr,
    my: Scope | None = None,
    target: Scope | None = None,
    *,
    now: float | None = None,
    maps: UserMaps | None = None,
    steps: int = MAX_STEPS,
) -> Value:
    """The value of an expression. `now` is what `time()` and CurrentTime give; None reads the clock.

    `maps` are those that `userMap()` can name. Work past `steps` makes the value ERROR.
    A `str` that does not parse raises ParseError. An `Expr` does not: it may have come over the bus.
    """
    run = Run(_PROGRAMS, now, 0, maps, steps)
    try:
        if isinstance(expression, Expr):
            program = _PROGRAMS[expression.text]
        elif (program := _PROGRAMS[expression]).tree is None:
            parse_tree(expression)
        run.steps = program.steps
        if run.steps > steps:
            return ERROR
        value = program.code(ABSENT if my is None else my, ABSENT if target is None else target, run)
        if type(value) is bool or not isinstance(value, _COMPOUND):
            return value
        return _exported(value, run, 0)
    except _TOO_MUCH:
        return ERROR
    finally:
        METER.spent += run.steps
        if METER.spent > METER.ceiling:
            raise TooCostly


def evaluate_attribute(
    name: str,
    my: Scope,
    target: Scope | None = None,
    *,
    now: float | None = None,
    maps: UserMaps | None = None,
    steps: int = MAX_STEPS,
) -> Value:
    """The value of an attribute of `my`, or UNDEFINED if it has none of that name."""
    found = my.lookup(name.lower())
    if found is None:
        return UNDEFINED
    if type(found) is int or type(found) is str or type(found) is bool or type(found) is float:
        return found
    run = Run(_PROGRAMS, now, 0, maps, steps)
    try:
        value = run.resolve(found, my, ABSENT if target is None else target)
        if type(value) is bool or not isinstance(value, _COMPOUND):
            return value
        return _exported(value, run, 0)
    except _TOO_MUCH:
        return ERROR
    finally:
        METER.spent += run.steps
        if METER.spent > METER.ceiling:
            raise TooCostly


def truths(expression: Expr, scopes: Iterable[Scope], *, now: float | None = None) -> Iterator[bool]:
    """Whether it holds in each scope, with the setting up done once."""
    program = _PROGRAMS[expression.text]
    code, steps = program.code, program.steps
    run = Run(_PROGRAMS, now, steps)
    for scope in scopes:
        try:
            value = code(scope, ABSENT, run) if steps <= MAX_STEPS else ERROR
        except _TOO_MUCH:
            value = ERROR
        METER.spent += run.steps
        if METER.spent > METER.ceiling:
            raise TooCostly
        if run.steps != steps or run.pattern_seconds or run.compiling_seconds:
            run = Run(_PROGRAMS, now, steps)
        yield value is not False and is_true(value)


def _exported(value: Operand, run: Run, depth: int) -> Value:
    """A result in plain lists and dicts that the caller may keep or change."""
    run.spend(1)
    if not isinstance(value, _COMPOUND):
        return value
    if depth > MAX_NESTING:
        raise LimitExceeded
    if isinstance(value, list):
        return [_exported(member, run, depth + 1) for member in value]
    names = value.names()
    if names is None:
        return ERROR
    return {name: _exported(select(value, name.lower(), run), run, depth + 1) for name in names}


def _compile(text: str) -> Program:
    try:
        program = compile_tree(parse_tree(text))
    except ParseError:
        program = Program(constant(ERROR), 1 + len(text) // 4, None)
    METER.spent += _COMPILING_EFFORT * program.steps
    return program


_PROGRAMS = BoundedCache[str, Program](
    _compile, lambda text, program: 4 + program.steps + len(text) // CHARACTERS_PER_STEP, capacity=250_000
)
