import graphlib
from itertools import product

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.formats.config import load_config
from roost.formats.dag import (
    Abort,
    Dag,
    DotFile,
    Graph,
    Kind,
    Node,
    Rules,
    Script,
    StatusFile,
    Tolerance,
    limits,
)
from roost.formats.errors import FormatError

TWO = "JOB A a.sub\nJOB B b.sub\n"
FORK = "JOB X x\nJOB Y x\nJOB Z x\nPARENT X CHILD Y Z\n"


def names(dag):
    return [node.name for node in dag.nodes]


def edges(dag):
    sides = zip(dag.parents, dag.children, strict=True)
    return {f"{dag.nodes[p].name}>{dag.nodes[c].name}" for side in sides for p, c in product(*side)}


def test_every_command_about_a_node_reaches_its_rules(read):
    dag = read("""
        RETRY A 3 UNLESS-EXIT 42
        JOB A "my job.sub" DIR 'a dir' NOOP
        SCRIPT DEFER 4 60 PRE A pre.sh $JOB
        SCRIPT DEBUG s.log STDERR POST A post.sh it's
        SCRIPT HOLD A hold.sh
        PRE_SKIP A 7
        ABORT-DAG-ON A -9 RETURN 1
        TOLERANCE A 10 % WAIT
        PRIORITY A -5
        CATEGORY A big
        MAXJOBS big 2
        SAVE_POINT_FILE A
        DONE A
    """)
    assert dag.nodes == (Node("A", "my job.sub"),)
    assert dag.rules_of(0) == Rules(
        directory="a dir",
        noop=True,
        done=True,
        retries=3,
        unless_exit=42,
        pre=Script("pre.sh $JOB", 4, 60),
        post=Script("post.sh it's", debug_file="s.log", debug_stderr=True),
        hold=Script("hold.sh"),
        pre_skip=7,
        abort=Abort(-9, 1),
        tolerance=Tolerance(10, True, False),
        priority=-5,
        category="big",
        save_file="A-w.dag.save",
    )
    assert dag.category_limits == {"big": 2}
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(dag), type=Dag) == dag


def test_commands_about_the_whole_dag(read):
    dag = read(
        TWO + "DOT w.dot UPDATE DONT-OVERWRITE INCLUDE top\nNODE_STATUS_FILE s 5 ALWAYS-UPDATE\n"
        'SET_JOB_ATTR Tag = "x"\nENV GET A, B*\nENV SET K=a b;L=2\nJOBSTATE_LOG j\nWEAK PARENT A CHILD B'
    )
    assert (dag.dot_file, dag.status_file) == (DotFile("w.dot", True, False, "top"), StatusFile("s", 5, True))
    assert (dag.attributes, dag.getenv) == ({"Tag": '"x"'}, ("A", "B*"))
    assert (dag.environment, dag.weak) == ({"K": "a b", "L": "2"}, {0})
    assert [warning.split(" is ")[0] for warning in read.warnings] == ["w.dag:8: JOBSTATE_LOG"]


def test_a_file_as_people_save_it_reads_like_a_clean_one(read):
    saved = "\ufeffjob\tA a.sub \r\n\r\n// c\r\nJob B b.sub\r\nparent A \\\r\n# c\r\n child B\r\npre-skip A 1"
    assert read(saved) == read(TWO + "PARENT A CHILD B\nPRE_SKIP A 1\n")


def test_all_nodes_acts_in_order_and_spares_special_and_spliced_nodes(read):
    dag = read(
        TWO + "FINAL F f\nSERVICE V v\nSUBDAG EXTERNAL D d\nSPLICE S in\n"
        "RETRY A 1\nRETRY all_nodes 2\nRETRY B 3\nINCLUDE more",
        {"in": "JOB X x", "more": "JOB M m"},
    )
    retries = {name: dag.rules_of(node).retries for node, name in enumerate(names(dag))}
    assert retries == {"A": 2, "B": 3, "F": 0, "V": 0, "D": 2, "S+X": 0, "M": 0}
    assert [dag.rules_of(node).kind for node in (2, 3, 4)] == [Kind.FINAL, Kind.SERVICE, Kind.SUBDAG]


