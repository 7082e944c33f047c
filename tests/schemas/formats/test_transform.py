import copy

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost import classad
from roost.classad import AdTable, Expr, parse_ad
from roost.formats.config import load_config
from roost.formats.errors import FormatError
from roost.formats.transform import Transform, apply_transforms, read_transforms


def transforms(*bodies, **settings):
    """As the schedd gets them: over the bus, without the configuration."""
    settings |= {f"JOB_TRANSFORM_T{n}": body for n, body in enumerate(bodies)}
    settings["JOB_TRANSFORM_NAMES"] = " ".join(f"T{n}" for n in range(len(bodies)))
    read = read_transforms(load_config(None, overrides=settings, environ={"SITE": "lab", "SECRET": "x"}))
    return msgspec.msgpack.decode(msgspec.msgpack.encode(read), type=list[Transform])


def apply(rules, table):
    return apply_transforms(rules, table, cluster=12, now=500)


def one(rules, job="[]"):
    return apply(rules, AdTable(1, dict(parse_ad(job)), {})).row(0)


@pytest.mark.parametrize(
    ("body", "before", "after"),
    [
        ("SET B A + 1\nset a = 5", "[A = 1]", "[A = 5; B = A + 1]"),
        ("DEFAULT A 2\nDEFAULT B 2", "[A = 1]", "[A = 1; B = 2]"),
        ("EVALSET B {A + 1}\nEVALSET C Missing", "[A = 1]", "[A = 1; B = {2}; C = undefined]"),
        ('EVALSET Id strcat(ClusterId, ".", ProcId, "@", time())', "[]", '[Id = "12.0@500"]'),
        ("EVALMACRO twice A * 2\nSET A $(twice)", "[A = 4]", "[A = 8]"),
        ("m = 1\nSET A $(m)\nm = $(m)0\nm += + 1\nSET B $(m)", "[]", "[A = 1; B = 10 + 1]"),
        ("SET R ($(MY.R)) && Gpu", r'[R = a || b == "\\d"]', r'[R = (a || b == "\\d") && Gpu]'),
        ('SET S "/$(MY.S)/$(MY.None:none)"', '[S = "$(MINUTE)"]', '[S = "/$(MINUTE)/none"]'),
        ("SET A $INT(MY.A)", "[A = B + 1; B = 1]", "[A = 2; B = 1]"),
        ("SET A $(MY.Missing)", "[A = 1]", "[A = 1]"),
        ("COPY A B\nCOPY Missing C", "[A = x; C = 1]", "[A = x; B = x; C = 1]"),
        ("RENAME A B\nRENAME B b", "[A = 1]", "[B = 1]"),
        ("DELETE a\nDELETE Missing", "[A = 1; B = 2]", "[B = 2]"),
        (r"COPY /^request(.+)/ Old\1", "[RequestCpus = 1]", "[RequestCpus = 1; OldCpus = 1]"),
        (r"RENAME /^X.*/ Site_\0", "[X1 = 1; Y = 2]", "[Site_X1 = 1; Y = 2]"),
        ("m = 1\nDELETE /^[^A]/\nSET B $(m)", "[A = 1; Z = 2]", "[A = 1; B = 1]"),
        ("SET A 2\nREQUIREMENTS A == 1", "[A = 1]", "[A = 2]"),
        ("REQUIREMENTS Missing\nSET A 2", "[]", "[]"),
        ("if defined MY.A\nSET B 1\nelse\nSET B 2\nendif", "[]", "[B = 2]"),
        ("NAME x\nUNIVERSE vanilla\nSET A 1\nTRANSFORM\nSET B 1", "[]", "[A = 1]"),
        ("SET ProcId 9\nEVALSET A ProcId", "[]", "[A = 0]"),
    ],
)
def test_a_transform_changes_a_job(body, before, after):
    assert one(transforms(body), before) == parse_ad(after)


def test_the_classad_form_copies_then_deletes_then_sets_then_evaluates():
    rules = transforms(
        '[ eval_set_D = TARGET.B + C + extra; set_C = $(MINUTE); delete_A = true; copy_A = "B";'
        "  extra = 100; set_R = TARGET.Gpu; Requirements = TARGET.A == 1 ]"
    )
    assert one(rules, "[A = 1]") == parse_ad("[B = 1; C = 60; D = 161; R = TARGET.Gpu]")
    assert one(rules, "[A = 2]") == {"A": 2}


def test_a_later_transform_sees_the_attributes_and_macros_of_an_earlier_one():
    assert one(transforms("SET A 1\nm = 2", "REQUIREMENTS A == 1\nSET B $(m)")) == {"A": 1, "B": 2}


def test_a_transform_carries_just_the_settings_that_it_may_name():
    body = 'if defined CAPPED\nSET Cap $(CAP_$(MY.Owner):1)\nendif\nSET Site "$ENV(SITE)"'
    rules = transforms(body, CAPPED="yes", CAP_ada="$INT(BASE)", BASE="4 * 2", PASSWORD="x")
    assert one(rules, '[Owner = "ada"]') == {"Owner": "ada", "Cap": 8, "Site": "lab"}
    assert (set(rules[0].settings), set(rules[0].environ)) == ({"capped", "cap_ada", "base"}, {"SITE"})


