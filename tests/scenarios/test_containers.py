"""Jobs in real containers, under each runtime, on a worker that cannot see the submit folder."""

import os
import shutil
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from tests.docker_engine import DockerEngine, busybox_root, cached, debian_packages, remove_cgroups
from tests.pools import is_alive, is_stopped, until
from tests.remote import CAN_MOUNT, RemotePool

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(600),
    pytest.mark.skipif(not CAN_MOUNT, reason="container runtimes of the test's own need root"),
]
PODMAN_PACKAGES = ("podman", "conmon", "runc", "catatonit", "libsubid4", "libgpgme11", "libassuan0")


def with_docker(pool, stack, shared):
    engine = stack.enter_context(DockerEngine())
    pool.environment |= engine.variables
    pool.image = {"container_image": f"docker://{engine.busybox_image()}"}
    pool.containers = lambda: engine.docker("ps", "--all", "--quiet").split()
    return {"DOCKER": engine.client, **volumes(shared)}


def with_podman(pool, stack, shared):
    root, own = debian_packages("podman", PODMAN_PACKAGES), pool.work.parent / "podman"
    (own / "home" / ".config" / "containers").mkdir(parents=True)
    (own / "home/.config/containers/policy.json").write_text(
        '{"default": [{"type": "insecureAcceptAnything"}]}'
    )
    libraries = next(root.glob("usr/lib/*-linux-gnu"))
    (own / "conf").write_text(
        f'[containers]\ninit_path = "{root}/usr/bin/catatonit"\nnetns = "none"\ndefault_ulimits = []\n'
        f'[engine]\nconmon_path = ["{root}/usr/bin/conmon"]\nevents_logger = "file"\nlock_type = "file"\n'
        # Conmon runs podman again to clear up.
        f'conmon_env_vars = ["LD_LIBRARY_PATH={libraries}", "CONTAINERS_CONF={own}/conf"]\n'
        f'tmp_dir = "{own}/tmp"\n[network]\nnetwork_config_dir = "{own}/networks"\n'
    )
    command = (
        f"env HOME={own}/home CONTAINERS_CONF={own}/conf LD_LIBRARY_PATH={libraries} {root}/usr/bin/podman"
    )
    command += f" --root {own}/root --runroot {own}/run --storage-driver vfs --cgroup-manager cgroupfs"
    command += f" --runtime {root}/usr/sbin/runc"

    def podman(*arguments, **options):
        done = subprocess.run([*command.split(), *arguments], capture_output=True, text=True, **options)
        assert not done.returncode, done.stderr
        return done.stdout

    with subprocess.Popen(["tar", "-C", busybox_root(), "-c", "."], stdout=subprocess.PIPE) as tar:
        podman("import", "--change", "ENV=PATH=/bin", "-", "busybox", stdin=tar.stdout)
    # A relative parent lies beneath our own cgroup, provided that conmon is not moved out of that first.
    stack.callback(remove_cgroups, cgroup := f"roost-podman-{os.getpid()}")
    pool.image = {"docker_image": "localhost/busybox", "universe": "docker"}
    pool.containers = lambda: podman("ps", "--all", "--quiet").split()
    return {
        "PODMAN": command,
        "DOCKER_EXTRA_ARGUMENTS": f"--cgroups=no-conmon --cgroup-parent={cgroup}",
        **volumes(shared),
    }


def with_apptainer(pool, stack, shared):
    if not shutil.which("micromamba"):
        pytest.skip("Apptainer comes from conda-forge, by micromamba")
    # An environment cannot be moved, so it is made in its final place.
    place = cached("apptainer", lambda _: None) / "env"
    if not (place / "bin" / "apptainer").exists():
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", place, "-c", "conda-forge", "apptainer"], check=True
        )
    pool.image = {"my_SingularityImage": f'"{busybox_root()}"'}
    pool.containers = list
    # As it runs for any user but root.
    return {
        "SINGULARITY_EXTRA_ARGUMENTS": "--userns",
        "SINGULARITY": place / "bin" / "apptainer",
        "SINGULARITY_BIND_EXPR": f'"{shared}:/data:ro"',
    }


def volumes(shared):
    return {
        "DOCKER_VOLUMES": "DATA, OTHER",
        "DOCKER_VOLUME_DIR_DATA": f"{shared}:/data:ro",
        "DOCKER_VOLUME_DIR_OTHER": f"{shared}:/other",
        "DOCKER_VOLUME_DIR_OTHER_MOUNT_IF": "TARGET.WantOther =?= true",
        "DOCKER_MOUNT_VOLUMES": "DATA",
    }


@pytest.fixture(scope="module", params=[with_docker, with_podman, with_apptainer])
def far(request, tmp_path_factory):
    pool = RemotePool(folder := tmp_path_factory.mktemp("c"))
    (shared := folder / "shared").mkdir()
    (shared / "reference").write_text("admins\n")
    with ExitStack() as stack:
        settings = request.param(pool, stack, shared)
        pool.is_engine = request.param is not with_apptainer
        stack.callback(pool.close)
        yield pool.up(**settings)


