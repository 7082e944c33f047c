"""The state of one evaluation, and the values that exist only during it.

Compiled code is a closure called as `code(my, target, run)`. Evaluating an attribute of the other ad
swaps the first two arguments, and evaluating one of a nested ad passes that ad as `my`.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Final, Protocol, TypeAlias

import msgspec

from .limits import CHARACTERS_PER_STEP, MAX_REFERENCE_DEPTH, MAX_STEPS, MAX_STRING_CHARACTERS, LimitExceeded
from .syntax import AdOf, ListOf, Node
from .values import ERROR, UNDEFINED, Attribute, Expr, Scalar, UserMaps


class Source(Protocol):
    """A caller's Scope, or an Ad."""

    def lookup(self, key: str, /) -> Found | None: ...


class _Absent:
    __slots__ = ()
    lookup: Callable[[str], None] = dict[str, None]().get


ABSENT: Final[Source] = _Absent()


class Program:
    """A compiled expression, and the steps charged each time it runs."""

    __slots__ = ("code", "steps", "tree")

    def __init__(self, code: Code, steps: int, tree: Node | None) -> None:
        self.code, self.steps, self.tree = code, steps, tree


class Bound(msgspec.Struct):
    """An expression found through an Ad, with the scopes in which it is to be evaluated."""

    expression: Expr | Program
    my: Source
    target: Source


class Run(msgspec.Struct, gc=False):
    """One evaluation: its clock, what it has spent, and the attributes that it is inside of."""

    programs: Mapping[str, Program]
    clock: float | None
    steps: int = 0
    maps: UserMaps | None = None
    limit: int = MAX_STEPS
    pattern_seconds: float = 0.0
    compiling_seconds: float = 0.0
    active: set[object] = msgspec.field(default_factory=set)

    def now(self) -> int:
        if self.clock is None:
            self.clock = time.time()
        return int(self.clock)

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self.limit:
            raise LimitExceeded

    def paid(self, value: Operand) -> Operand:
        """`value`, once its size is charged."""
        if type(value) is str:
            check_length(len(value))
            self.spend(len(value) // CHARACTERS_PER_STEP)
        elif type(value) is list:
            self.spend(len(value))
        return value

    def resolve(self, found: Found, my: Source, target: Source) -> Operand:
        """The value of an attribute found in `my`."""
        if type(found) is Expr:
            program = self.programs[found.text]
            return self.enter(program, my, target, (program, id(target)))
        if type(found) is Bound:
            program = self.program_of(found.expression)
            return self.enter(program, found.my, found.target, (program, id(found.target)))
        # Subclasses, such as a service's enum of job states, count as what they derive from.
        for kind in (bool, int, float, str):
            if isinstance(found, kind):
                return self.paid(kind(found))
        return ERROR

    def program_of(self, expression: Expr | Program) -> Program:
        return self.programs[expression.text] if isinstance(expression, Expr) else expression

    def enter(self, program: Program, my: Source, target: Source, identity: object) -> Operand:
        """Run a program. Meeting `identity` again on the way is a cycle, which is undefined."""
        active = self.active
        if identity in active:
            return UNDEFINED
        self.steps += program.steps
        if self.steps > self.limit or len(active) >= MAX_REFERENCE_DEPTH:
            raise LimitExceeded
        active.add(identity)
        value = program.code(my, target, self)
        active.remove(identity)
        return value


def check_length(characters: int) -> None:
    if characters > MAX_STRING_CHARACTERS:
        raise LimitExceeded


class WrittenList(list["Operand"]):
    """The value of `{...}`. HTCondor's `string()` shows such a list as written, not as evaluated."""

    __slots__ = ("tree",)
    tree: ListOf


class WholeAd:
    """A caller's Scope as a value: what MY and TARGET evaluate to."""

    __slots__ = ("scope", "target")

    def __init__(self, scope: Source, target: Source) -> None:
        self.scope, self.target = scope, target

    def lookup(self, key: str, /) -> Found | None:
        found = self.scope.lookup(key)
        return Bound(found, self.scope, self.target) if isinstance(found, Expr) else found

    def defines(self, key: str) -> bool:
        return self.scope.lookup(key) is not None

    def names(self) -> list[str] | None:
        """None for a Scope that cannot list its attributes."""
        return list(self.scope) if isinstance(self.scope, Mapping) else None


class NestedAd(msgspec.Struct):
    """The value of `[...]`. A name that it lacks is sought in the ads around it."""

    tree: AdOf
    members: dict[str, Program]
    outer: Ad
    target: Source
    # Bare names reach TARGET from a nested ad only within evalInEachContext and countMatches.
    reaches_target: bool = False

    def lookup(self, key: str, /) -> Found | None:
        program = self.members.get(key)
        return self.outer.lookup(key) if program is None else Bound(program, self, self.target)

    def defines(self, key: str) -> bool:
        return key in self.members

    def names(self) -> list[str]:
        return [name for name, _ in self.tree.members.values()]


Ad: TypeAlias = WholeAd | NestedAd
Operand: TypeAlias = Scalar | list["Operand"] | Ad
Found: TypeAlias = Attribute | Bound
Code: TypeAlias = Callable[[Source, Source, Run], Operand]


def as_ad(my: Source, target: Source) -> Ad:
    return my if isinstance(my, NestedAd) else WholeAd(my, target)


def scope_of(ad: Ad) -> Source:
    """What to pass as `my` to evaluate within `ad`."""
    return ad.scope if isinstance(ad, WholeAd) else ad
