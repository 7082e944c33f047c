"""DAGs whose outcomes were compared with those of HTCondor 23.9.6's DAGMan.

`step NAME CODES [WORD]...` notes its name and words in the file `trace`. CODES is a list with commas: the
exit code of its first run, its second and so on. `kill` is death by SIGKILL, and `hang` never ends.
"""

import re
from typing import NamedTuple

STEP = """#!/bin/sh
name=$1 codes=$2; shift 2
echo $name "$@" >> trace
code=$(echo $codes | cut -d, -f$(grep -c "^$name\\b" trace))
case $code in kill) kill -9 $$;; hang) exec sleep 1000;; esac
exit $code
"""
FILES = {
    "n.sub": "universe = local\nexecutable = step\narguments = $(JOB) $(codes:0) $(words)\nqueue\n",
    "many.sub": "universe = local\nexecutable = quiet\narguments = $(code)\nqueue code in $(codes)\n",
    "inner.dag": 'JOB i n.sub\nJOB j n.sub\nVARS j codes="7,0"\nPARENT i CHILD j\n',
    "post.conf": "DAGMAN_ALWAYS_RUN_POST = true\n",
    "once.conf": "DAGMAN_MAX_SUBMIT_ATTEMPTS = 1\n",
}
SCRIPTS = {"step": STEP, "quiet": "#!/bin/sh\n[ $1 = hang ] && exec sleep 1000\nexit $1\n"}


class Case(NamedTuple):
    dag: str
    exit_code: int
    trace: str
    # The nodes that the rescue file marks DONE; None if there is no such file.
    rescued: str | None = None


def jobs(**codes):
    return "".join(f'JOB {name} n.sub\nVARS {name} codes="{code}"\n' for name, code in codes.items())


def observe(folder, exit_code):
    """What a run in this folder came to, as the last fields of a Case."""
    trace, rescues = folder / "trace", sorted(folder.glob("case.dag.rescue*"))
    done = " ".join(re.findall(r"^DONE (\S+)", rescues[-1].read_text(), re.M)) if rescues else None
    return exit_code, "; ".join(trace.read_text().splitlines()) if trace.exists() else "", done


