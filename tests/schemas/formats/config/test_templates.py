import pytest

from roost.classad import AdTable, ClassAd, evaluate, parse_ad
from roost.formats.config.templates import TEMPLATES
from roost.formats.errors import FormatError
from roost.formats.transform import apply_transforms, read_transforms

POLICY = ["START", "SUSPEND", "CONTINUE", "PREEMPT", "KILL", "WANT_SUSPEND", "WANT_VACATE", "IS_OWNER"]


def decide(config, setting, machine):
    return evaluate("Rule", ClassAd({**parse_ad(machine), "Rule": config.expression(setting)}), now=10_000)


@pytest.mark.parametrize(
    ("category", "name"), [(category, name) for category in TEMPLATES for name in TEMPLATES[category]]
)
def test_every_template_does_something_and_leaves_a_policy_that_parses(load, category, name):
    config = load(f"1 = true\nuse {category} : {name}(1, 2, 3, 4, 5)")  # some take a setting's name
    assert len(config.assigned()) > 1 or config.warnings or not TEMPLATES[category][name]
    for setting in config.assigned():
        config.get(setting)
    assert None not in map(config.expression, POLICY)


def test_roles_add_up(load):
    assert load("use role : submit, Execute").words("DAEMON_LIST") == ["MASTER", "SCHEDD", "STARTD"]


def test_arguments_fill_a_template_and_defaults_the_rest(load):
    config = load("use FEATURE : PartitionableSlot, StaticSlots(2, 4, cpus=1, memory=512)")
    assert [config.get(f"SLOT_TYPE_{n}") for n in (1, 2)] == ["100%", "cpus=1, memory=512"]
    assert [config.integer(f"NUM_SLOTS_TYPE_{n}") for n in (1, 2)] == [1, 4]


def test_a_cron_template_defines_its_job(load):
    config = load("use FEATURE : StartdCronPeriodic(disk, 5m, /bin/probe, --all)")
    assert config.words("STARTD_CRON_JOBLIST") == ["disk"]
    settings = [config.get(f"STARTD_CRON_disk_{name}") for name in ("PERIOD", "EXECUTABLE", "ARGS")]
    assert settings == ["5m", "/bin/probe", "--all"]


@pytest.mark.parametrize(
    ("setting", "state", "expected"),
    [
        ("START", 'KeyboardIdle = 1000; State = "Unclaimed"', True),
        ("START", 'KeyboardIdle = 100; State = "Unclaimed"', False),
        ("SUSPEND", "KeyboardIdle = 1", True),
        ("CONTINUE", "KeyboardIdle = 400; EnteredCurrentActivity = 9000", True),
        ("PREEMPT", 'KeyboardIdle = 400; Activity = "Suspended"; EnteredCurrentActivity = 9000', True),
        ("PREEMPT", 'KeyboardIdle = 400; Activity = "Suspended"; EnteredCurrentActivity = 9900', False),
    ],
)
def test_the_desktop_policy_gives_way_to_the_owner(load, setting, state, expected):
    assert (
        decide(load("use POLICY : Desktop"), setting, f"[LoadAvg = 1; CondorLoadAvg = 1; {state}]")
        is expected
    )


def test_each_limit_holds_with_its_own_code(load):
    config = load("use POLICY : Hold_If_Memory_Exceeded, Hold_If_Runtime_Exceeds(60)")
    assert decide(config, "WANT_HOLD", "[Memory = 2; MemoryUsage = 2]") is False
    assert decide(config, "WANT_HOLD_SUBCODE", "[Memory = 2; MemoryUsage = 3]") == 102
    assert (
        decide(config, "WANT_HOLD_REASON", "[TotalJobRunTime = 61]") == "the job ran for more than 60 seconds"
    )


def test_accounting_groups_are_assigned_from_a_map(load, tmp_path):
    (tmp_path / "groups").write_text("* ada maths,physics\n")
    config = load("use FEATURE : AssignAccountingGroup(groups)")
    asked = AdTable(3, {"Owner": "ada"}, {"AcctGroup": [None, "physics", "art"]})
    jobs = apply_transforms(read_transforms(config), asked, cluster=1, now=0)
    assert jobs.columns["AccountingGroup"] == ["maths.ada", "physics.ada", "maths.ada"]
    check = config.expression("SUBMIT_REQUIREMENT_CheckRequestedGroup")
    assert [evaluate(check, jobs.row(row)) for row in range(3)] == [True, True, False]


def test_a_template_without_effect_says_so(load):
    (warning,) = load("\nuse SECURITY : Host_Based").warnings
    assert "roost.conf:2: use SECURITY : Host_Based has no effect" in warning


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("use ROLE : Worker", "no template Worker; there are Personal"),
        ("use ROLES : Submit", "the categories are ROLE"),
        ("use POLICY : Preempt_If", "too few arguments"),
    ],
)
def test_a_wrong_use_is_named_with_its_line(load, line, cause):
    with pytest.raises(FormatError, match=f"roost.conf:2: .*{cause}"):
        load(f"\n{line}")
