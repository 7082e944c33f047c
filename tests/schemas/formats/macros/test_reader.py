import pytest

from roost.formats.errors import FormatError
from roost.formats.macros import SUBMIT, Macros, Reader, expand, limits


@pytest.fixture
def read(tmp_path):
    """Gives what `$(a)` expands to at the end of a text."""

    def read(text):
        macros = Macros(cwd=tmp_path, environ={"PATH": "/usr/bin:/bin"})
        assert not list(Reader(macros, SUBMIT).read(text, "job.sub"))
        return expand("$(a)", macros)

    return read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a = $(b)\nb = 1\nB = 2", "2"),
        ("a = 1\na = $(A) 2", "1 2"),
        ("a = 1\na += 2\na +,= 3", "1 2,3"),
        ("a = 1 # is not a comment", "1 # is not a comment"),
        ("a = 1 \\\n  # but this is\n  2", "1 2"),
        ("a @=end\n  one\n  if two\n@end", "one\nif two"),
        ("+Site = 1\na = $(MY.Site)", "1"),
        ("if false\na = 1\nelif 2 > 1\na = 2\nelif true\na = 3\nelse\na = 4\nendif", "2"),
        ("if no\nif true\na = 1\nelse\na = 2\nendif\nendif", ""),
        ("b =\nif ! defined b\na = empty\nendif", "empty"),
        ("if version >= 9.0\na = new\nendif", "new"),
        ("if false\nerror : not reached\nendif\na = 1", "1"),
        ("include ifexist : absent\na = 1", "1"),
        ("include command : echo a = printed", "printed"),
        ("include : echo a = printed |", "printed"),
    ],
)
def test_statements_are_carried_out_in_order(read, text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nendif", "2: this endif has no if"),
        ("if false\na = 1", "1: this if has no endif"),
        ("if true\nelse\nelif true\nendif", "3: elif cannot follow else"),
        ("if maybe\nendif", "1: the condition 'maybe' is neither"),
        ("\n\na @=end\n1", "3: the value of a never ends"),
        ("b = this\nerror : not $(b)", "2: not this"),
        ("a* = 1", r"1: 'a\*' is not a name"),
        ("a = 1\nb = \0", "2: this is not text"),
        ("include : absent", "1: cannot read .*absent"),
        ("include command : false", "1: 'false' failed with status 1"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, text, message):
    with pytest.raises(FormatError, match=f"^job.sub:{message}"):
        read(text)


def test_other_lines_go_to_the_caller_with_the_macros_as_they_then_stand():
    macros = Macros()
    statements = Reader(macros, SUBMIT).read("a = 1\nqueue from (\nx = y\na = 2\nqueue", "job.sub")
    first = next(statements)
    assert (first.text, first.lines.next_raw(), expand("$(a)", macros)) == ("queue from (", "x = y", "1")
    assert (next(statements).location.line, expand("$(a)$(x)", macros)) == (5, "2")


def test_a_mistake_in_an_included_file_is_located_there(read, tmp_path):
    (tmp_path / "part").write_bytes(b"a = 1\nb = caf\xe9\n")
    with pytest.raises(FormatError, match="part:2: this is not UTF-8"):
        read("include : part")


def test_a_file_that_includes_itself_is_refused(read, tmp_path):
    (tmp_path / "loop").write_text("include : loop")
    with pytest.raises(FormatError, match="does a file include itself"):
        read("include : loop")


def test_a_command_with_a_cache_runs_once(read):
    assert read("include command into cache : echo a = first") == "first"
    assert read("include command into cache : echo a = second") == "first"


@pytest.mark.parametrize(
    ("limit", "size", "command", "cause"),
    [("MAX_COMMAND_SECONDS", 0.05, "sleep 60", "did not finish"), ("MAX_SOURCE_BYTES", 99, "yes", "larger")],
)
def test_a_command_that_does_not_end_is_stopped(read, monkeypatch, limit, size, command, cause):
    monkeypatch.setattr(limits, limit, size)
    with pytest.raises(FormatError, match=cause):
        read(f"include command : {command}")
