import time

import pytest

from roost.classad import ERROR, UNDEFINED, Expr, MapRule, evaluate, evaluate_attribute, is_true, parse_ad

JOB = parse_ad('[Owner = "ada"; RequestMemory = 512; Fits = RequestMemory <= Memory; Name = "job"]')
MACHINE = parse_ad('[Memory = 2048; Name = "node1"; Spare = Memory - TARGET.RequestMemory; Who = MY.Name]')

OPERATORS = [
    ("2 + 3 * 4", 14),
    ("10 - 4 - 3", 3),
    ("-7 / 2", -3),
    ("-7 % 3", -1),
    ("7 / 2.0", 3.5),
    ("1 / 0", ERROR),
    ("9223372036854775807 + 1", -(2**63)),
    ("6 & 3 | 8", 10),
    ("-8 >> 1", -4),
    ("-1 >>> 60", 15),
    ('"a" + 1', ERROR),
    ("Missing + 1", UNDEFINED),
    ("Missing + error", ERROR),
    ('"Linux" == "LINUX"', True),
    ('"Linux" =?= "LINUX"', False),
    ('"apple" < "Banana"', True),
    ("1 == 1.0", True),
    ("1 is 1.0", False),
    ('1 == "1"', ERROR),
    ("Missing == 1", UNDEFINED),
    ("Missing isnt undefined", False),
    ("Missing && false", False),
    ("Missing && true", UNDEFINED),
    ("Missing || true", True),
    ("false && error", False),
    ("error || true", ERROR),
    ("!Missing", UNDEFINED),
    ("Missing ?: 4", 4),
    ("0 ?: 4", 0),
    ("Missing ? 1 : 2", UNDEFINED),
    ("false ? 1 : true ? 2 : 3", 2),
    ("{5, 6}[1]", 6),
    ("{5, 6}[2]", ERROR),
    ("[a = 2; b = a * a].B", 4),
    ("{[a = 1], [a = 2]}.a", [1, 2]),
    ("[a = {1 + 1}]", {"a": [2]}),
]
FUNCTIONS = [
    ("int(-2.9)", -2),
    ('real("2.5")', 2.5),
    ("string(1.5)", "1.500000000000000E+00"),
    ("round(2.5)", 2),
    ("CEILING(2.1)", 3),
    ("pow(2, 10)", 1024),
    ("pow(2, -1)", 0.5),
    ("pow(10, 4096)", ERROR),
    ("quantize(130, 128)", 256),
    ("quantize(3, {2, 4, 8})", 4),
    ("quantize(9, {2, 4, 8})", 16),
    ("ifThenElse(true, 1, 1 / 0)", 1),
    ("isError(1 / 0)", True),
    ('eval("RequestMemory * 2")', 1024),
    ("unparse(Fits)", "RequestMemory <= Memory"),
    ("sum({1, 2.5})", 3.5),
    ("avg({1, 2})", 1.5),
    ("max({})", UNDEFINED),
    ("max({true, false})", 1),
    ('member("B", {"a", "b"})', True),
    ('identicalMember("B", {"a", "b"})', False),
    ('allCompare("<", {1, 2}, 2)', False),
    ("countMatches(Size > 1, {[Size = 1], [Size = 2], [Size = 3]})", 2),
    ('strcat(Owner, "-", 1)', "ada-1"),
    ("strcat(Owner, Missing)", UNDEFINED),
    ('join(".", {"a", "b"})', "a.b"),
    ('substr("abcdef", -3, 2)', "de"),
    ('size("é")', 2),
    ('split("a, b c")', ["a", "b", "c"]),
    ('splitUserName("ada@lab")', ["ada", "lab"]),
    ('versionGT("1.10", "1.9")', True),
    ('stringListSum("1, 2, 3")', 6),
    ('stringListIMember("B", "a,b")', True),
    ('stringListSubsetMatch("a", "a,b")', True),
    ('regexp("^NODE[0-9]+$", TARGET.Name, "i")', True),
    ('regexp("(", "a")', ERROR),
    (r'regexps("(.*)@", "ada@lab", "<\\1>")', "<ada>"),
    ('replaceAll("a", "banana", "o")', "bonono"),
    ("argsToList(\"a 'b c'\")", ["a", "b c"]),
    ('mergeEnvironment("A=1 B=2", "A=3")', "A=3 B=2"),
    ("interval(93784)", "1+02:03:04"),
    ('getDayOfMonth(absTime("2024-02-29T12:00:00Z"))', 29),
    ('RequestMemory > relTime("5:00")', True),
    ('relTime("1:00") + 1', 61.0),
    ("noSuchFunction(1)", ERROR),
    ("size()", ERROR),
]
SCOPES = [
    ("Name", "job"),
    ("my.NAME", "job"),
    ("TARGET.Name", "node1"),
    ("Memory", 2048),
    ("MY.Memory", UNDEFINED),
    ("TARGET.Owner", UNDEFINED),
    ("Fits", True),
    ("Spare", 1536),
    ("TARGET.Who", "node1"),
]


@pytest.mark.parametrize(("text", "expected"), OPERATORS + FUNCTIONS + SCOPES)
def test_an_expression_has_the_value_and_type_that_the_language_gives(text, expected):
    value = evaluate(text, JOB, MACHINE)
    assert (value, type(value)) == (expected, type(expected))


def test_the_clock_is_an_input():
    assert evaluate("{time(), CurrentTime}", now=1234.9) == [1234, 1234]


def test_the_clock_is_read_when_none_is_given():
    before = int(time.time())
    assert before <= evaluate("time()") <= time.time()


def test_random_draws_again_each_time():
    assert {evaluate("random(3)") for _ in range(200)} == {0, 1, 2}


def test_a_cycle_is_undefined():
    assert evaluate_attribute("A", parse_ad("[A = B + 1; B = A]")) is UNDEFINED


def test_a_damaged_expression_from_the_bus_is_an_error_and_does_not_raise():
    assert evaluate(Expr("1 +")) is ERROR


def test_only_true_and_numbers_other_than_zero_hold():
    values = [True, 2, 0.5, False, 0, "true", UNDEFINED, ERROR, [1]]
    assert [value for value in values if is_true(value)] == [True, 2, 0.5]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ('"Groups", "ada"', "maths,physics"),
        ('"groups", "ada", "PHYSICS"', "physics"),
        ('"groups", "ada", "art"', "maths"),
        ('"groups", "ada", undefined', "maths"),
        ('"groups", "guest7"', "visitors7"),
        ('"groups", "bob"', UNDEFINED),
        ('"groups", "bob", undefined, "none"', "none"),
        ('"other", "ada"', UNDEFINED),
    ],
)
def test_user_map_consults_the_maps_it_is_given(call, expected):
    maps = {"groups": [MapRule({"ada": "maths,physics"}, "^guest(.)", r"visitors\1")]}
    assert evaluate(f"userMap({call})", maps=maps) == expected
