import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

_SCRIPT = """
import os, socket
from pathlib import Path
from roost.client import Executor

def work(blob):
    Path("made.txt").write_text("by the call")
    return socket.gethostname(), os.path.exists("/home/alice/calls.py"), blob[::-1]

blob = os.urandom(2_000_000)
with Executor() as executor:
    *where, reverse = executor.submit(work, blob).result()
    print(*where, reverse == blob[::-1], sum(executor.map(lambda n: n * n, range(100), chunksize=25)))
"""


def test_calls_run_on_a_worker_that_shares_no_files(fleet):
    control, submit, node = (fleet.host(name) for name in ("control", "submit", "node"))
    admin = control.account("root")
    admin.roost("up", "--detach", "--workers", 0, "--listen", control.address)
    node.account("root").join(admin, "worker")
    alice = submit.account("alice").join(admin, "user")
    alice.write("calls.py", _SCRIPT)
    command = [*alice.prefix, sys.executable, "calls.py"]
    done = subprocess.run(command, env=alice.environment, capture_output=True, text=True, timeout=120)
    assert done.stdout == "node False True 328350\n", done.stderr
    assert (alice.work / "made.txt").read_text() == "by the call"
    assert not list(alice.work.glob(".roost-calls-*"))
