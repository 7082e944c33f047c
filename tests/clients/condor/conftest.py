import pytest

from tests.clients.condor.shell import Shell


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