def test_splices_nest_with_their_directories_and_categories(read):
    files = {
        "d/mid": "SPLICE I in DIR e\nJOB M m DIR /abs\nPARENT I CHILD M\nCATEGORY M +all",
        "d/e/in": FORK + "CATEGORY X c\nMAXJOBS c 1",
    }
    dag = read(TWO + "SPLICE S mid DIR d\nPARENT A CHILD S\nPARENT S CHILD B\nMAXJOBS S+I+c 5", files)
    assert edges(dag) == {"A>S+I+X", "S+I+X>S+I+Y", "S+I+X>S+I+Z", "S+I+Y>S+M", "S+I+Z>S+M", "S+M>B"}
    assert [(r.directory, r.category) for r in map(dag.rules_of, (2, 5))] == [
        ("d/e", "S+I+c"),
        ("/abs", "+all"),
    ]
    assert dag.category_limits == {"S+I+c": 5}


def test_connect_joins_splices_pin_by_pin(read):
    files = {"out": TWO + "PIN_OUT A 1\nPIN_OUT B 2", "in": TWO + "PIN_IN B 1\nPIN_IN A 2"}
    text = "SPLICE O out\nSPLICE I in\nCONNECT O I"
    assert edges(read(text, files)) == {"O+A>I+B", "O+B>I+A"}
    with pytest.raises(FormatError, match="pins must match"):
        read(text, {"in": TWO + "PIN_IN A 1"})
    with pytest.raises(FormatError, match=r"I\+B has neither a parent nor a PIN_IN"):
        read(text, {"in": TWO + "PIN_IN A 1\nPIN_IN A 2"})


def test_several_files_get_numbered_nodes_and_may_keep_their_folders(read):
    dag = read(TWO, {"d/v.dag": TWO + "PARENT A CHILD B"}, also=["d/v.dag"], use_dag_dir=True)
    assert (names(dag), edges(dag)) == (["0.A", "0.B", "1.A", "1.B"], {"1.A>1.B"})
    assert [dag.rules_of(node).directory for node in (0, 2)] == ["", "d"]


def test_a_wide_join_is_stored_once(read):
    sides = [" ".join(f"{side}{n}" for n in range(3000)) for side in "pc"]
    jobs = "".join(f"JOB {name} x\n" for side in sides for name in side.split())
    dag = read(f"{jobs}PARENT {sides[0]} CHILD {sides[1]}\nSCRIPT POST ALL_NODES {'x' * 500}")
    assert Graph(dag).count_edges() == 9_000_000
    assert len(msgspec.msgpack.encode(dag)) < 30 * 6000


