"""The calls that Nextflow, law, batchspawner and b2luigi make, parsed as they parse them."""

import json
import re

from tests.pools import until


def test_nextflow_submits_follows_and_removes_a_task(sh):
    sh.pool.write(
        ".command.condor",
        "universe = vanilla\nexecutable = waiter\narguments = $(Cluster).0\nlog = .condor.log\n"
        "getenv = true\nrequest_cpus = 2\nmachine_count = 1\nrequest_memory = 1 GB\nrequest_disk = 10 MB\n"
        "periodic_remove = (RemoteWallClockTime - CumulativeSuspensionTime) > 3600\nqueue\n",
    )
    job = sh("condor_submit --terse .command.condor").split()[0]

    def states():
        listing = re.search(r"^ ID .*\n((?:.+\n)*)", sh("condor_q -nobatch"), re.M)[1]
        return {row.split()[0]: row.split()[5] for row in listing.splitlines()}

    sh.pool.pid(job)
    assert states() == {job: "R"}
    sh(f"condor_rm {job}")
    until(lambda: not sh.pool.sdk.jobs())
    assert states() == {}


def test_law_submits_a_list_and_finds_each_job_in_the_queue_or_history(sh):
    version = re.match(r"^\$CondorVersion: (\d+)\.(\d+)\.(\d+) .+$", sh("condor_version").splitlines()[0])
    assert tuple(map(int, version.groups())) > (8, 3, 3)
    sh.pool.script("law.sh", 'echo "$@" $LAW > result; exit $1')
    sh.pool.write(
        "law.jdl",
        "universe = vanilla\nexecutable = law.sh\nlog = law.log\noutput = out$(law_job_postfix).txt\n"
        "should_transfer_files = YES\ntransfer_output_files = result\nwhen_to_transfer_output = ON_EXIT\n"
        'transfer_output_remaps = "result = result$(law_job_postfix)"\nnotification = Never\n'
        'environment = "LAW=yes"\nhold = $(Process) == 2\n'
        "queue law_job_postfix, arguments from (\n    _0, 0 a b\n    _1, 4 c\n    _2, 0\n)\n",
    )
    last = sh("condor_submit law.jdl").strip().split("\n")[-1]
    count, cluster = re.match(r"^(\d+) job\(s\) submitted to cluster (\d+)\.$", last).groups()
    assert count == "3"
    sh.pool.sdk.wait(cluster)
    until(lambda: len(sh.pool.sdk.jobs()) == 1)

    def query(command, host):
        ids = " ".join(f"{cluster}.{proc}" for proc in range(3))
        names = f"ClusterId ProcId JobStatus ExitCode ExitStatus HoldReason RemoveReason MemoryUsage {host}"
        blocks = sh(f"{command} {ids} -af:lng {names} -limit 3").strip().split("\n\n")
        return {ad["ProcId"]: ad for ad in (dict(re.findall(r"^(\w+) = (.*)$", b, re.M)) for b in blocks)}

    queued, finished = query("condor_q", "RemoteHost"), query("condor_history", "LastRemoteHost")
    assert [(ad["JobStatus"], ad["ExitCode"]) for ad in queued.values()] == [("5", "undefined")]
    assert {proc: (ad["JobStatus"], ad["ExitCode"]) for proc, ad in finished.items()} == {
        "0": ("4", "0"),
        "1": ("4", "4"),
    }
    assert (sh.pool.work / "result_0").read_text() == "0 a b yes\n"
    sh.run(f"condor_rm {cluster}.1 {cluster}.2")


def test_batchspawner_submits_on_stdin_and_learns_the_host(sh):
    (home := sh.pool.work / "home").mkdir()
    out = sh(
        "condor_submit",
        input="\nExecutable = /bin/sh\nRequestMemory = 4gb\nRequestCpus = 1\n"
        "Arguments = \"-c 'pwd; exec sleep 1000'\"\n"
        f"Remote_Initialdir = {home}\nOutput = {home}/.jupyterhub.condor.out\n"
        f"Error = {home}/.jupyterhub.condor.err\nShouldTransferFiles = False\nGetEnv = True\n\nQueue\n",
    )
    cluster = re.search(r".*submitted to cluster ([0-9]+)", out)[1]
    query = rf'condor_q {cluster} -format "%s, " JobStatus -format "%s" RemoteHost -format "\n" True'
    output = home / ".jupyterhub.condor.out"
    until(lambda: output.exists() and output.read_text() == f"{home}\n")
    assert re.search(r"^\w*, .*@([^ ]*)", state := sh(query))[1].strip() == sh.pool.sdk.slots()[0]["Machine"]
    assert state.startswith("2,")
    sh(f"condor_rm {cluster}")
    until(lambda: not sh.pool.sdk.jobs())
    assert sh(query) == ""


def test_b2luigi_finds_its_ids_and_reads_json(sh):
    out = sh("condor_submit", input="executable = /bin/false\nlog = b2.log\nJobBatchName = task\nqueue 1")
    (cluster,) = re.findall(r"([0-9]+)\.", out)
    sh("condor_wait b2.log")
    until(lambda: not sh.pool.sdk.jobs())
    names = "-json -attributes ClusterId,JobStatus,ExitStatus,ExitCode,UserLog"
    assert sh(f"condor_q {names}") == ""
    (ad,) = json.loads(sh(f"condor_history {names} -match 1 {cluster}"))
    log = str(sh.pool.work / "b2.log")
    assert ad == {"ClusterId": int(cluster), "JobStatus": 4, "ExitStatus": 1, "ExitCode": 1, "UserLog": log}
