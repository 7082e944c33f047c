import pytest

from roost.classad import Expr
from roost.formats.config import load_config
from roost.formats.errors import FormatError
from roost.formats.settings.machine import read_machine_settings
from roost.startd.equipment import processor_ad

MACHINE = "NUM_CPUS = 8\nMEMORY = 8192\n"
PROBE = "STARTD_CRON_JOBLIST = probe\nSTARTD_CRON_PROBE_EXECUTABLE = bin/probe\n"


@pytest.fixture
def config(tmp_path):
    def load(text):
        (tmp_path / "roost.conf").write_text(MACHINE + text)
        return load_config(tmp_path / "roost.conf", environ={}, subsystem="STARTD")

    return load


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", [(True, 8, 8192, 1.0)]),
        ("RESERVED_MEMORY = 192", [(True, 8, 8000, 1.0)]),
        ("NUM_SLOTS = 2", [(False, 4, 4096, 0.5)] * 2),
        ("use FEATURE : StaticSlots", [(False, 1, 1024, 0.125)] * 8),
        ("use FEATURE : PartitionableSlot(1, 50%)", [(True, 4, 4096, 0.5)]),
        ("SLOT_TYPE_1 = cpus=2, 1/8\nnum_slots_type_1 = 2", [(False, 2, 1024, 0.125)] * 2),
        (
            "SLOT_TYPE_1 = c=1 ram = 2GB disk=25%\nNUM_SLOTS_TYPE_1 = 1\n"
            "SLOT_TYPE_2 = auto\nSTARTD.NUM_SLOTS_TYPE_2 = 1\nSLOT_TYPE_2_PARTITIONABLE = true",
            [(False, 1, 2048, 0.25), (True, 7, 6144, 0.75)],
        ),
    ],
)
def test_slots_divide_the_machine(config, text, expected):
    slots = read_machine_settings(config(text)).slots
    assert [
        (s.partitionable, s.resources["Cpus"], s.resources["Memory"], s.disk_share) for s in slots
    ] == expected


@pytest.mark.parametrize(
    ("value", "devices"),
    [("3", [["CUDA0", "CUDA1"], ["CUDA2"]]), ("GPU-1a2b", [["GPU-1a2b"], []]), ("2, 5", [["2"], ["5"]])],
)
def test_gpus_are_a_count_or_a_list_and_none_goes_unused(config, value, devices):
    slots = read_machine_settings(config(f"NUM_SLOTS = 2\nmachine_resource_gpus = {value}")).slots
    assert [slot.devices["GPUs"] for slot in slots] == devices
    assert [slot.resources["GPUs"] for slot in slots] == list(map(len, devices))


def test_another_resource_may_be_a_computed_count(config):
    (slot,) = read_machine_settings(config("MACHINE_RESOURCE_Licenses = $(NUM_CPUS) * 2")).slots
    assert (slot.resources["Licenses"], slot.devices) == (16, {})


def test_a_slots_own_settings_go_over_its_types_and_the_machines(config):
    text = (
        "NUM_SLOTS_TYPE_1 = 2\nSTARTD_ATTRS = Colour\nColour = 1\nSLOT_TYPE_1_Colour = 2\nSLOT2_Colour = 3\n"
        "SLOT1_STARTD_ATTRS = Size\nSize = 9\nSLOT2_START = Colour > 2\nSLOT_WEIGHT = Cpus"
    )
    settings = read_machine_settings(config(text))
    assert (settings.ad["Colour"], settings.ad["SlotWeight"]) == (1, Expr("Cpus"))
    assert [slot.ad for slot in settings.slots] == [
        {"Colour": 2, "Size": 9},
        {"Colour": 3, "Start": Expr("Colour > 2")},
    ]


def test_defaults_are_htcondors(config):
    settings = read_machine_settings(config("START =\n"))
    assert (settings.ad["Start"], settings.worklife_seconds, settings.polling_seconds) == (True, 1200, 5)
    assert "SlotWeight" not in settings.ad
    assert read_machine_settings(config("CLAIM_WORKLIFE = -1")).worklife_seconds is None


