import pytest

from roost.classad import (
    ERROR,
    ClassAd,
    Expr,
    Pacer,
    ParseError,
    TooCostly,
    at_most,
    effort,
    evaluate,
    limits,
    parse,
)


def chain(length, step, first):
    """A0 is `first`, and each further attribute is `step` of the one before."""
    return ClassAd({"A0": first} | {f"A{n + 1}": Expr(step.format(f"A{n}")) for n in range(length)})


@pytest.mark.parametrize(
    "text",
    [
        '"' + "a" * limits.MAX_TEXT_CHARACTERS + '"',
        "1+" * limits.MAX_TOKENS + "1",
        "(" * 1000 + "1" + ")" * 1000,
        "{" * 1000 + "}" * 1000,
        "!" * 1000 + "a",
    ],
    ids=["length", "tokens", "parentheses", "lists", "prefixes"],
)
def test_an_expression_past_a_limit_is_refused(text):
    with pytest.raises(ParseError):
        parse(text)


def test_a_long_list_of_alternatives_is_not_deep():
    assert evaluate(" || ".join(f'Name == "n{n}"' for n in range(3000)), ClassAd({"Name": "n2999"})) is True


@pytest.mark.parametrize(
    ("step", "first", "within", "value", "beyond"),
    [
        ("{0} + 1", 0, 90, 90, 200),
        ("{0} + {0}", 1, 10, 1024, 60),
        ("strcat({0}, {0})", "x" * 4096, 2, "x" * 16384, 9),
    ],
    ids=["depth", "steps", "string"],
)
def test_an_evaluation_past_a_limit_is_an_error_that_cannot_be_masked(step, first, within, value, beyond):
    ad = chain(beyond, step, first)
    assert evaluate(f"A{within}", ad) == value
    assert evaluate(f"isError(A{beyond})", ad) is ERROR


@pytest.mark.parametrize(
    "pattern",
    [
        "^(a|aa)+$",
        "a" * (limits.MAX_PATTERN_SIZE + 1),
        "(a{400}){400}",
        "(?x)(a{400} #(\n){400}",
        "(" * 18 + "a" + ")+" * 18,
    ],
    ids=["backtracking", "length", "counts", "counts with a comment", "nested repeats"],
)
def test_a_pattern_that_would_stall_a_service_is_an_error(pattern):
    assert evaluate("regexp(P, S)", ClassAd({"P": pattern, "S": "a" * 80 + "!"})) is ERROR


def test_repeats_side_by_side_are_within_the_limit():
    assert evaluate("regexp(P, S)", ClassAd({"P": "([a-f]{8}-)+" * 30, "S": "abcdefab-" * 30})) is True


def test_a_cache_empties_itself_rather_than_grow():
    cache = limits.BoundedCache(str.upper, lambda key, _: len(key), capacity=4)
    assert [cache[key] for key in ("ab", "cd", "ef")] == ["AB", "CD", "EF"]
    assert list(cache) == ["ef"]


@pytest.mark.parametrize("pattern", ["(" * 5000 + ")" * 5000, "(?u)a", "a{99999999999999999999}"])
def test_a_pattern_that_the_library_cannot_compile_is_an_error(pattern):
    assert evaluate('regexp(P, "a")', ClassAd({"P": pattern})) is ERROR


def test_one_evaluation_cannot_compile_pattern_after_pattern():
    many = " || ".join(f'regexp(strcat(P, {n}), "")' for n in range(70))
    assert evaluate(many, ClassAd({"P": "(a|b)" * 3900})) is ERROR


def test_a_loop_of_evaluations_is_given_up_past_its_allowance():
    ad = chain(10, "{0} + {0}", 1)
    with at_most(100_000):
        assert evaluate("A10", ad) == 1024
        with pytest.raises(TooCostly):
            for _ in range(100):
                evaluate("A10", ad)
    assert (evaluate("A10", ad), evaluate("A10", ad, steps=1000)) == (1024, ERROR)


def test_a_pacer_holds_back_only_the_account_whose_expressions_are_costly_and_only_for_a_while():
    pacer, ad = Pacer(), ClassAd({"S": "a" * 999_999})
    for account, text in [("ana", "size(S)"), ("ben", "1 + 1")] * 100:
        began = effort()
        evaluate(text, ad)
        pacer.charge(account, began, now=0)
    assert [pacer.must_wait("ana", 0), pacer.must_wait("ben", 0), pacer.must_wait("ana", 60)] == [
        True,
        False,
        False,
    ]


def test_a_pacer_lets_an_accounts_other_work_by_unless_it_keeps_turning_out_costly():
    pacer, ad, waited = Pacer(), ClassAd({"S": "a" * 999_999}), []
    for work in range(300):
        waited.append(pacer.must_wait("ana", 0, work))
        began = effort()
        evaluate("size(S)", ad)
        pacer.charge("ana", began, 0, work)
        if work == 100:
            assert pacer.must_wait("ana", 0, work) and not any(waited)
    assert waited[-1]
