import pytest

from roost.client.builder import DagBuilder
from roost.formats.dag import Graph, Invocation, Options, dagman_arguments, dagman_invocation, read_dag
from roost.wire.errors import RefusedError


def test_what_is_built_reads_back_with_shared_edges_and_descriptions(tmp_path):
    built = DagBuilder("study")
    first = [built.job(f"a{n}", {"executable": "x"}, variables={"v": 'say "\\hi"'}) for n in range(30)]
    for n in range(30):
        built.job(f"b{n}", "my files/b.sub", after=first, category="c", priority=-2, directory="in here")
    built.limit("c", 4)
    dag, _ = read_dag([str(built.write(tmp_path))], tmp_path)
    assert (Graph(dag).count_edges(), len(dag.parents), len(dag.inlines)) == (900, 1, 1)
    assert dag.nodes[0].variables == {"v": 'say "\\hi"'}
    assert (dag.nodes[30].file, dag.rules_of(30).directory) == ("my files/b.sub", "in here")
    assert dag.category_limits == {"c": 4}


@pytest.mark.parametrize(
    ("name", "submit", "options", "cause"),
    [
        ("a", "f", {}, "already"),
        ("two words", "f", {}, "one word"),
        ("b", "f", {"after": "z"}, "not been added"),
        ("b", "f", {"pre": ["script", "two words"]}, "one word"),
        ("b", "f", {"variables": {"v": "x\nJOB c f"}}, "line break"),
        ("b", {"arguments": "x\n@end"}, {}, "line break"),
    ],
)
def test_what_a_dag_file_cannot_say_is_refused(name, submit, options, cause):
    built = DagBuilder()
    built.job("a", "f")
    before = built.text()
    with pytest.raises(RefusedError, match=cause):
        built.job(name, submit, **options)
    assert built.text() == before


def test_a_persons_file_is_never_overwritten(tmp_path):
    (tmp_path / "mine.dag").write_text("JOB a f")
    with pytest.raises(RefusedError, match="not written by"):
        DagBuilder("mine").write(tmp_path)


def test_options_survive_as_arguments():
    options = Options(
        max_idle=0,
        priority=-3,
        always_run_post=False,
        auto_rescue=False,
        force=True,
        batch_name="a b",
        include_env=("A", "B*"),
        insert_env=(("C", 'it\'s "so"; x'),),
        load_save="s",
        rescue_from=2,
    )
    for invocation in (Invocation(("a.dag", "b c.dag"), options), Invocation(("a.dag",), Options())):
        assert dagman_invocation("condor_dagman", dagman_arguments(invocation)) == invocation
