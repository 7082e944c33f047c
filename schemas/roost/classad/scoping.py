"""How a name finds its attribute: in MY and the ads around it, then in TARGET."""

from typing import Final

from .runtime import ABSENT, Ad, Code, NestedAd, Operand, Run, Source, WholeAd, as_ad
from .syntax import AD_NAMES, SIDES
from .values import ERROR, UNDEFINED

# Names that have a value even where no attribute defines them.
IMPLICIT: Final = AD_NAMES | {"currenttime"}
# Shorter strings are covered by the step that their name costs.
_SHORT = 256


def bare_name(key: str) -> Code:
    if key in IMPLICIT:
        return lambda my, target, run: select(as_ad(my, target), key, run)

    def bare(my: Source, target: Source, run: Run) -> Operand:
        found = my.lookup(key)
        if found is None:
            found = target.lookup(key)
            if found is None or not reaches_target(my):
                return UNDEFINED
            my, target = target, outermost(my)
        if type(found) is int or type(found) is bool or type(found) is float:
            return found
        if type(found) is str and len(found) < _SHORT:
            return found
        return run.resolve(found, my, target)

    return bare


def sided_name(side: str, key: str) -> Code:
    """`MY.key` or `TARGET.key`."""
    if key in IMPLICIT:
        return lambda my, target, run: select(_implicit(side, as_ad(my, target), run), key, run)
    mine = side == "my"

    def sided(my: Source, target: Source, run: Run) -> Operand:
        found = (my if mine else target).lookup(key)
        if type(found) is int or type(found) is bool or type(found) is float:
            return found
        if type(found) is str and len(found) < _SHORT:
            return found
        if found is None:
            return UNDEFINED
        return run.resolve(found, my, target) if mine else run.resolve(found, target, outermost(my))

    return sided


def absolute_name(key: str) -> Code:
    return lambda my, target, run: select(WholeAd(outermost(my), target), key, run)


def select(base: Operand, key: str, run: Run) -> Operand:
    """`base.key`. Of a list, that of each member."""
    if isinstance(base, (WholeAd, NestedAd)):
        found = base.lookup(key)
        return _implicit(key, base, run) if found is None else run.resolve(found, base, base.target)
    if isinstance(base, list):
        run.spend(2 * len(base))
        return [select(member, key, run) for member in base]
    return UNDEFINED if base is UNDEFINED else ERROR


def subscript(base: Operand, index: Operand, run: Run) -> Operand:
    if base is ERROR or index is ERROR:
        return ERROR
    if base is UNDEFINED or index is UNDEFINED:
        return UNDEFINED
    if isinstance(base, list) and type(index) is int:
        return base[index] if 0 <= index < len(base) else ERROR
    if isinstance(base, (WholeAd, NestedAd)) and isinstance(index, str):
        return select(base, index.lower(), run) if base.defines(index.lower()) else UNDEFINED
    return ERROR


def reaches_target(my: Source) -> bool:
    return type(my) is not NestedAd or my.reaches_target


def outermost(my: Source) -> Source:
    while type(my) is NestedAd:
        my = my.outer
    return my.scope if type(my) is WholeAd else my


def _implicit(key: str, ad: Ad, run: Run) -> Operand:
    if key not in IMPLICIT:
        return UNDEFINED
    if key == "currenttime":
        return run.now()
    if key == "parent":
        return ad.outer if isinstance(ad, NestedAd) else UNDEFINED
    if key not in SIDES:
        return WholeAd(outermost(ad), ad.target)
    if SIDES[key] == "my":
        return ad
    return UNDEFINED if ad.target is ABSENT else WholeAd(ad.target, outermost(ad))
