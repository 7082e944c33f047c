import os
import shutil

import pytest

from roost.cli.completion import candidates
from roost.cli.main import VERBS
from tests.pools import ROOST
from tests.terminals import Terminal


@pytest.fixture(autouse=True)
def _no_pool(tmp_path, monkeypatch):
    monkeypatch.setenv("ROOST_HOME", str(tmp_path))


def test_every_verb_offers_the_options_of_its_parser():
    verbs = [verb for group in VERBS.values() for verb in group]
    assert list(candidates([], "")) == verbs
    assert [verb for verb in verbs if "--help" not in candidates([verb], "-")] == []
    assert candidates(["suspend", "12"], "--")["--lend"] == "let other jobs use the cores meanwhile"


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("queue ", ["close", "open", "pause", "resume"]),
        ("queue --json ", ["close", "open", "pause", "resume"]),
        ("queue close ", []),
        ("config --file ", []),
        ("run --cpus 2 python -", []),
        ("run -- -", []),
        ("submit ", []),
        ("nonsense -", []),
        ("hold ", []),
    ],
)
def test_what_is_offered_depends_on_the_place(line, offered):
    *before, word = line.split(" ")
    assert list(candidates(before, word)) == offered


def test_the_actions_of_a_verb_have_options_of_their_own():
    assert {"submit", "check", "status"} <= set(candidates(["dag"], ""))
    assert "--force" in candidates(["dag", "submit"], "-").keys() - candidates(["dag", "halt"], "-").keys()
    assert "check" in candidates(["config", "--file", "=", "a.conf"], "")


@pytest.mark.parametrize(
    "shell",
    ["bash", pytest.param("zsh", marks=pytest.mark.slow), pytest.param("fish", marks=pytest.mark.slow)],
)
def test_a_real_shell_completes_verbs_options_ids_machines_and_files(shell, shared):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    cluster = shared.waiters(hold=True, batch_name="odd: $(DOLLAR)(name)")
    machine = shared.sdk.machines()[0].name
    shared.write("sweep.sub", "")
    script = shared.write(f"completion.{shell}", shared.roost("completion", shell).stdout)
    # With a stand-in that records its arguments, Enter shows what Tab has made of the line.
    shared.script("bin/roost", f'test "$1" = completion && exec {ROOST} "$@"\necho "ran<$*>"')
    environment = shared.environment | {"PATH": f"{shared.work}/bin:{os.defpath}", "HOME": str(shared.work)}
    command = {"bash": ["--norc"], "zsh": ["-f"], "fish": ["--no-config"]}[shell]
    with Terminal([shutil.which(shell), *command], shared.work, environment) as terminal:
        terminal.type(
            f"{'autoload compinit; compinit -uD; ' * (shell == 'zsh')}source {script}; roost ready\n"
        )
        terminal.expect("ran<ready>")
        for typed, meant in {
            "susp\t--le\t": "suspend --lend",
            "release \t": f"release {cluster}",
            "drain \t": f"drain {machine}",
            "submit swe\t": "submit sweep.sub",
        }.items():
            terminal.type(f"roost {typed}\n")
            terminal.expect(f"ran<{meant}>")
