"""GPUs, custom resources, memory limits and Java, on a real pool. nvidia-smi is a stand-in."""

import shutil
import subprocess
import sys

import psutil
import pytest

from tests.pools import until

SMI = """case "$1" in
--query-gpu=*compute_cap) cat <<END
0, GPU-aaaa1111-0000, Tesla T4, 15360, 00000000:01:00.0, 550.54.15, 7.5
1, GPU-bbbb2222-0000, NVIDIA A100-SXM4-80GB, 81920, 00000000:02:00.0, 550.54.15, 8.0
END
;;
"") echo '| NVIDIA-SMI 550.54.15    Driver Version: 550.54.15    CUDA Version: 12.4     |' ;;
*) exit 2 ;;
esac"""
# Takes so many MB, shares them with its children, and ends when told or after so many seconds.
HUNGRY = """import os, sys, time
megabytes, children, seconds = map(float, sys.argv[1:])
held = b"x" * int(megabytes * 2**20)
print("fed", file=sys.stderr, flush=True)
any(os.fork() == 0 for _ in range(int(children)))
time.sleep(seconds)
"""


def variable(pool, job, name):
    return psutil.Process(pool.pid(job)).environ().get(name)


def hungry(pool, arguments, **commands):
    pool.write("hungry.py", HUNGRY)
    return pool.submit(sys.executable, arguments=f"hungry.py {arguments}", error="err", **commands)


def test_two_jobs_get_different_gpus_and_a_third_waits(pool):
    pool.up(cpus=8, config="MACHINE_RESOURCE_GPUs = 2\nMACHINE_RESOURCE_Ports = p80 p81")
    cluster = pool.waiters(3, request_gpus=1)
    first, second, third = (f"{cluster}.{number}" for number in range(3))
    devices = [variable(pool, job, "CUDA_VISIBLE_DEVICES") for job in (first, second)]
    assert sorted(devices) == ["0", "1"]
    other = pool.running_waiter(request_ports=1)
    assert variable(pool, other, "CUDA_VISIBLE_DEVICES") == "10000"
    assert variable(pool, other, "_CONDOR_AssignedPorts") == "p80"
    assert pool.ad(third)["JobStatus"] == 1
    pool.finish(second)
    assert variable(pool, third, "CUDA_VISIBLE_DEVICES") == devices[1]


def test_gpus_are_discovered_and_chosen_by_their_properties(pool):
    smi = pool.script("bin/nvidia-smi", SMI)
    pool.environment["PATH"] = f"{smi.parent}:{pool.environment['PATH']}"
    pool.environment.pop("CUDA_VISIBLE_DEVICES", None)
    (slot,) = pool.up(cpus=8).json("status")
    assert (slot["GPUs"], slot["CUDACapability"], slot["GPUs_GlobalMemoryMb"]) == (2, 7.5, 15360)
    assert (slot["CUDADriverVersion"], slot["CUDA0DeviceName"]) == (12.4, "Tesla T4")
    large = pool.running_waiter(request_gpus=1, gpus_minimum_memory="40G", gpus_minimum_runtime="12.1")
    assert variable(pool, large, "CUDA_VISIBLE_DEVICES") == "GPU-bbbb2222-0000"
    blocked = pool.waiters(request_gpus=1, require_gpus='regexp("A100", DeviceName)')
    small = pool.running_waiter(request_gpus=1, requirements="CUDACapability >= 7")
    assert variable(pool, small, "CUDA_VISIBLE_DEVICES") == "GPU-aaaa1111-0000"
    assert pool.ad(blocked)["JobStatus"] == 1
    pool.finish(large)
    assert variable(pool, f"{blocked}.0", "CUDA_VISIBLE_DEVICES") == "GPU-bbbb2222-0000"
    assert until(lambda: pool.sdk.obstacles(pool.waiters(request_gpus=1, gpus_minimum_capability=9)))


def test_a_job_over_its_request_is_held_with_its_peak_or_retried_larger(shared):
    job = hungry(
        shared,
        "200 0 60",
        request_memory=128,
        should_transfer_files="yes",
        transfer_executable=False,
        transfer_input_files="hungry.py",
    )
    ad = shared.until_status(job, 5)
    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (34, 102)
    assert ad["MemoryUsage"] > 128 and f"used {ad['MemoryUsage']} MB" in ad["HoldReason"]
    assert (shared.work / "err").exists()
    retried = hungry(shared, "200 0 60", request_memory=128, retry_request_memory=512)
    ad = until(lambda: (ad := shared.ad(retried))["NumJobStarts"] == 2 and ad)
    assert (ad["RequestMemory"], ad["JobStatus"]) == (512, 2)


def test_pages_that_processes_share_count_once(shared):
    job = hungry(shared, "80 4 1.5", request_memory=128)
    assert shared.sdk.wait(job).ok


def test_a_job_that_asked_for_nothing_has_what_its_machine_can_spare(pool):
    pool.up(memory=400)
    modest = hungry(pool, "170 0 600")
    until(lambda: pool.ad(modest).get("MemoryUsage", 0) > 170)
    ad = pool.until_status(hungry(pool, "300 0 600"), 5)
    assert (ad["HoldReasonCode"], "set request_memory" in ad["HoldReason"]) == (34, True)
    assert pool.ad(modest)["JobStatus"] == 2


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("javac"), reason="needs a JDK")
@pytest.mark.parametrize("should", ["yes", "no"])
def test_a_java_job_runs_with_its_jars_and_options(shared, should):
    shared.write("lib/Word.java", 'public class Word { public static String text = "jarred"; }')
    main = 'System.out.println(Word.text + System.getProperty("p") + a[0]);'
    shared.write("Main.java", f"public class Main {{ public static void main(String[] a) {{ {main} }} }}")
    build = "javac lib/Word.java Main.java && jar cf lib/word.jar -C lib Word.class"
    subprocess.run(build, shell=True, cwd=shared.work, check=True)
    commands = {"jar_files": "lib/word.jar", "java_vm_args": "-Dp=1", "should_transfer_files": should}
    job = shared.submit("Main.class", universe="java", arguments="Main 2", output="java.out", **commands)
    assert shared.sdk.wait(job).ok
    assert (shared.work / "java.out").read_text() == "jarred12\n"