def test_what_reads_only_common_attributes_is_evaluated_once(monkeypatch):
    calls = []
    evaluate = classad.evaluate
    monkeypatch.setattr(classad, "evaluate", lambda *a, **k: calls.append(a) or evaluate(*a, **k))
    table = AdTable(100_000, {"A": 1}, {"Args": list(range(100_000))})
    result = apply(transforms("REQUIREMENTS A > 0\nEVALSET B A + 1\nCOPY Args Old"), table)
    assert (result.common, result.columns["Old"], len(calls)) == ({"A": 1, "B": 2}, table.columns["Args"], 2)


def test_a_column_that_becomes_uniform_is_stored_once():
    assert apply(transforms("DEFAULT A 1"), AdTable(2, {}, {"A": [1, None]})) == AdTable(2, {"A": 1}, {})


@pytest.mark.parametrize("body", ["SET A $RANDOM_INTEGER(0,2)", "EVALSET A random(3)", "EVALSET A Dice"])
def test_each_job_draws_its_own_random_number(body):
    table = AdTable(200, {"Dice": Expr("random(3)")}, {})
    assert set(apply(transforms(body), table).columns["A"]) == {0, 1, 2}


cells = st.sampled_from([None, 0, 1, 1.0, True, 2, Expr("B ?: 3")])


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=8))
def test_a_cluster_comes_out_as_its_jobs_would_one_by_one(pairs):
    rules = transforms(
        """REQUIREMENTS A =!= 0
        m = none
        if ! defined MY.A
            RENAME B A
        elif isInteger(A)
            EVALMACRO m A == 1 ? B : A
            if defined MY.B
                DELETE B
            endif
        else
            m = $(MY.A)
        endif
        DEFAULT B 7
        SET Text "$(m)"
        EVALSET Value A"""
    )
    table = AdTable(len(pairs), {}, {"A": [a for a, _ in pairs], "B": [b for _, b in pairs]})
    untouched = copy.deepcopy(table)
    result = apply(rules, table)
    assert table == untouched
    for row in range(table.count):
        alone = apply(rules, AdTable(1, dict(table.row(row)), {})).row(0)
        assert classad.format_ad(result.row(row)) == classad.format_ad(alone)


def test_a_listed_transform_that_is_not_defined_is_warned_of():
    config = load_config(None, overrides={"JOB_TRANSFORM_NAMES": "Typo"}, environ={})
    assert read_transforms(config) == []
    assert config.warnings == ("command line: JOB_TRANSFORM_Typo is not defined, so it changes no job",)


def from_file(tmp_path, body):
    path = tmp_path / "roost.conf"
    path.write_text(f"JOB_TRANSFORM_NAMES = Absent, Site\nJOB_TRANSFORM_Site @=end\n# note\n{body}\n@end\n")
    return read_transforms(load_config(path, environ={}))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("SETT A 1", "'sett' is not a command"),
        ("SET A", "expected SET ATTRIBUTE EXPRESSION"),
        ("SET A 1 +", "not a ClassAd expression"),
        ("REQUIREMENTS (", "not a ClassAd expression"),
        ("COPY A 9", "not the name of an attribute"),
        ("DELETE A B", "expected DELETE ATTRIBUTE"),
        ("DELETE /(/", "not a regular expression"),
        ("if true", "no endif"),
        ("else", "has no if"),
        ("include : other", "cannot have `include`"),
    ],
)
def test_a_bad_transform_is_refused_when_it_is_read(tmp_path, body, cause):
    with pytest.raises(FormatError, match=f"roost.conf:4: JOB_TRANSFORM_Site: .*{cause}"):
        from_file(tmp_path, body)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("SET A $(MY.Text)", "not a ClassAd expression"),
        ("COPY Text $(MY.Text)", "not the name of an attribute"),
        ("error : no $(MY.Text) here", "no two words here"),
    ],
)
def test_a_transform_that_fails_for_one_job_fails_the_cluster(tmp_path, body, cause):
    rules = from_file(tmp_path, body)
    with pytest.raises(FormatError, match=f"roost.conf:4: JOB_TRANSFORM_Site: .*{cause}"):
        apply(rules, AdTable(2, {}, {"Text": ["two words", "fine"]}))


def test_jobs_whose_expressions_would_stall_a_transform_are_refused():
    settings = {"JOB_TRANSFORM_NAMES": "t", "JOB_TRANSFORM_t": "EVALSET B A"}
    transforms = read_transforms(load_config(None, overrides=settings, environ={}))
    costly = Expr(f'regexp("^(a|aa)+$", strcat("{"a" * 80}", ProcId))')
    with pytest.raises(FormatError, match="too much work"):
        apply_transforms(transforms, AdTable(1000, {"A": costly}, {}), cluster=1, now=0)
