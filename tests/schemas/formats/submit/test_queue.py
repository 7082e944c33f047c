import io

import pytest

SHOW = "arguments = \"'$(a)' '$(b)'\"\n"


@pytest.mark.parametrize(
    ("statement", "count"),
    [("", 1), ("queue", 1), ("QUEUE 3", 3), ("n = 2\nqueue $(n) * 2", 4), ("queue 2 # in total", 2)],
)
def test_a_count_is_an_expression(folder, statement, count):
    assert folder.submit(statement).table.count == count


@pytest.mark.parametrize(
    ("statement", "items"),
    [
        ("queue a in x y, z", "xyz"),
        ("queue a in (\n x y\n # no\n z\n)", "xyz"),
        ("list = x y\nqueue A IN ($(list))", "xy"),
        ("queue 2 a in (x y)", "xxyy"),
        ("queue a in [1:] (x y z)", "yz"),
        ("queue a in [::2] x y z", "xz"),
        ("queue a in [-1:] (x y z)", "z"),
        ("queue a from seq 3 |", "123"),
        ("queue a from (\nx\n\ny\n)", "xy"),
    ],
)
def test_items_come_from_lists_and_commands(folder, statement, items):
    assert folder.argv(f"arguments = $(a)\n{statement}") == [[item] for item in items]


def test_items_come_from_standard_input(folder, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("x\ny\n"))
    assert folder.argv("arguments = $(Item)\nqueue from -") == [["x"], ["y"]]


def test_each_job_knows_its_place(folder):
    text = "arguments = $(JobId) $(Row) $(Step)\nqueue\nqueue 2 in [1:] (x y z)"
    places = ["7.0 0 0", "7.1 1 0", "7.2 1 1", "7.3 2 0", "7.4 2 1"]
    assert [job["Arguments"] for job in folder.jobs(text)] == places


@pytest.mark.parametrize(
    ("lines", "fields"),
    [
        ("1,2\r\n\r\n3\t4 5, 6", [["1", "2"], ["3", "4 5, 6"]]),
        ("1\n,2\n", [["1", ""], ["", "2"]]),
        ("1 2\x1f3, 4\n", [["1 2", "3, 4"]]),
        ("1 \\\n  2\n", [["1", "2"]]),
        ("$(Process) $(none:x)\n", [["0", "x"]]),
    ],
)
def test_the_last_variable_takes_the_rest_of_a_line(folder, lines, fields):
    folder.write("list", lines)
    assert folder.argv(SHOW + "queue a, b from list") == fields


def test_a_byte_order_mark_in_a_list_is_pointed_out(folder):
    folder.write("list", "\ufeffx\n")
    (warning,) = folder.warnings(SHOW + "queue a from list")
    assert warning.startswith("job.sub:3: list starts with a byte order mark")


@pytest.mark.parametrize(
    ("table", "rows"),
    [
        ("a;b\r\n1,5;x\r\n;\r\n", [["1,5", "x"]]),
        ("sep=|\na|b\n1|x\n", [["1", "x"]]),
        ("c\ta\tb\n\t1\tx y\n", [["1", "x y"]]),
        ('"","a","b"\n"0","1","x"\n', [["1", "x"]]),
        ('a,b,\n"1,200","two\nlines",\n', [["1,200", "two lines"]]),
    ],
)
def test_a_table_is_read_as_spreadsheets_export_it(folder, table, rows):
    folder.write("t.csv", table)
    assert folder.argv(SHOW + "queue from table t.csv") == rows


