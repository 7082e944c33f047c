import pytest

from roost.cli.main import VERBS, dispatch


@pytest.mark.parametrize("verb", [verb for group in VERBS.values() for verb in group])
def test_every_verb_has_help_with_examples_and_json(verb, capsys):
    with pytest.raises(SystemExit, match="0"):
        dispatch([verb, "--help"])
    text = capsys.readouterr().out
    assert f"examples:\n  roost {verb}" in text and "--json" in text


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("PREEMPT = Target.JobPrio > My.JobPrio", "never sees a waiting job"),
        ("RANK = -My.JobPrio", "never settles"),
        ("STARTD.PREEMPTION_REQUIREMENTS = True", "no effect on a worker"),
        ("PREEMT_BY = jobprio", "Did you mean PREEMPT_BY?"),
        ("SUSPEND = KeyboardIdle < 60", "WANT_SUSPEND = True"),
        ("PREEMPT_ACTION = vacate", "until PREEMPT_BY"),
    ],
)
def test_config_check_names_the_mistake_and_the_fix(line, advice, tmp_path, capsys):
    (path := tmp_path / "site.conf").write_text(f"# policy\n{line}\n")
    assert dispatch(["config", "check", "--file", str(path)]) == 1
    assert f"{path}:2: " in (text := capsys.readouterr().out) and advice in text


def test_config_check_passes_a_sound_file_and_names_what_is_ignored(tmp_path, capsys):
    (path := tmp_path / "site.conf").write_text(
        "use POLICY : Desktop\nMAX = 4\nNUM_CPUS = $(MAX)\nJOB_DEFAULT_REQUESTMEMORY = 512\nCCB_ADDRESS = x\n"
    )
    assert dispatch(["config", "check", "--file", str(path)]) == 0
    assert (
        capsys.readouterr().out
        == f"{path}:5: CCB_ADDRESS is ignored: Roost has no use for it.\nNo mistakes found.\n"
    )


def test_a_dry_run_needs_no_pool_and_writes_nothing(pool):
    pool.write("job.sub", "executable = /bin/echo\narguments = $(word)\nlog = job.log\nqueue 2\n")
    ads = pool.json("submit", "--dry-run", "job.sub", "word=hi")
    assert [(ad["ClusterId"], ad["ProcId"], ad["Arguments"]) for ad in ads] == [(1, 0, "hi"), (1, 1, "hi")]
    assert not pool.home.exists() and not (pool.work / "job.log").exists()
