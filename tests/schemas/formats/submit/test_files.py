import pytest

ONLY_A_REAL_SUBMIT_CHECKS = [
    ("input = nope", "cannot find"),
    ("input = data", "is a folder"),
    ("transfer_input_files = data, nope", "nope: No such file"),
    ("transfer_input_files = *.txt", "wildcards are not expanded"),
    ("transfer_input_files = data/$(Process)\nqueue 2", "data/1: No such file"),
    ("log = nope/l", "there is no folder"),
    ("output = nope/o", "there is no folder"),
    ("error = data$(Process)/e\nqueue 2", "data0 to hold e"),
    ("output = data", "is a folder"),
    ("output = data/$(Process)\nqueue 500", "data/321 is a folder"),
    ("executable = nope\ntransfer_executable = false\nuniverse = local", "cannot find"),
]


@pytest.fixture(autouse=True)
def files(folder):
    folder.write("data/0", "x" * 5000)
    folder.write("data/321/x")
    folder.write("empty.sh")
    folder.write("windows.sh", "#!/bin/sh\r\n")


@pytest.mark.parametrize(("text", "cause"), ONLY_A_REAL_SUBMIT_CHECKS)
def test_a_real_submit_refuses_what_a_dry_run_lets_by(folder, text, cause):
    error = folder.error(text)
    assert error.startswith(f"job.sub:2: {text.split()[0]}: ")
    assert cause in error
    assert folder.submit(text, append=["skip_filechecks = true"]).table.count
    assert cause in "".join(folder.warnings(text, append=["skip_filechecks = warn"]))
    folder.dry_run = True
    assert folder.submit(text).table.count


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("executable = nope", "cannot find"),
        ("executable = run.sh -v", "belong in `arguments`"),
        ("executable = data", "not a file"),
        ("executable = empty.sh", "is empty"),
        ("executable = windows.sh", "Windows line endings"),
        ("initialdir = nope", "there is no folder"),
    ],
)
def test_even_a_dry_run_checks_the_executable_and_initialdir(folder, text, cause):
    folder.dry_run = True
    assert cause in folder.error(text)


@pytest.mark.parametrize(
    "text",
    [
        "executable = /opt/elsewhere\ntransfer_executable = false",
        "executable = run.$$(Arch)\ninput = $$(Name).in\noutput = $$(Name)/out",
        "transfer_input_files = https://example.org/a, data/",
        "input = nope\ntransfer_input = false",
        "universe = parallel\nmachine_count = 2\ninput = data/$(Node)",
        "initialdir = data\ninput = 0\noutput = 321/o\nlog = /dev/null",
    ],
)
def test_only_paths_on_this_host_are_checked_and_none_is_created(folder, text):
    before = sorted(folder.path.rglob("*"))
    assert folder.warnings(text) == []
    assert sorted(folder.path.rglob("*")) == before


def test_the_default_disk_request_holds_the_largest_job_s_inputs(folder):
    table = folder.submit("transfer_input_files = $(f)\nqueue f in (empty.sh data)").table
    assert table.common["RequestDisk"] == table.common["DiskUsage"] == 1 + 5
