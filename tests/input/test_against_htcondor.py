"""Random expressions, evaluated here and by HTCondor's own library. .ci/setup.d/classad2.sh installs that."""

import json
import os
import subprocess
from pathlib import Path
from random import Random

import pytest

from roost.classad import ERROR, Special, evaluate, parse_ad
from tests.input.expressions import MY, TARGET, expression

pytestmark = pytest.mark.slow

PYTHON = os.environ.get("CLASSAD2_PYTHON")
ADS = parse_ad(MY), parse_ad(TARGET)


def ours(text):
    return evaluate(text, *ADS)


def plain(value):
    if isinstance(value, Special):
        return {"is": value.name}
    return list(map(plain, value)) if isinstance(value, list) else value


def typed(value):
    return (
        list(map(typed, value))
        if isinstance(value, list)
        else (type(value), value if value == value else "NaN")
    )


def is_meant(text, operands, theirs):
    """Whether this is one of the differences that docs/classads.md lists."""
    function, value = text.partition("(")[0], ours(text)
    if value is ERROR and theirs == -(2**63):
        return function in ("pow", "int", "floor", "ceiling", "round")
    if isinstance(value, str) and isinstance(theirs, str) and "{" in value:
        return value.replace(" -", "-") == theirs.replace(" -", "-")
    if any(isinstance(operand, int | float) and abs(operand) >= 2**31 for operand in operands):
        return function in ("substr", "interval", "pow", "quantize") or text.endswith("]") or ">>" in text
    match function, operands:
        case "stringListMax" | "stringListMin", _:
            return isinstance(value, int | float) and not 1e-37 < value < 1e38
        case "replaceAll", _:
            return theirs == {"is": "ERROR"} and ours(f'regexp({json.dumps(operands[0])}, "")') is True
        case "regexpMember", _:
            return value is ERROR and ours(f'regexp({json.dumps(operands[0])}, "")') is ERROR
        case "stringListSubsetMatch", [str(wanted), _]:
            return not wanted.strip(", ")
        case "", [int(number), int(places)] if " >>" in text:
            return number < 0 and not 0 < places < 64
    return False


@pytest.mark.skipif(not PYTHON, reason="CLASSAD2_PYTHON must name a Python that has the htcondor package")
def test_random_expressions_have_htcondors_values():
    random = Random(int(os.environ.get("SEED", "1")))
    pending, parts = [expression(random) for _ in range(int(os.environ.get("EXPRESSIONS", "20000")))], {}
    for text, inner in pending:
        parts[text] = [each for each, _ in inner]
        pending += inner
    asked = "".join(json.dumps([text, MY, TARGET]) + "\n" for text in parts)
    oracle = [PYTHON, Path(__file__).with_name("oracle.py")]
    said = subprocess.check_output(oracle, input=asked, text=True, env={"CONDOR_CONFIG": "ONLY_ENV"})
    theirs = dict(zip(parts, map(json.loads, said.splitlines()), strict=True))
    differing = {text for text in parts if typed(plain(ours(text))) != typed(theirs[text])}

    def is_spoilt(text):
        return text in differing or any(map(is_spoilt, parts[text]))

    # A difference is blamed on the innermost expression that has it.
    blamed = [text for text in differing if not any(map(is_spoilt, parts[text]))]
    wrong = [text for text in blamed if not is_meant(text, list(map(ours, parts[text])), theirs[text])]
    print(f"{len(parts):,} expressions, {len(blamed)} differences, {len(wrong)} not meant")
    assert not wrong, "\n".join(f"{t}: {ours(t)!r}, not {theirs[t]!r}" for t in sorted(wrong, key=len)[:25])
