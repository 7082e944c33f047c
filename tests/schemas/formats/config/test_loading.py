import pytest

from roost.classad import Expr, evaluate
from roost.formats.config.usermaps import read_user_maps
from roost.formats.errors import FormatError

SAMPLE = """use ROLE : Execute
base = 1 + \\
  2
if defined base
  total @=end
    $(base)
  @end
endif
"""


@pytest.mark.parametrize(
    "text",
    [SAMPLE, "\ufeff" + SAMPLE, SAMPLE.replace("\n", "\r\n"), SAMPLE.replace("\n", " \t\n"), SAMPLE.upper()],
    ids=["clean", "bom", "crlf", "trailing space", "upper case"],
)
def test_a_file_means_the_same_however_it_was_saved(load, text):
    config = load(text.rstrip())
    assert (config.integer("Total"), config.words("daemon_list")) == (3, ["MASTER", "STARTD"])


def test_each_source_builds_on_those_before_it(load, tmp_path):
    (tmp_path / "conf.d").mkdir()
    for name in ("conf.d/20", "conf.d/10", "conf.d/10~", "conf.d/.hidden", "local"):
        (tmp_path / name).write_text(f"A = $(A) {name}")
    config = load(
        "A = $(A) main\nLOCAL_CONFIG_FILE = local\nLOCAL_CONFIG_DIR = conf.d",
        environ={"_condor_a": "$(A) variable"},
        defaults={"A": "default"},
        overrides={"A": "$(A) override"},
    )
    assert config.get("A") == "default main conf.d/10 conf.d/20 local variable override"


def test_a_missing_local_file_is_an_error_unless_it_is_optional(load):
    with pytest.raises(FormatError, match=r"roost\.conf:1: cannot read"):
        load("LOCAL_CONFIG_FILE = absent")
    assert load("LOCAL_CONFIG_FILE = absent\nREQUIRE_LOCAL_CONFIG_FILE = no\nA = 1").get("A") == "1"


@pytest.mark.parametrize(
    ("subsystem", "local_name", "expected"),
    [
        ("STARTD", "node2", "worker"),
        ("STARTD", "node1", "role"),
        ("SCHEDD", None, "any"),
        (None, None, "any"),
    ],
)
def test_a_workers_name_hides_its_role_which_hides_the_plain_name(load, subsystem, local_name, expected):
    text = "NODE2.START = worker\nSTARTD.START = role\nSTART = any\nVIA = $(START)"
    config = load(text, subsystem=subsystem, local_name=local_name)
    assert config.get("START") == config.get("VIA") == expected


def test_a_prefixed_setting_builds_on_the_one_it_hides(load):
    text = "A = any\nSTARTD.A = $(A) role\nNODE2.A = $(A) $(LOCALNAME)"
    assert load(text, subsystem="STARTD", local_name="node2").get("A") == "any role node2"


def test_every_setting_that_nothing_read_is_named_with_its_place(load, tmp_path):
    config = load(
        "Strat = 1\nNODE2.TYPO = 1\nNODE3.START = 1\nSTARTD.START = 1\nNODE2.START = $(PART)\nPART = 1",
        environ={"_CONDOR_OTHER": "1", "_CONDOR_SCRATCH_DIR": "/job"},
        defaults={"QUIET": "1"},
        subsystem="STARTD",
        local_name="node2",
    )
    config.get("start")
    assert config.unread() == {
        "STRAT": f"{tmp_path}/roost.conf:1",
        "NODE2.TYPO": f"{tmp_path}/roost.conf:2",
        "NODE3.START": f"{tmp_path}/roost.conf:3",
        "OTHER": "environment variable _CONDOR_OTHER",
    }


def test_values_are_read_by_type(load):
    config = load("FLAG = Yes\nSIZE = 2.9 * $(MINUTE) + 0.5\nLIST = a,b  c\nRULE = Cpus>1\nEMPTY =")
    assert config.boolean("FLAG") is True
    assert (config.integer("SIZE"), config.real("SIZE")) == (174, 174.5)
    assert (config.words("LIST"), config.expression("RULE")) == (["a", "b", "c"], Expr("Cpus > 1"))
    assert config.get("EMPTY") is config.integer("ABSENT") is None


@pytest.mark.parametrize("reader", ["boolean", "integer", "real", "expression"])
def test_a_value_of_the_wrong_type_is_named_with_its_line(load, reader):
    with pytest.raises(FormatError, match=r"roost\.conf:2: A "):
        getattr(load("\nA = two words"), reader)("A")


def test_a_line_that_is_no_assignment_is_refused(load):
    with pytest.raises(FormatError, match=r"roost\.conf:2: expected NAME = value"):
        load("[section]\nSTART true")


def test_a_batch_systems_allocation_limits_the_cpus(load):
    assert load("", environ={"SLURM_CPUS_ON_NODE": "1"}).integer("NUM_CPUS") == 1


def test_user_maps_come_from_files_and_settings_and_the_first_line_wins(load, tmp_path):
    (tmp_path / "more").write_text('* ada late\n* "b b" "x, y"\n')
    (tmp_path / "groups").write_text("# who\n* ada maths\n* /^G(.)/i guest\\1\n* g1 late\n@include more\n")
    config = load(
        "use FEATURE : ScheddUserMapFile(G, groups)\n"
        "SCHEDD_CLASSAD_USER_MAP_NAMES += H\nCLASSAD_USER_MAPDATA_H = ssl ada inline"
    )
    calls = '{userMap("G", "ada"), userMap("G", "g1"), userMap("G", "b b", "y"), userMap("H.ssl", "ada")}'
    assert evaluate(calls, maps=read_user_maps(config)) == ["maths", "guest1", "y", "inline"]


@pytest.mark.parametrize("line", ["ada maths", "* /(/ maths"])
def test_a_bad_line_in_a_user_map_is_named(load, tmp_path, line):
    (tmp_path / "groups").write_text(f"\n{line}\n")
    with pytest.raises(FormatError, match="groups:2: "):
        read_user_maps(load("use FEATURE : ScheddUserMapFile(G, groups)"))