def test_settings_come_from_the_site_the_environment_the_file_and_the_options(read):
    low = {
        f"DAGMAN_MAX_{name}": "1" for name in ("PRE_SCRIPTS", "POST_SCRIPTS", "JOBS_IDLE", "JOBS_SUBMITTED")
    }
    settings = read(
        TWO + "CONFIG c",
        {"c": "DAGMAN_MAX_JOBS_IDLE = 3\nDAGMAN_MAX_JOBS_SUBMITTED = 3\nDAGMAN_VERBOSITY = 5"},
        site=load_config(None, overrides=low, environ={}),
        environ={"_CONDOR_DAGMAN_MAX_POST_SCRIPTS": "2", "_CONDOR_DAGMAN_MAX_JOBS_IDLE": "2"},
        max_jobs=0,
    ).settings
    assert (settings.max_pre, settings.max_post, settings.max_idle, settings.max_jobs) == (1, 2, 3, 0)
    assert [warning.rpartition("/")[2] for warning in read.warnings] == [
        "c:3: DAGMAN_VERBOSITY has no effect in Roost"
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("JOB A x", "w.dag:3: there is already a node named A"),
        ("JOB child x", "w.dag:3: child is a reserved word"),
        ("JOB a+b x", "kept for the nodes of splices"),
        ("JOB C my job.sub", "quote a path"),
        ("JOB C {\nqueue", "w.dag:3: this description is never closed"),
        ("PARENTS A CHILD B", "did you mean PARENT?"),
        ("PARENT a CHILD B", "there is a A"),
        ("PARENT A CHILD B # why", "a comment needs a line of its own"),
        ("PARENT A B", "expected `PARENT NODE... CHILD NODE...`"),
        ("PARENT A CHILD A", "w.dag:3: these nodes form a cycle: A -> A"),
        (
            "JOB C x\nPARENT A CHILD B\nPARENT B CHILD C\nPARENT C CHILD A",
            ":6: these nodes form a cycle: A -> B -> C -> A",
        ),
        ('VARS A x="1', "a quote is never closed"),
        ('VARS A queue_n="1"', "cannot start with `queue`"),
        ("RETRY A -1", "must be a whole number, 0 or more"),
        ("FINAL F x\nPARENT A CHILD F", "w.dag:4: F is a FINAL node"),
        ("FINAL F x\nRETRY F 1", "RETRY does not apply to F"),
        ("FINAL F x\nFINAL G x", "one FINAL node"),
        ("SPLICE S final", "final:1: a splice cannot have a FINAL node"),
        ("SPLICE S fork\nRETRY S 1", "S is a splice"),
        ("INCLUDE ./w.dag", "w.dag:3: ./w.dag includes or splices itself"),
        ("INCLUDE nowhere", "w.dag:3: cannot read"),
        ("CONFIG holds\nCONFIG fork", "w.dag:4: a DAG has one configuration file"),
        ("CONFIG holds", "holds:1: DAGMAN_PUT_FAILED_JOBS_ON_HOLD = True is not supported"),
        ("CONFIG negative", "negative:1: DAGMAN_MAX_JOBS_IDLE must be from 0"),
        ("SET_JOB_ATTR X = (", "not a ClassAd expression"),
        ("PROVISIONER P x", "not supported"),
        ("REJECT", "may not be run"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(read, text, message):
    files = {
        "fork": FORK,
        "final": "FINAL F x",
        "holds": "DAGMAN_PUT_FAILED_JOBS_ON_HOLD = true",
        "negative": "DAGMAN_MAX_JOBS_IDLE = -1",
    }
    with pytest.raises(FormatError) as caught:
        read(TWO + text, files)
    assert message in str(caught.value)


@pytest.mark.parametrize("limit", ["MAX_NODES", "MAX_DEPTH", "MAX_FILES", "MAX_CHARACTERS", "MAX_REFERENCES"])
def test_input_past_a_limit_is_refused(read, monkeypatch, limit):
    files = {f"f{n}": f"SPLICE L f{n + 1}\nSPLICE R f{n + 1}\nPARENT L CHILD R" for n in range(5)} | {
        "f5": TWO
    }
    assert len(read("INCLUDE f0", files).nodes) == 64
    monkeypatch.setattr(limits, limit, 4)
    with pytest.raises(FormatError, match=r"more than|at most"):
        read("INCLUDE f0")


SIDE = st.sets(st.integers(0, 9), min_size=1, max_size=3).map(tuple)


@given(st.lists(st.tuples(SIDE, SIDE), max_size=6))
def test_groups_answer_as_their_pairs_would(groups):
    parents, children = (tuple(group[side] for group in groups) for side in (0, 1))
    graph = Graph(Dag((), "", tuple(Node(str(n)) for n in range(10)), parents=parents, children=children))
    pairs = {pair for group in groups for pair in product(*group)}
    above = {node: sorted(p for p, c in pairs if c == node) for node in range(10)}
    assert graph.count_edges() == len(pairs)
    assert {node: sorted(graph.parents_of(node)) for node in range(10)} == above
    below = {0}
    for _ in range(10):
        below |= {c for p, c in pairs if p in below}
    assert graph.with_descendants([0]) == below
    if cycle := [node for node, _ in graph.find_cycle()]:
        assert set(zip(cycle, [*cycle[1:], cycle[0]], strict=True)) <= pairs
    else:
        graphlib.TopologicalSorter(above).prepare()