AB = "PARENT A CHILD B\n"
CASES = {
    "a failed node makes its descendants futile": Case(
        jobs(A=0, B=3, C=0) + AB + "PARENT B CHILD C", 1, "A; B", "A"
    ),
    "POST overrides a failed job": Case(
        jobs(A=3, B=0) + AB + "SCRIPT POST A step post 0 $JOB $RETURN $PRE_SCRIPT_RETURN",
        0,
        "A; post A 3 -1; B",
    ),
    "POST fails a job that succeeded": Case(
        jobs(A=0, B=0) + AB + "SCRIPT POST A step post 4 $RETURN", 1, "A; post 0", ""
    ),
    "a signal is a negative return": Case(
        jobs(A="kill") + "SCRIPT POST A step post 0 $RETURN", 0, "A; post -9"
    ),
    "a failed PRE skips job and POST": Case(
        jobs(A=0) + "SCRIPT PRE A step pre 2\nSCRIPT POST A step post 0", 1, "pre", ""
    ),
    "POST may be made to follow a failed PRE": Case(
        jobs(A=0, B=0) + AB + "CONFIG post.conf\nSCRIPT PRE A step pre 2\n"
        "SCRIPT POST A step post 0 $RETURN $PRE_SCRIPT_RETURN",
        0,
        "pre; post -1004 2; B",
    ),
    "PRE_SKIP skips job and POST": Case(
        jobs(A=1, B=0) + AB + "SCRIPT PRE A step pre 5\nSCRIPT POST A step post 1\nPRE_SKIP A 5", 0, "pre; B"
    ),
    "a retry repeats the whole node": Case(
        jobs(A="1,0") + 'VARS A words="$(RETRY)"\nRETRY A 3\nSCRIPT PRE A step pre 1,0,0 $RETRY $MAX_RETRIES',
        0,
        "pre 0 3; pre 1 3; A 1; pre 2 3; A 2",
    ),
    "retries run out": Case(jobs(A=1) + "RETRY A 2", 1, "A; A; A", ""),
    "UNLESS-EXIT stops retries": Case(jobs(A="1,2,0") + "RETRY A 5 UNLESS-EXIT 2", 1, "A; A", ""),
    "UNLESS-EXIT looks at POST if there is one": Case(
        jobs(A=2) + "RETRY A 5 UNLESS-EXIT 2\nSCRIPT POST A step post 1,2,0", 1, "A; post; A; post", ""
    ),
    "UNLESS-EXIT looks at PRE": Case(
        jobs(A=0) + "RETRY A 5 UNLESS-EXIT 2\nSCRIPT PRE A step pre 2", 1, "pre", ""
    ),
    "one failure fails a node and removes its other jobs": Case(
        'JOB A many.sub\nVARS A codes="hang 6 hang"\nSCRIPT POST A step post 1 $RETURN', 1, "post 6", ""
    ),
    "a node of several jobs succeeds": Case(
        'JOB A many.sub\nVARS A codes="0 0 0"\n' + jobs(B=0) + AB, 0, "B"
    ),
    "DEFER repeats a script without spending a retry": Case(
        jobs(A=0) + "SCRIPT DEFER 9 1 PRE A step pre 9,0 $RETRY", 0, "pre 0; pre 0; A"
    ),
    "ABORT-DAG-ON overrules RETRY": Case(
        jobs(A=2, B=0) + AB + "RETRY A 3\nABORT-DAG-ON A 2 RETURN 1", 1, "A", ""
    ),
    "ABORT-DAG-ON may be a success": Case(jobs(A=0, B=0) + AB + "ABORT-DAG-ON A 0 RETURN 0", 0, "A"),
    "ABORT-DAG-ON removes other jobs": Case(
        jobs(A=2) + 'JOB B many.sub\nVARS B codes="hang"\nABORT-DAG-ON A 2', 2, "A", ""
    ),
    "ABORT-DAG-ON ignores a job that has a POST": Case(
        jobs(A=2, B=0) + AB + "ABORT-DAG-ON A 2\nSCRIPT POST A step post 0", 0, "A; post; B"
    ),
    "ABORT-DAG-ON looks at PRE": Case(
        jobs(A=0) + "ABORT-DAG-ON A 2 RETURN 1\nSCRIPT PRE A step pre 2", 1, "pre", ""
    ),
    "FINAL overrules a failure": Case(
        jobs(A=0, B=1) + AB + 'FINAL F n.sub\nVARS F words="$(DAG_STATUS) $(FAILED_COUNT)"',
        0,
        "A; B; F 2 1",
        "A",
    ),
    "FINAL overrules a success": Case(
        jobs(A=0) + 'FINAL F n.sub\nVARS F codes="4"\nSCRIPT PRE F step pre 0 $DAG_STATUS',
        1,
        "A; pre 0; F",
        "A",
    ),
    "FINAL follows an abort": Case(
        jobs(A=2) + "ABORT-DAG-ON A 2\nFINAL F n.sub NOOP\nSCRIPT POST F step post 1 $DAG_STATUS",
        1,
        "A; post 3",
        "",
    ),
    "NOOP runs scripts, and DONE nothing": Case(
        "JOB A n.sub DONE\nJOB B n.sub NOOP\n" + AB + "SCRIPT PRE ALL_NODES step pre 0 $JOB\n"
        "SCRIPT POST B step post 0 $RETURN",
        0,
        "pre B; post 0",
    ),
    "a sub-DAG is retried from its rescue file": Case(
        "SUBDAG EXTERNAL A inner.dag\nRETRY A 1\nSCRIPT POST A step post 1,0 $RETURN",
        0,
        "i; j; post 1; j; post 0",
    ),
    "a node that cannot be submitted is not retried": Case(
        "CONFIG once.conf\nJOB A absent.sub\nRETRY A 2\nSCRIPT POST A step post 1 $RETURN",
        1,
        "post -1001",
        "",
    ),
    "a SERVICE node is removed at the end": Case(
        jobs(A=0) + 'SERVICE S many.sub\nVARS S codes="hang"', 0, "A"
    ),
    "priority orders a category": Case(
        jobs(A=0, B=0, C=0) + "CATEGORY ALL_NODES c\nMAXJOBS c 1\nPRIORITY B 5\nPRIORITY C 2", 0, "B; C; A"
    ),
    "a HOLD script runs for a held job": Case(
        "JOB A {\nuniverse = local\nexecutable = quiet\narguments = hang\nperiodic_hold = true\n"
        "periodic_remove = JobStatus == 5 && time() - EnteredCurrentStatus > 1\n}\n"
        "SCRIPT HOLD A step hold 0 $JOB\nSCRIPT POST A step post 0 $RETURN",
        0,
        "hold A; post -1002",
    ),
}
