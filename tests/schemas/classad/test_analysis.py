import pytest

from roost.classad import Expr, comparison, conjuncts, references


def test_references_are_sorted_by_the_ad_they_name():
    found = references(Expr("MY.Cpus < TARGET.Cpus && member(Arch, {[Local = 1; b = Local].b})"))
    assert (found.my, found.target, found.bare) == ({"cpus"}, {"cpus"}, {"arch"})
    assert not found.volatile and not found.opaque


@pytest.mark.parametrize("text", ["time() > 5", "CurrentTime", "random(2)", "formatTime()"])
def test_the_clock_and_random_numbers_make_an_expression_volatile(text):
    assert references(Expr(text)).volatile


@pytest.mark.parametrize("text", ["eval(Rule)", "TARGET[Which]"])
def test_a_computed_name_makes_an_expression_opaque(text):
    assert references(Expr(text)).opaque


def test_conjuncts_are_the_outermost_clauses():
    clauses = conjuncts(Expr("((a > 1) && (b || c && d)) && e"))
    assert [clause.text for clause in clauses] == ["a > 1", "b || c && d", "e"]


def test_a_comparison_comes_apart_and_nothing_else_does():
    assert comparison(Expr("(Memory >= 2 * x)")) == (Expr("Memory"), ">=", Expr("2 * x"))
    assert comparison(Expr("a < b && c")) is None
