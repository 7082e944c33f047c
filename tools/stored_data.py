"""Makes a pool's data with this release, for tests/stored to open in every later one.

python tools/stored_data.py tests/stored/VERSION.tar.gz

Run it once for each release that changes a stored format, and never replace a released file.
"""

import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from roost.master.program import find_nats_server
from tests.pools import RealPool, free_port, until
from tests.stored.contents import described

# Jobs' ads name it, so it says nothing of the machine that made them.
FOLDER = Path("/tmp/roost-stored-data")
LEFT_OUT = ("logs", "*.sock", "*.pem", "server.conf", "credentials.json", "starters", "execute")


def fill(pool):
    pool.up(workers=2, config="UID_DOMAIN = example.org\nFILESYSTEM_DOMAIN = example.org\n")
    pool.sdk.wait(pool.submit("/bin/true", 5, log="jobs.log", my_Note='"naïve"'))
    pool.sdk.wait(pool.submit("/bin/false", 2, max_retries=1))
    pool.write("node.sub", "executable = /bin/true\nqueue\n")
    pool.write("held.sub", "executable = /bin/true\nhold = true\nqueue\n")
    pool.write("done.dag", "JOB a node.sub\nJOB b node.sub\nPARENT a CHILD b\n")
    pool.write(
        "live.dag", "JOB a node.sub\nJOB b held.sub\nJOB c node.sub\nPARENT a CHILD b\nPARENT b CHILD c\n"
    )
    pool.roost("dag", "submit", "--wait", "done.dag")
    pool.roost("dag", "submit", "live.dag")
    until(lambda: pool.sdk.jobs(constraint='DAGNodeName == "b" && JobStatus == 5'))
    pool.roost("drain", "node2", "--reason", "new disk")
    pool.roost("restart", "--listen", f"127.0.0.1:{free_port()}")
    member = RealPool(FOLDER / "member")
    member.roost("join", "--no-start", input=pool.json("user", "add", "alice")["token"])
    pool.roost("worker", "add", "fleet", "--reusable")
    pool.roost("config", "push", pool.write("pool.conf", "CLAIM_WORKLIFE = 600\n"))
    # What follows is in the journal alone, and in no snapshot.
    pool.roost("restart")
    pool.roost("edit", pool.submit("/bin/true", 3, hold=True, arguments="$(Process)"), "JobPrio", 7)
    pool.roost("rm", pool.submit("/bin/true", hold=True))
    pool.roost("queue", "close")
    until(lambda: not pool.sdk.jobs(constraint="JobStatus == 3"))


def main():
    # A DAG's ad keeps some of its submitter's variables.
    server = str(find_nats_server(print))
    os.environ.clear()
    os.environ.update(PATH="/usr/bin:/bin", LANG="C.UTF-8", ROOST_NATS_SERVER=server)
    pool = RealPool(FOLDER)
    try:
        fill(pool)
        (FOLDER / "kept").mkdir()
        (FOLDER / "kept" / "contents.json").write_text(json.dumps(described(pool), indent=0, sort_keys=True))
        pool.roost("backup", FOLDER / "kept" / "backup.tar.gz")
    finally:
        for process in pool.processes():
            process.kill()
        until(lambda: not pool.processes())
    shutil.copytree(pool.home, FOLDER / "kept" / "home", ignore=shutil.ignore_patterns(*LEFT_OUT))
    with tarfile.open(sys.argv[1], "w:gz") as archive:
        archive.add(FOLDER / "kept", ".")
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