def test_a_cron_script_is_read_whole(config, tmp_path):
    more = {"PERIOD": "2m", "ARGS": "\"-x 'a b'\"", "ENV": "A=1;B=2", "SLOTS": "1, 3", "KILL": "true"}
    loaded = config(PROBE + "".join(f"STARTD_CRON_PROBE_{name} = {value}\n" for name, value in more.items()))
    (cron,) = read_machine_settings(loaded).cron
    assert cron.command == [f"{tmp_path}/bin/probe", "-x", "a b"]
    assert (cron.period_seconds, cron.environment, cron.slots) == (120, {"A": "1", "B": "2"}, [1, 3])
    assert set(loaded.assigned()) <= loaded.consulted()


def test_a_misspelt_setting_is_left_unread(config):
    loaded = config("SUSPEND = true\nSUSPND = true\nSLOT7_START = false")
    read_machine_settings(loaded)
    assert set(loaded.assigned()) - loaded.consulted() == {"SUSPND", "SLOT7_START"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("START = (1 +", "START is not a ClassAd expression"),
        ("NUM_CPUS = many", "NUM_CPUS must be a number"),
        ("MEMORY = -1", "at least 1"),
        ("POLLING_INTERVAL = 0", "at least 0.01"),
        ("RESERVED_MEMORY = 8192", "leaves nothing"),
        ("NUM_SLOTS = 9", "need 9 Cpus, and the machine has 8"),
        ("NUM_SLOTS = 1000000000000", "more than 4,096 slots"),
        ("NUM_SLOTS_TYPE_1 = 3\nSLOT_TYPE_1 = mem=50%", "need 12,288 Memory"),
        ("NUM_SLOTS_TYPE_1 = 3\nSLOT_TYPE_1 = disk=1/2", "over 100%"),
        ("NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = gpus=1", "no resource 'gpus'"),
        ("NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = cpus=1/0", "'1/0' is not an amount"),
        ("NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = 2", "needs a name"),
        ("MACHINE_RESOURCE_GPUs = -2", "at least 0"),
        ("MACHINE_RESOURCE_Memory = 2", "not a custom resource"),
        ("STARTD_ATTRS = a+b", "not a name"),
        ("STARTD_CRON_JOBLIST = probe", "EXECUTABLE is not set"),
        (PROBE + "STARTD_CRON_PROBE_PERIOD = soon", "30s, 5m or 1h"),
        (PROBE + "STARTD_CRON_PROBE_MODE = often", "Periodic, WaitForExit or OneShot"),
    ],
)
def test_a_bad_value_is_named_with_its_line(config, text, words):
    with pytest.raises(FormatError) as caught:
        read_machine_settings(config(text))
    assert words in caught.value.cause
    assert caught.value.location.line == (MACHINE + text).count("\n") + 1


def test_a_slot_type_may_have_any_amount_of_space(config):
    text = f"SLOT_TYPE_1 = cpus=2{' ' * 300_000}, ram=1024\nNUM_SLOTS_TYPE_1 = 1"
    assert read_machine_settings(config(text)).slots[0].resources == {"Cpus": 2, "Memory": 1024}


@pytest.mark.parametrize(
    "text",
    [
        "NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = cpus=",
        "NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = 1/",
        PROBE + "STARTD_CRON_PROBE_PERIOD = ",
        PROBE + "STARTD_CRON_PROBE_PERIOD = 1\nSTARTD_CRON_PROBE_SLOTS = ",
    ],
)
def test_an_endless_number_is_refused(config, text):
    with pytest.raises(FormatError):
        read_machine_settings(config(text + "9" * 30_000))


def test_the_processor_is_described_as_htcondor_does():
    flags = "lm cx16 lahf_lm popcnt sse4_1 sse4_2 ssse3 avx"
    ad = processor_ad(f"cpu family\t: 6\nmodel\t: 42\nmodel name\t: Old\nflags\t: {flags}\n\nmodel\t: 1\n")
    has = dict.fromkeys(("has_avx", "has_sse4_1", "has_sse4_2", "has_ssse3"), True)
    assert ad == has | {"Microarch": "x86_64-v2", "CpuFamily": 6, "CpuModelNumber": 42}
    assert processor_ad("Features\t: fp asimd\n") == {}
