"""Other projects' clients, unmodified, each running a workflow. `.ci/setup.d/shims.sh` installs them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.pools import logged_events, until

PROGRAMS = Path(__file__).with_name("programs")
CLIENTS = Path(sys.prefix) / "clients" / "bin"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.clients,
    pytest.mark.timeout(400),
    pytest.mark.skipif(
        not CLIENTS.with_name("installed.txt").exists(),
        reason="`bash .ci/setup.d/shims.sh` installs the clients",
    ),
]


@pytest.fixture
def sh(own_sh):
    own_sh.pool.up(cpus=4)
    own_sh.pool.script("note", 'echo "$1" >> "$2"')
    own_sh.environment |= {"PATH": f"{CLIENTS}:{own_sh.environment['PATH']}", "HOME": str(own_sh.pool.work)}
    return own_sh


def python(name):
    return [CLIENTS / "python", "-P", PROGRAMS / f"{name}.py"]


def rounded(text):
    """HTCondor prints reals to 16 digits, where Roost prints all 17."""
    return json.loads(text, parse_float=lambda real: round(float(real), 6))


def outcomes(pool):
    until(lambda: not pool.sdk.jobs())
    return [(ad["JobStatus"], ad.get("ExitCode")) for ad in pool.sdk.history()]


def test_dask_scales_up_computes_and_scales_down(sh):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(python("with_dask"), cwd=sh.pool.work, env=sh.environment, **pipes) as program:
        assert program.stdout.readline() == "328350\n"
        assert sh("condor_q -af JobStatus RequestMemory") == "2 953\n2 953\n"
        print(file=program.stdin, flush=True)
        assert len(outcomes(sh.pool)) == 2
    assert program.returncode == 0


def test_parsl_runs_apps_in_a_block_and_cancels_it(sh):
    assert sh.run(python("with_parsl")).stdout == "2470 True RUNNING [True]\n"
    assert [status for status, _ in outcomes(sh.pool)] == [3]


def test_pycondor_runs_a_dag(sh):
    sh.run(python("with_pycondor"))
    sh("condor_wait pycondor/diamond.submit.dagman.log")
    first, *middle, last = (sh.pool.work / "order").read_text().split()
    assert (first, sorted(middle), last) == ("top", ["left", "right"], "bottom")
    assert outcomes(sh.pool) == [(4, 0)] * 5


def test_condorpy_runs_a_job_and_a_workflow(sh):
    assert sh.run(python("with_condorpy")).stdout == "Completed Completed 2\n"
    assert (sh.pool.work / "order").read_text().split() == ["alone", "first", "second"]


@pytest.mark.skipif(not shutil.which("makeflow"), reason="Makeflow is not installed")
def test_makeflow_runs_rules_in_sandboxes(sh):
    sh.pool.write("words", "b\na\n")
    sh.pool.write(
        "flow.mf",
        "CORES=1\nMEMORY=100\nDISK=10\n\nsorted: words\n\tsort words > sorted\n\n"
        "loud: words\n\ttr a-z A-Z < words > loud\n\nboth: sorted loud\n\tcat sorted loud > both\n",
    )
    # Debian's build starts MPI, which would listen on every interface.
    sh.run("makeflow -T condor flow.mf", OMPI_MCA_ess_singleton_isolated="1", OMPI_MCA_btl="self")
    assert (sh.pool.work / "both").read_text() == "a\nb\nB\nA\n"
    assert outcomes(sh.pool) == [(4, 0)] * 3


def test_snakemake_runs_rules_through_the_stand_in(sh):
    sh.pool.write(
        "Snakefile",
        'rule both:\n  input: "a.txt", "b.txt"\n  output: "both"\n  shell: "cat {input} > {output}"\n'
        'rule part:\n  output: "{name}.txt"\n'
        '  shell: "echo {wildcards.name} ${{_CONDOR_JOB_AD:+job}} > {output}"\n',
    )
    resources = "--default-resources request_memory=512MB request_disk=10MB getenv=True"
    sh.run(
        f"snakemake --executor htcondor --jobs 2 --seconds-between-status-checks 1 {resources}",
        PYTHONPATH=str(sh.shims / "python"),
    )
    assert (sh.pool.work / "both").read_text() == "a job\nb job\n"
    assert outcomes(sh.pool) == [(4, 0)] * 3


def test_joblib_runs_calls_through_the_stand_in(sh):
    out = sh.run(python("with_joblib"), PYTHONPATH=str(sh.shims / "python")).stdout
    assert out.splitlines()[-1] == "[6, 24, 120] roost.condor.bindings.htcondor2"
    assert len(outcomes(sh.pool)) == 3


@pytest.mark.parametrize("log_form", ["", "log_xml = true"])
def test_htcondors_own_package_reads_our_log_and_ads_as_the_stand_in_does(sh, log_form):
    pool = sh.pool
    common = f"log = all.log\n{log_form}\n"
    job = f"{sh.submit(f'{common}executable = waiter{chr(10)}arguments = $(Cluster).0')}.0"
    pool.pid(job)
    for verb in ("suspend", "continue", "hold -reason 'a \"b\" c'", "release"):
        sh(f"condor_{verb} {job}")
    until(lambda: len(pool.pids(job)) == 2)
    pool.script("dies", "kill -9 $$")
    sh.submit(f"{common}executable = dies")
    sh.submit(f'{common}executable = /bin/false\n+Odd = "C:\\dir é \\"q\\""\n+Both = {{1, [a = 2.5]}}')
    sh.submit(f"{common}executable = /bin/true\nshould_transfer_files = yes\ntransfer_output_files = absent")
    pool.sdk.wait([2, 3, 4])
    sh("condor_rm -all && condor_wait all.log")
    outcomes(pool)
    sh("condor_history -long > ads")

    command = [*python("read_with_htcondor"), "all.log", "ads"]
    real = rounded(sh.run(command, CONDOR_CONFIG="/dev/null").stdout)
    ours = rounded(sh.run(command, PYTHONPATH=str(sh.shims / "python")).stdout)
    assert (real["reader"], ours["reader"]) == ("htcondor2", "roost.condor.bindings.htcondor2")
    assert {event["EventTypeNumber"] for event in real["events"]} >= {0, 1, 4, 5, 9, 10, 11, 12, 13, 21}
    if not log_form:
        assert len(real["events"]) == len(logged_events(pool.work / "all.log"))
    assert real["ads"] == ours["ads"] == rounded(sh("condor_history -json"))
    assert [ad["Odd"] for ad in real["ads"] if "Odd" in ad] == ['C:\\dir é "q"']
    for theirs, own in zip(real["events"], ours["events"], strict=True):
        assert {name: own.get(name) for name in theirs} == theirs
