"""Just past each limit comes a refusal that names it; for a file, within a cap on time and memory."""

import os
import resource
import subprocess

import pytest
from tools.limits import PAGE, page

from roost.classad import AdTable
from roost.classad import limits as ads
from roost.formats.dag import limits as dags
from roost.formats.macros import limits as macros
from roost.formats.settings.machine import MAX_DEVICES, MAX_SLOTS
from roost.formats.submit import MAX_JOBS
from roost.schedd.core import costs, submit
from roost.wire import queue as wire
from roost.wire.addresses import SCHEDD
from roost.wire.chunks import MAX_PAYLOAD_BYTES
from roost.wire.errors import RefusedError
from tests.input.rig import ask
from tests.pools import ROOST

CPU_SECONDS, MEMORY_BYTES = 20, 1 << 30
COMMANDS = {"sub": ["submit", "--dry-run"], "dag": ["dag", "check"], "conf": ["config", "check", "--file"]}


def lines(form, count):
    return "".join(form.format(n=n, next=n + 1) + "\n" for n in range(count))


def job(text, queue=""):
    return {"f.sub": f"executable = /bin/true\n{text}\nqueue {queue}\n"}


DOUBLED = "x = a\n" + "x = $(x)$(x)\n" * 20
# The files, of which the first is read, and the number that the refusal names.
PAST = {
    "text": lambda: (job(f'+A = "{"a" * ads.MAX_TEXT_CHARACTERS}"'), ads.MAX_TEXT_CHARACTERS),
    "tokens": lambda: (job("+A = " + "1+" * (ads.MAX_TOKENS // 2) + "1"), ads.MAX_TOKENS),
    "nesting": lambda: (job("+A = " + "(" * ads.MAX_NESTING + "1" + ")" * ads.MAX_NESTING), ads.MAX_NESTING),
    "jobs": lambda: (job("", MAX_JOBS + 1), MAX_JOBS),
    "file": lambda: ({"f.sub": "#" * (macros.MAX_SOURCE_BYTES + 1)}, macros.MAX_SOURCE_BYTES >> 20),
    "items": lambda: (job("", "from /dev/zero"), macros.MAX_SOURCE_BYTES >> 20),
    "command output": lambda: (job("", "from yes |"), macros.MAX_SOURCE_BYTES >> 20),
    "many items": lambda: (job("", "a, b from i") | {"i": "1\n" * (macros.MAX_SOURCE_BYTES // 2)}, MAX_JOBS),
    "includes": lambda: (job("include : e\n" * (macros.MAX_INCLUDES + 1)) | {"e": ""}, macros.MAX_INCLUDES),
    "include depth": lambda: (job("include : f.sub"), macros.MAX_INCLUDE_DEPTH),
    "value": lambda: (job(DOUBLED + "arguments = $(x)a"), macros.MAX_VALUE_CHARACTERS),
    "doubling": lambda: (job(DOUBLED * 2 + "x = $(x)$(x)\n" * 40), macros.MAX_VALUE_CHARACTERS),
    "batch": lambda: (
        job(f"arguments = {'a' * 1000}$(Process)", macros.MAX_BATCH_CHARACTERS // 1000),
        macros.MAX_BATCH_CHARACTERS,
    ),
    "definitions": lambda: (
        job(lines(DOUBLED.replace("x", "x{n}"), (macros.MAX_TABLE_CHARACTERS >> 20) + 1)),
        macros.MAX_TABLE_CHARACTERS,
    ),
    "macro depth": lambda: (
        job(lines("m{n} = $(m{next})", macros.MAX_NESTING) + "arguments = $(m0)"),
        macros.MAX_NESTING,
    ),
    "references": lambda: (
        job(lines("m{n} = $(m{next})$(m{next})", 40) + "m40 = $RANDOM_CHOICE(,)\narguments = $(m0)"),
        macros.MAX_REFERENCES,
    ),
    "nodes": lambda: ({"f.dag": lines("JOB n{n} s", dags.MAX_NODES + 1)}, dags.MAX_NODES),
    "dag depth": lambda: (
        {f"{n}.dag": f"INCLUDE {n + 1}.dag" for n in range(dags.MAX_DEPTH + 2)},
        dags.MAX_DEPTH,
    ),
    "dag files": lambda: (
        {f"{n}.dag": f"INCLUDE {n + 1}.dag\n" * 10 * (n < 9) for n in range(10)},
        dags.MAX_FILES,
    ),
    "dag characters": lambda: (
        {"f.dag": "INCLUDE big\n" * ((dags.MAX_CHARACTERS >> 20) + 1), "big": "#" * 2**20},
        dags.MAX_CHARACTERS >> 20,
    ),
    "all nodes": lambda: (
        {"f.dag": lines("JOB n{n} s", 10_000) + "RETRY ALL_NODES 1\n" * (dags.MAX_REFERENCES // 10_000 + 1)},
        dags.MAX_REFERENCES,
    ),
    "slots": lambda: ({"f.conf": f"NUM_CPUS = 9999\nNUM_SLOTS = {MAX_SLOTS + 1}"}, MAX_SLOTS),
    "devices": lambda: ({"f.conf": f"MACHINE_RESOURCE_GPUs = {MAX_DEVICES + 1}"}, MAX_DEVICES),
}


def test_the_page_of_limits_is_current():
    assert PAGE.read_text() == page(), "run `python -m tools.limits`"


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))


@pytest.mark.slow
@pytest.mark.parametrize("name", PAST)
def test_a_file_past_a_limit_is_refused_quickly_and_clearly(name, tmp_path):
    files, limit = PAST[name]()
    for file, text in files.items():
        (tmp_path / file).write_text(text)
    first = next(iter(files))
    done = subprocess.run(
        [ROOST, *COMMANDS[first.partition(".")[2]], first],
        cwd=tmp_path,
        env=os.environ | {"ROOST_HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
        preexec_fn=cap,
    )
    for file in files:
        (tmp_path / file).unlink()
    said = done.stderr.strip()
    assert (done.returncode, "\n" in said, len(said) < 500) == (1, False, True), said[-500:]
    assert str(limit) in said.replace(",", ""), said


@pytest.mark.slow
def test_a_request_past_a_limit_is_refused_by_its_number(shared):
    def submission(count, attributes):
        cluster = ask(shared, SCHEDD, wire.ReserveCluster(), wire.ClusterReserved).cluster
        return wire.SubmitJobs(str(cluster), cluster, AdTable(count, attributes, {}))

    for limit, request in (
        (submit.MAX_JOBS_PER_CLUSTER, submission(submit.MAX_JOBS_PER_CLUSTER + 1, {})),
        (submit.MAX_NODES, submission(1, {"JobUniverse": 11, "MinHosts": submit.MAX_NODES + 1})),
        (costs.MAX_ATTRIBUTES, submission(1, {f"A{n}": 1 for n in range(costs.MAX_ATTRIBUTES + 1)})),
        (MAX_PAYLOAD_BYTES >> 20, submission(1, {"A": "a" * MAX_PAYLOAD_BYTES})),
        (wire.MAX_TARGETS, wire.HoldJobs(wire.Selection([wire.Target(1)] * (wire.MAX_TARGETS + 1)))),
        (wire.MAX_NAMES, wire.ListJobs(wire.Selection(), attributes=["A"] * (wire.MAX_NAMES + 1))),
        (wire.MAX_ID, wire.ExplainJob(wire.Target(wire.MAX_ID + 1))),
    ):
        with pytest.raises(RefusedError) as refusal:
            ask(shared, SCHEDD, request, wire.Accepted)
        assert str(limit) in str(refusal.value).replace(",", "")
    assert not shared.sdk.jobs()
