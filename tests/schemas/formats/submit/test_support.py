import re
from pathlib import Path

import pytest

from roost.classad import Expr
from roost.formats.submit.commands import COMMANDS
from roost.formats.submit.support import UNSUPPORTED


@pytest.mark.parametrize(
    "text",
    [
        "skip_if_dataflow = true",
        "stack_size = 0",
        "erase_output_and_error_on_restart = false",
        '+CheckpointDestination = "https://h/x"',
    ],
)
def test_a_command_that_is_not_acted_on_says_so_once(folder, text):
    (warning,) = folder.warnings(f"{text}\nqueue 2\nqueue")
    assert warning.startswith(f"job.sub:2: {text.split()[0]}: not acted on: ")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("request_memory = 1G, 4G", {"RequestMemory": 1024, "RetryRequestMemory": 4096}),
        ("retry_request_memory = 2G, 4 GB", {"RetryRequestMemory": Expr("{2048,4096}")}),
        ("retry_request_disk_increase = 1M", {"RetryRequestDiskIncrease": 1024}),
        ("retry_request_memory_max = 16G", {"RetryRequestMemoryMax": 16384, "DefaultRequestMemory": 128}),
        ("request_memory = 128", {"DefaultRequestMemory": None}),
    ],
)
def test_larger_requests_to_retry_with(folder, text, expected):
    table, warnings = folder.submit(text)
    assert ({name: table.common.get(name) for name in expected}, warnings) == (expected, [])


@pytest.mark.parametrize(
    "text",
    ["notification = never", "noop_job = false", "when_to_transfer_output = ON_EXIT", "max_retries = 2"],
)
def test_asking_for_what_roost_does_is_silent(folder, text):
    assert folder.warnings(text) == []


@pytest.mark.parametrize("text", ["universe = vm", "universe = GRID", "+JobUniverse = 9"])
def test_other_universes_are_refused_even_in_a_dry_run(folder, text):
    folder.dry_run = True
    assert folder.error(text).startswith(f"job.sub:2: {text.split()[0]}: not supported: ")


@pytest.mark.parametrize("text", ["output_directory = x", "noop_job = ProcId > 1"])
def test_a_command_that_would_change_the_result_is_refused(folder, text):
    assert folder.error(text).startswith(f"job.sub:2: {text.split()[0]}: not supported: ")
    folder.dry_run = True
    (warning,) = folder.warnings(text)
    assert "a real submit refuses this" in warning


@pytest.mark.parametrize(
    ("text", "hint"),
    [("request_memroy = 1G", "did you mean request_memory?"), ("executable = sh", "PATH is not")],
)
def test_a_common_slip_gets_a_hint(folder, text, hint):
    assert hint in folder.error(text)


def test_the_manual_names_every_command_on_the_right_side():
    page = (Path(__file__).parents[4] / "docs/submit-files.md").read_text()
    acted_on, _, rest = page.partition("## Commands that Roost does not act on")
    assert UNSUPPORTED.keys() - set(re.findall(r"`(\w+)", rest)) == set()
    assert COMMANDS.keys() - UNSUPPORTED.keys() - set(re.findall(r"`(\w+)", acted_on)) == set()
