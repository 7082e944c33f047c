"""The built-in functions that take expressions rather than values.

Each form turns its compiled arguments into code, or into None if they can only give an error.
"""

from collections.abc import Callable
from typing import Final, TypeAlias

import msgspec

from . import functions
from .analysis import references_of
from .functions.conversions import to_string
from .operators import truth
from .printing import AS_STRING
from .runtime import Bound, Code, Found, NestedAd, Operand, Program, Run, Source, WholeAd, as_ad, scope_of
from .scoping import outermost, reaches_target
from .syntax import Name, Node, Select
from .values import ERROR, UNDEFINED, Expr, is_true

Compile: TypeAlias = Callable[[Node], Program]
Form: TypeAlias = Callable[[list[Program], Compile], Code | None]
_Locator: TypeAlias = Callable[[Source, Source, Run], Found | None]

_STEPS_PER_PARSED_CHARACTER = 8


def conditional(condition: Code, then: Code, otherwise: Code) -> Code:
    def choose(my: Source, target: Source, run: Run) -> Operand:
        holds = condition(my, target, run)
        if type(holds) is not bool:
            holds = truth(holds)
            if type(holds) is not bool:
                return holds
        return (then if holds else otherwise)(my, target, run)

    return choose


def _if_then_else(arguments: list[Program], compile_tree: Compile) -> Code | None:
    return conditional(*(argument.code for argument in arguments)) if len(arguments) == 3 else None


def _eval(arguments: list[Program], compile_tree: Compile) -> Code | None:
    def evaluate_text(my: Source, target: Source, run: Run) -> Operand:
        text = to_string(run, arguments[0].code(my, target, run))
        if not isinstance(text, str):
            return ERROR
        run.spend(len(text) * _STEPS_PER_PARSED_CHARACTER)
        return run.enter(run.programs[text], my, target, object())

    return evaluate_text if len(arguments) == 1 else None


def _locator(reference: Node | None, compile_tree: Compile) -> _Locator | None:
    """Code that finds what a reference names, without evaluating it. None if this is no reference."""
    if isinstance(reference, Name):
        key = reference.name.lower()

        def locate_name(my: Source, target: Source, run: Run) -> Found | None:
            found = as_ad(my, target).lookup(key)
            if found is None and reaches_target(my):
                return WholeAd(target, outermost(my)).lookup(key)
            return found

        return locate_name
    if isinstance(reference, Select):
        key, base = reference.name.lower(), compile_tree(reference.base).code

        def locate_member(my: Source, target: Source, run: Run) -> Found | None:
            ad = base(my, target, run)
            return ad.lookup(key) if isinstance(ad, (WholeAd, NestedAd)) else None

        return locate_member
    return None


def _eval_in_each_context(arguments: list[Program], compile_tree: Compile) -> Code | None:
    if len(arguments) != 2:
        return None
    written, contexts = arguments
    locate = _locator(written.tree, compile_tree)

    def in_each(my: Source, target: Source, run: Run) -> Operand:
        # A reference stands for the expression that it names, which is how RequireGPUs reaches each GPU.
        found = locate(my, target, run) if locate else None
        ads = contexts.code(my, target, run)
        if not isinstance(ads, list):
            return UNDEFINED if ads is UNDEFINED else ERROR
        return [within(ad, found, run) for ad in ads]

    def within(ad: Operand, found: Found | None, run: Run) -> Operand:
        run.spend(4)
        if not isinstance(ad, (WholeAd, NestedAd)):
            return UNDEFINED if ad is UNDEFINED else ERROR
        if isinstance(ad, NestedAd):
            ad = msgspec.structs.replace(ad, reaches_target=True)
        if found is not None and not isinstance(found, Bound):
            return run.resolve(found, ad, ad.target)
        program = written if found is None else run.program_of(found.expression)
        return run.enter(program, scope_of(ad), ad.target, object())

    return in_each


def _count_matches(arguments: list[Program], compile_tree: Compile) -> Code | None:
    in_each = _eval_in_each_context(arguments, compile_tree)
    if in_each is None:
        return None

    def count(my: Source, target: Source, run: Run) -> Operand:
        results = in_each(my, target, run)
        if isinstance(results, list):
            return sum(map(is_true, results))
        return 0 if results is UNDEFINED else ERROR

    return count


def _tree_of(found: Bound, run: Run) -> Node | None:
    program = run.program_of(found.expression)
    run.spend(4 * program.steps)
    return program.tree


def _unparse(arguments: list[Program], compile_tree: Compile) -> Code | None:
    if len(arguments) != 1 or (locate := _locator(arguments[0].tree, compile_tree)) is None:
        return None

    def unparse(my: Source, target: Source, run: Run) -> Operand:
        found = locate(my, target, run)
        if not isinstance(found, Bound):
            return "" if found is None else run.paid(AS_STRING.value(found))
        tree = _tree_of(found, run)
        return ERROR if tree is None else run.paid(AS_STRING.tree(tree))

    return unparse


def _unresolved(arguments: list[Program], compile_tree: Compile) -> Code | None:
    if len(arguments) not in (1, 2) or (locate := _locator(arguments[0].tree, compile_tree)) is None:
        return None

    def unresolved(my: Source, target: Source, run: Run) -> Operand:
        found = locate(my, target, run)
        if found is None:
            return UNDEFINED
        names = _external_names(found, run)
        if len(arguments) == 1:
            return run.paid(",".join(names))
        pattern, matcher = arguments[1].code(my, target, run), functions.find("regexpmember")
        return matcher.function(run, pattern, names, "i") if matcher and isinstance(pattern, str) else ERROR

    return unresolved


def _external_names(start: Found, run: Run) -> list[str]:
    """The names that an attribute reads, directly or through others, and that its own ad lacks."""
    external: dict[str, str] = {}
    seen: set[Expr | Program] = set()
    pending = [start]
    while pending:
        found = pending.pop()
        if not isinstance(found, Bound) or found.expression in seen:
            continue
        seen.add(found.expression)
        if (tree := _tree_of(found, run)) is None:
            continue
        read, spellings = references_of(tree)
        ad = as_ad(found.my, found.target)
        for key in read.my | read.bare:
            if (inner := ad.lookup(key)) is not None:
                pending.append(inner)
            elif key != "currenttime":
                external[key] = spellings[key]
        external |= {key: spellings[key] for key in read.target}
    return [external[key] for key in sorted(external)]


FORMS: Final[dict[str, Form]] = {
    "ifthenelse": _if_then_else,
    "eval": _eval,
    "evalineachcontext": _eval_in_each_context,
    "countmatches": _count_matches,
    "unparse": _unparse,
    "unresolved": _unresolved,
}