@pytest.mark.parametrize(
    ("statement", "table", "kind"),
    [
        ("from table {} t.csv", "a,b\nx,1\ny,2\nTotal,3\n", "totals"),
        ("from table {} t.csv", "a,b\nx,0.1\ny,0.2\n,0.3\n", "totals"),
        ("from table {} t.csv", "a;b\n;kg\nx;1,5\ny;2\n", "headings or units"),
        ("a, b from {} t.csv", "name,size\nx,1\ny,2\n", "headings or units"),
    ],
)
def test_a_row_of_totals_or_units_is_pointed_out_with_a_remedy_that_works(folder, statement, table, kind):
    folder.write("t.csv", table)
    (warning,) = folder.warnings(f"{SHOW}queue {statement.format('')}")
    assert f"looks like {kind}" in warning and len(folder.argv(f"{SHOW}queue {statement.format('')}")) == 3
    mended = f"{SHOW}queue {statement.format(warning[warning.index('[') : warning.index(']') + 1])}"
    assert not folder.warnings(mended) and [row[0] for row in folder.argv(mended)] == ["x", "y"]


@pytest.mark.parametrize(
    "rows", ["x,1\ny,2\nz,3", "min,1\nmax,1\nsum,1", "x,\ny,2\nz,3", "x,p\ny,q\ntotal,r"]
)
def test_ordinary_rows_are_not_taken_for_totals_or_units(folder, rows):
    folder.write("t.csv", rows)
    assert not folder.warnings(SHOW + "queue a, b from t.csv")


def test_quotes_that_protect_nothing_stay_in_a_table(folder):
    folder.write("t.csv", 'a,b\n"x",1\n')
    assert folder.submit("+A = $(a)\nqueue from table t.csv").table.common["A"] == "x"


def test_a_quoted_comma_in_a_plain_list_is_pointed_out(folder):
    folder.write("list", '"Doe, J",1\n')
    assert "table(csv)" in folder.warnings("queue a, b from list")[0]


def test_a_table_names_its_own_columns(folder):
    folder.write("t.csv", "\ufeffb, a\nNew York , 2\n")
    assert folder.argv(SHOW + "queue from table t.csv") == [["2", "New York"]]
    folder.write("t.csv", "title\n1,5;2\n")
    assert folder.argv(SHOW + "queue a,b from table(csv, sep=;, skip=1) t.csv") == [["1,5", "2"]]


@pytest.mark.parametrize(
    ("patterns", "names"),
    [
        ("*.d", ["$(b).d", "a.d", "c.d/"]),
        ("files a* *.d", ["a.d", "$(b).d"]),
        ("dirs (*.d)", ["c.d/"]),
        ("[ac].d", ["a.d", "c.d/"]),
        ("[:1] c.d/*", ["c.d/in"]),
    ],
)
def test_patterns_match_in_order_and_once(folder, patterns, names):
    for name in ("a.d", "$(b).d", "c.d/in"):
        folder.write(name)
    assert folder.argv(f"arguments = $(f)\nqueue f matching {patterns}") == [[name] for name in names]


def test_matching_nothing_is_a_warning_unless_strict(folder):
    assert folder.warnings("queue matching *.no") == [
        "job.sub:2: nothing matches '*.no'",
        "job.sub:2: the queue statement makes no jobs",
    ]
    assert (
        folder.error("use STRICT : true\nqueue matching *.no") == "job.sub:3: queue: nothing matches '*.no'"
    )


def test_a_variable_may_be_a_command_or_an_attribute(folder):
    jobs = folder.jobs("queue request_cpus, +Tag from (\n2 10\n3 11\n)")
    assert [(job["RequestCpus"], job["Tag"]) for job in jobs] == [(2, 10), (3, 11)]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("queue many", "'many' is not a number of jobs"),
        ("queue -1", "'-1' is not a number of jobs"),
        ("queue a in (\nx", "never closed"),
        ("queue a in [::-1] (x)", "not a slice"),
        ("queue a from nope", "cannot read"),
        ("queue a from false |", "failed with status 1"),
        ("queue a from", "needs a file"),
        ("queue from table(wide) x", "'wide' is not one of"),
        ("queue 1000000000000", "more than the 1,000,000"),
    ],
)
def test_a_bad_statement_is_refused_at_its_line(folder, statement, cause):
    error = folder.error(statement)
    assert error.startswith("job.sub:2: queue: ")
    assert cause in error
