import signal

import pytest

from tests.pools import RealPool, until

# A shell starts a background command with this ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def pool(tmp_path):
    """Not yet started. Afterwards it must stop cleanly, with no daemon having crashed."""
    pool = RealPool(tmp_path)
    yield pool
    pool.close()


@pytest.fixture(scope="module")
def _module_pool(tmp_path_factory):
    pool = RealPool(tmp_path_factory.mktemp("pool"))
    yield pool.up(cpus=4)
    pool.close()


@pytest.fixture
def shared(_module_pool):
    """A running pool of four cores, for tests that need no settings and leave no job behind."""
    yield _module_pool
    _module_pool.sdk.remove(constraint="true")
    until(lambda: not _module_pool.sdk.jobs())
