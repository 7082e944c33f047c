import pytest

from tests.clients.condor.shell import Shell
from tests.pools import RealPool, free_port


@pytest.fixture(scope="session")
def shims(tmp_path_factory):
    return Shell.write_shims(tmp_path_factory.mktemp("shims"))


@pytest.fixture
def sh(shims, shared):
    """The commands, on a running pool of four cores."""
    return Shell(shims, shared)


@pytest.fixture
def own_sh(shims, pool):
    """The commands, on a pool that has not been started."""
    return Shell(shims, pool)


@pytest.fixture
def two_users(own_sh, tmp_path):
    """The commands of a shared pool's admin, and those of an ordinary user."""
    control, member = own_sh.pool, RealPool(tmp_path / "member")
    control.roost("up", "--detach", "--workers", 0, "--listen", f"127.0.0.1:{free_port()}")
    member.roost("join", input=control.json("user", "add", "erin")["token"])
    yield own_sh, Shell(own_sh.shims, member)
    member.close()
