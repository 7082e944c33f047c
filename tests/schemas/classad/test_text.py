import pickle

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.classad import (
    AdTable,
    ClassAd,
    Expr,
    ParseError,
    evaluate,
    format_ad,
    long_form,
    parse,
    parse_ad,
    to_json,
    unparse,
)

untimed = settings(deadline=None, derandomize=True, database=None, max_examples=150)
texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"))
literals = st.booleans() | st.integers(-(2**63) + 1, 2**63 - 1) | st.floats(-1e300, 1e300) | texts
OPERATORS = ["+", "-", "*", "/", "%", "<", ">=", "==", "=!=", "is", "&&", "||", "?:", "&", "|", "<<"]
ATOMS = ["0", "3", "2.5", "true", "undefined", '"a\\"b"', "A", "MY.B", "TARGET.A", "'odd name'"]
FORMS = ["({0})", "- {0}", "!{0}", "{0} ? {1} : {0}", "{{{0}, {1}}}", "[x = {0}].x", "strcat({0}, {1})"]
FORMS += [f"{{0}} {operator} {{1}}" for operator in OPERATORS]
expressions = st.recursive(
    st.sampled_from(ATOMS), lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner)
)


@untimed
@given(literals)
def test_a_literal_survives_printing_and_parsing(value):
    again = parse(unparse(value))
    assert (again, type(again)) == (value, type(value))


@untimed
@given(expressions)
def test_the_canonical_form_is_stable_and_means_the_same(text):
    my, target = parse_ad("[A = 2; B = A + 1; 'odd name' = 7]"), parse_ad("[A = 5]")
    canonical = unparse(parse(text))
    assert unparse(parse(canonical)) == canonical
    assert repr(evaluate(canonical, my, target)) == repr(evaluate(text, my, target))


@untimed
@given(st.text("ab1.\"'\\()[]{};,=?:+-*/&|! \n", max_size=20))
def test_any_text_is_refused_or_prints_as_something_that_parses(text):
    try:
        parsed = parse(text)
    except ParseError as error:
        assert str(error)
    else:
        assert parse(unparse(parsed)) == parsed


@untimed
@given(st.dictionaries(texts.filter(bool), literals, max_size=3))
def test_the_long_form_has_one_line_for_each_attribute_whatever_they_hold(attributes):
    assert format_ad(attributes).count("\n") == len(attributes)


@untimed
@given(st.text('ab\\" $', max_size=8))
def test_the_old_escapes_carry_any_line_of_text(text):
    assert parse(long_form(text), old_escapes=True) == text


def test_a_backslash_is_literal_only_with_the_old_escapes():
    assert parse(r'"C:\temp"', old_escapes=True) == "C:\\temp"
    assert parse(r'"C:\temp"') == "C:\temp"


@pytest.mark.parametrize("text", ["", "1 +", "(1", '"open', "a b", "{1,,2}", "[a]", "a = 1", "1 ? 2"])
def test_bad_syntax_is_refused(text):
    with pytest.raises(ParseError):
        parse(text)


def test_a_syntax_error_says_where():
    with pytest.raises(ParseError, match="at character 8"):
        parse("Cpus > > 1")


def test_an_ad_prints_sorted_without_regard_to_case():
    assert format_ad(parse_ad('[b = a+1; C = "x"; A = TRUE]')) == 'A = true\nb = a + 1\nC = "x"\n'


def test_json_marks_what_is_not_a_literal():
    assert [to_json(parse(text)) for text in ("1", '"s"', "a+1")] == [1, "s", "/Expr(a + 1)/"]


def test_a_name_ignores_case_and_keeps_its_first_spelling():
    ad = ClassAd({"RequestCpus": 1})
    ad["REQUESTCPUS"] = 2
    assert dict(ad) == {"RequestCpus": 2}


@pytest.mark.parametrize("duplicate", [ClassAd.copy, lambda ad: pickle.loads(pickle.dumps(ad))])
def test_a_copy_of_an_ad_is_independent(duplicate):
    ad = ClassAd({"A": 1})
    other = duplicate(ad)
    other["A"] = 2
    assert (evaluate("A", ad), evaluate("A", other)) == (1, 2)


def test_a_table_crosses_the_bus_with_strings_and_expressions_kept_apart():
    table = AdTable(2, {"Text": "a + 1"}, {"Sum": [Expr("a + 1"), None]})
    again = msgspec.msgpack.decode(msgspec.msgpack.encode(table), type=AdTable)
    assert [again.row(0), again.row(1)] == [{"Text": "a + 1", "Sum": Expr("a + 1")}, {"Text": "a + 1"}]
