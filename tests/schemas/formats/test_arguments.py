import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.formats.arguments import join_arguments, join_environment, split_arguments, split_environment
from roost.formats.errors import FormatError

AWKWARD = st.text("ab '\"\\\t\n=$é\u00a0")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", []),
        (" a \t b\n", ["a", "b"]),
        ("'a b' c", ["a b", "c"]),
        ("a '' b", ["a", "", "b"]),
        ("'it''s'", ["it's"]),
        ("--x='a b'c", ["--x=a bc"]),
        ('"a b" c\\ d', ['"a', 'b"', "c\\", "d"]),
    ],
)
def test_only_white_space_and_single_quotes_are_special(text, words):
    assert split_arguments(text) == words


@pytest.mark.parametrize("text", ["'a", "a'b", "'a''"])
def test_an_open_quote_is_an_error(text):
    with pytest.raises(FormatError, match="never closed"):
        split_arguments(text)


@given(st.lists(AWKWARD))
def test_any_words_survive_joining(words):
    assert split_arguments(join_arguments(words)) == words


@given(st.dictionaries(st.text("AB_ '", min_size=1), AWKWARD))
def test_any_variables_survive_joining(variables):
    assert split_environment(join_environment(variables)) == variables


def test_the_later_of_two_variables_wins():
    assert split_environment("A=1 a=2 A=x=y") == {"A": "x=y", "a": "2"}


@pytest.mark.parametrize("text", ["A", "=1"])
def test_a_variable_needs_a_name_and_an_equals_sign(text):
    with pytest.raises(FormatError, match="NAME=VALUE"):
        split_environment(text)
