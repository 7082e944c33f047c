import os
import shutil

import pytest

from roost.master.program import find_nats_server
from tests.fleet.hosts import Fleet


@pytest.fixture
def fleet(tmp_path):
    if os.geteuid() != 0 or not all(map(shutil.which, ("ip", "nft", "unshare", "setpriv"))):
        pytest.skip("making hosts needs root, iproute2 and nftables")
    fleet = Fleet(tmp_path, find_nats_server(print, shared=True))
    yield fleet
    fleet.close()
