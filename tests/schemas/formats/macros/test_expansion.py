from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.formats.errors import FormatError, Location
from roost.formats.macros import Batch, Macros, expand, literal


def table(**values):
    macros = Macros(environ={"HOME": "/home/ada"}, cwd=Path("/work"), random=Random(1))
    for line, (name, value) in enumerate(values.items(), 1):
        macros.define(name, value, Location("file", line))
    return macros


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$(n)$(N)", "77"),
        ("<$(missing)>", "<>"),
        ("$(missing:none) $(empty:$(n))", "none 7"),
        ("$($(pointer))", "7"),
        ("$(DOLLAR)(n)", "$(n)"),
        ("$$(Memory) costs $5 $(", "$$(Memory) costs $5 $("),
        ("$ENV(HOME) $ENV(NONE:x)", "/home/ada x"),
        ("$INT(sum) $INT(n,%03d)", "14 007"),
        ("$REAL(sum,%.2f)", "14.50"),
        ("$EVAL(sum)", "1.450000000000000E+01"),
        ("$STRING(call)", "a7"),
        ("$SUBSTR(path,-6,3)", "tar"),
        ("$CHOICE(1,colours) $CHOICE(0,a,b)", "green a"),
        ("$Fp(path) $Fd(path) $Fn(path) $Fx(path)", "in/raw/ raw/ data.tar .gz"),
        ("$Ffq(path)", '"/work/in/raw/data.tar.gz"'),
        ("$BASENAME(path,.tar.gz)", "data"),
    ],
)
def test_references_and_functions_expand(text, expected):
    macros = table(
        n="7",
        empty="",
        pointer="n",
        sum="2 * $(n) + 0.5",
        call='strcat("a", $(n))',
        path="in/raw/data.tar.gz",
        colours="red, green",
    )
    assert expand(text, macros) == expected


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("$INT(two words)", "does not evaluate to a number"),
        ("$INT(1,%s)", "is not a format"),
        ("$CHOICE(2,a,b)", "no item 2"),
        ("$RANDOM_INTEGER(5,1)", "min <= max"),
        ("$SUBSTR(x)", "too few arguments"),
        ("$(outer)", "OUTER -> INNER -> OUTER"),
    ],
)
def test_an_error_is_located_at_the_innermost_definition(value, cause):
    with pytest.raises(FormatError, match=f"^file:2: .*{cause}"):
        expand("$(outer)", table(outer="$(inner)", inner=value))


@pytest.mark.parametrize(
    ("first", "step", "length", "cause"),
    [
        ("x", "$(m{0})", 100, "nested more than 64"),
        ("x", "$(m{0})$(m{0})", 40, "more than 1,048,576 characters"),
        ("$RANDOM_CHOICE(,)", "$(m{0})$(m{0})", 40, "more than 20,000 macros"),
    ],
)
def test_runaway_expansion_is_refused(first, step, length, cause):
    macros = table(m0=first, **{f"m{n + 1}": step.format(n) for n in range(length)})
    with pytest.raises(FormatError, match=cause):
        expand(f"$(m{length})", macros)


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(["$", "(", ")", "a", "$(a)", "$INT", ":", "$(DOLLAR)"])).map("".join))
def test_literal_text_comes_out_as_it_went_in(text):
    assert expand("$(b)", table(a="1", b=literal(text))) == text


def test_a_batch_keeps_what_jobs_share_as_one_string():
    macros = table(program="run.$(Cluster)", output="$(program).$(Item:none).$INT(Process,%02d)")
    batch = Batch(macros, 2, {"Cluster": "9", "Process": ["0", "1"], "Item": ["a", ""]})
    assert batch.get("program") == "run.9"
    assert batch.get("output") == ["run.9.a.00", "run.9.none.01"]
    assert batch.get("input") is None


def test_a_default_is_computed_only_for_the_jobs_that_need_it():
    batch = Batch(table(), 2, {"Given": ["x", ""], "Size": ["not a number", "4"]})
    assert batch.expand("$(Given:$INT(Size))") == ["x", "4"]


def test_each_job_draws_its_own_random_number():
    assert set(Batch(table(), 100).expand("$RANDOM_INTEGER(0,10,5)")) == {"0", "5", "10"}


def test_macros_that_nothing_reads_are_known():
    macros = table(a="$(b)", b="1", typo="2")
    expand("$(a)", macros)
    assert [definition.name for definition in macros.unused()] == ["typo"]
