"""Just past each limit that is on neither a file's size nor a request to the queue."""

import pytest

from roost.cli.main import dispatch
from roost.formats.config import load_config
from roost.formats.errors import FormatError
from roost.formats.macros import limits as macros
from roost.schedd.core.submit import MAX_NESTING
from roost.wire.addresses import SCHEDD
from roost.wire.errors import RefusedError
from roost.wire.leases import MAX_EXTENSION_SECONDS, ExtendLeases, LeasesExtended
from roost.wire.membership import MAX_CONFIG_BYTES
from tests.input.rig import ask
from tests.pools import free_port
from tests.simulation.world import World


@pytest.mark.parametrize("script", ["exec sleep 600", "sleep 600 & echo A = 1", "exec >&-; sleep 600"])
def test_a_command_is_stopped_with_its_children_when_its_time_is_over(script, tmp_path, monkeypatch):
    monkeypatch.setattr(macros, "MAX_COMMAND_SECONDS", 0.1)
    (path := tmp_path / "slow.conf").write_text(f"include command : /bin/sh -c '{script}'\n")
    with pytest.raises(FormatError, match=r"slow\.conf:1: .* did not finish in 0\.1 seconds"):
        load_config(path, environ={"PATH": "/bin:/usr/bin"})


@pytest.mark.slow
def test_a_dag_at_the_greatest_depth_can_queue_nothing_more():
    world, parent = World(), None
    for _ in range(MAX_NESTING + 1):
        parent = world.submit(parent=parent, IsWorkflow=True, JobUniverse=7)
    with pytest.raises(RefusedError, match=f"at most {MAX_NESTING} deep"):
        world.submit(parent=parent, IsWorkflow=True, JobUniverse=7)


def test_the_command_line_refuses_to_extend_leases_a_second_too_far(capsys):
    with pytest.raises(SystemExit, match="2"):
        dispatch(["lease", str(MAX_EXTENSION_SECONDS + 1)])
    assert f"at most {MAX_EXTENSION_SECONDS // 86400} days" in capsys.readouterr().err


@pytest.mark.slow
def test_the_schedd_extends_leases_up_to_the_limit_and_no_further(shared):
    with pytest.raises(RefusedError, match=str(MAX_EXTENSION_SECONDS)):
        ask(shared, SCHEDD, ExtendLeases(MAX_EXTENSION_SECONDS + 1), LeasesExtended)
    assert not shared.json("lease")["seconds"]
    assert shared.json("lease", MAX_EXTENSION_SECONDS)["seconds"] > MAX_EXTENSION_SECONDS - 600


@pytest.mark.slow
def test_a_configuration_is_pushed_up_to_the_limit_in_bytes_and_no_further(pool):
    pool.roost("up", "--detach", "--listen", f"127.0.0.1:{free_port()}")
    full = "#" + "é" * (MAX_CONFIG_BYTES // 2 - 1) + "\n"
    revision = pool.json("config", "push", "--file", pool.write("full.conf", full))["revision"]
    refusal = pool.roost("config", "push", "--file", pool.write("past.conf", full + "\n"), code=1)
    assert f"at most {MAX_CONFIG_BYTES >> 20} MiB" in refusal.stderr
    assert pool.json("config", "pull") == {"revision": revision, "text": full}