def sleepers(seconds):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process.pid] * (process.cmdline() == ["sleep", str(seconds)])
    return found


def test_a_job_runs_in_its_image_with_its_files_variables_and_allowed_mounts(far):
    far.write("given", "input\n")
    far.script(
        "run.sh",
        'cat /etc/image-name given /data/reference -; echo "$A $1"; '
        "ls /other || touch /data/x || echo made > result; exit 3",
    )
    commands = {
        "transfer_input_files": "given",
        "input": "given",
        "environment": "\"A='b $c'\"",
        "arguments": "d",
    }
    image = {name.replace("my_", "+"): value for name, value in far.image.items()}
    ad = far.settled(far.submit("run.sh", output="out", error="err", **commands, **image), 120)
    assert ad.get("ExitCode") == 3, (ad.get("HoldReason"), far.read("err"))
    assert (far.read("out"), far.read("result")) == ("busybox\ninput\nadmins\ninput\nb $c d\n", "made\n")
    assert far.containers() == []


def test_it_is_suspended_continued_entered_and_removed_with_nothing_left(far):
    seconds = 700_000 + os.getpid()
    job = far.shell(f"sleep {seconds} & setsid sleep {seconds} & wait", **far.image)
    pids = until(lambda: len(found := sleepers(seconds)) == 2 and found, 60)
    far.roost("suspend", job)
    assert all(map(is_stopped, pids))
    far.roost("continue", job)
    assert not any(map(is_stopped, pids))
    assert far.roost("shell", job, "--", "cat", "/etc/image-name").stdout == "busybox\n"
    far.roost("rm", job)
    until(lambda: not far.sdk.jobs(job))
    assert not any(map(is_alive, pids))
    assert far.containers() == []
    until(lambda: {path.name for path in far.execute.glob("dir_*/*")} <= {".job.ad", ".machine.ad"})


def test_a_vacate_reaches_the_job_once(far):
    seconds = 800_000 + os.getpid()
    script = f"[ -e state ] && exit; trap 'echo saved >> state' TERM; sleep {seconds} & wait; sleep 1"
    job = far.shell(script, when_to_transfer_output="ON_EXIT_OR_EVICT", **far.image)
    until(lambda: sleepers(seconds), 120)
    far.roost("vacate", job)
    assert (far.settled(job, 120)["NumJobStarts"], far.read("state")) == (2, "saved\n")


def test_its_memory_is_limited(far):
    # Without an engine it must last until it is measured.
    script = f"(head -c 300000000 /dev/zero; sleep {0 if far.is_engine else 600}) | tail -n 1"
    ad = far.settled(far.shell(script, request_memory=128, **far.image), 120)
    assert (ad.get("HoldReasonCode"), ad.get("HoldReasonSubCode")) == (34, 102)
    assert ad["MemoryUsage"] >= 128 and far.containers() == []


def test_an_image_that_is_not_there_holds_the_job(far):
    image = {name: value.replace("busybox", "Absent") for name, value in far.image.items()}
    ad = far.settled(far.shell("true", **image), 120)
    assert (ad["HoldReasonCode"], "Absent" in ad["HoldReason"]) == (35, True)


def test_an_engine_sizes_shared_memory_and_outlives_no_starter(far):
    if not far.is_engine:
        pytest.skip("Apptainer has no size for /dev/shm, and its jobs are the starter's own descendants")
    script = "df -m /dev/shm | awk 'END { print $2 }'; pwd; cat /other/reference"
    commands = {"request_memory": 512, "container_target_dir": "/job, here", "my_WantOther": "true"}
    assert far.printed(script, **commands, **far.image) == "512\n/job, here\nadmins\n"
    far.settled(far.submit("/no-such", transfer_executable=False, error="err", **far.image), 120)
    assert "No such file" in far.read("err")
    seconds = 900_000 + os.getpid()
    job = far.shell(f"exec sleep {seconds}", **far.image)
    (pid,) = until(lambda: sleepers(seconds), 120)
    (first,) = far.containers()
    psutil.Process(until(lambda: far.ad(job).get("JobPid"))).parent().kill()
    until(lambda: far.ad(job)["NumJobStarts"] == 2, 120)
    assert not is_alive(pid) and first not in far.containers()
    far.sdk.remove(job)
    until(lambda: not far.containers())


def test_apptainer_runs_an_image_file_that_travels_with_the_job(far):
    if far.is_engine:
        pytest.skip("only Apptainer reads image files")
    program = Path(far.settings["SINGULARITY"])
    variables = os.environ | {"PATH": f"{program.parent}:{os.environ['PATH']}"}
    subprocess.run([program, "-s", "build", far.work / "box.sif", busybox_root()], env=variables, check=True)
    assert far.printed("cat /etc/image-name", container_image="box.sif") == "busybox\n"
