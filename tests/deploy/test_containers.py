"""The shipped image and compose files, on a real Docker engine of the test's own."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.docker_engine import DockerEngine, cached, debian_root
from tests.pools import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

CHECKOUT = Path(__file__).parents[2]
BASE = "roost-test/base"
SWEEP = """executable = /bin/sh
transfer_executable = false
arguments = "-c 'hostname; sleep {}'"
output = out.$(Cluster).$(Process)
job_lease_duration = 20
queue {}
"""


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    """The engine reaches no network, so its base image already has what the Dockerfile installs."""
    if not shutil.which("iptables"):
        pytest.skip("containers find each other by name through iptables")
    with DockerEngine() as engine:
        packages = ("python3", "python3-venv", "nats-server", "tini", "ca-certificates")
        engine.import_image(debian_root(packages, "trixie"), "roost-test/trixie")
        context = tmp_path_factory.mktemp("base")
        wheels = ["--only-binary=:all:", "--python-version=3.13", "--dest", context / "wheels"]
        project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
        needed = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
        download = [sys.executable, "-m", "pip", "download", "--constraint", CHECKOUT / "requirements.txt"]
        subprocess.run([*download, *wheels, *needed], check=True, capture_output=True)
        (context / "Dockerfile").write_text(
            "FROM roost-test/trixie\nCOPY wheels /wheels\nENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels\n"
            "RUN rm -f /etc/apt/sources.list\n"
        )
        engine.docker("build", "--tag", BASE, context)
        recipe = ("--file", CHECKOUT / "deploy/Dockerfile", "--build-arg", f"BASE={BASE}")
        engine.docker("build", *recipe, "--tag", "roost", CHECKOUT)
        yield engine


@pytest.fixture
def compose(engine):
    if not shutil.which("micromamba"):
        pytest.skip("Docker Compose comes from conda-forge, through micromamba")

    def install(root):
        command = [
            "micromamba",
            "create",
            "-y",
            "-q",
            "-p",
            root / "env",
            "-c",
            "conda-forge",
            "docker-compose",
        ]
        subprocess.run(command, check=True, capture_output=True)

    program, used = cached("compose", install) / "env/bin/docker-compose", set()

    def run(file, *arguments, input=""):
        used.add(file)
        command = [program, "--file", CHECKOUT / "deploy" / file, *map(str, arguments)]
        done = subprocess.run(
            command, env=os.environ | engine.variables, capture_output=True, text=True, input=input
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    yield run
    for file in list(used):
        print(run(file, "logs", "--tail", 30))
        run(file, "down", "--volumes", "--timeout", 0)


@pytest.mark.parametrize(
    ("file", "control"), [("compose.yaml", "control"), ("compose.three.yaml", "control2")]
)
def test_compose_brings_up_a_pool_whose_workers_drain_when_stopped(compose, file, control):
    def roost(*arguments, input=""):
        return compose(file, "exec", "-T", control, "roost", *arguments, input=input)

    compose(file, "up", "--detach", "--wait", "--no-build", "--scale", "worker=3", "worker")
    assert len({slot["Machine"] for slot in json.loads(roost("status", "--json"))}) == 3
    assert compose(file, "exec", "-T", control, "id", "-un") == "roost\n"
    cluster = json.loads(roost("submit", "--json", "-", input=SWEEP.format(8, 3)))["cluster"]
    until(lambda: [ad["JobStatus"] for ad in json.loads(roost("q", "--json"))] == [2] * 3, 60)
    compose(file, "stop", "worker")
    ads = json.loads(roost("history", "--json", cluster))
    assert [(ad["ExitCode"], ad["NumJobStarts"]) for ad in ads] == [(0, 1)] * 3


def test_jobs_run_across_two_worker_containers_and_survive_the_loss_of_one(engine, monkeypatch):
    for name, value in (engine.variables | {"TESTCONTAINERS_RYUK_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.network import Network

    def shell(container, script):
        code, output = container.exec(["sh", "-ec", script])
        assert code == 0, output
        return output.decode()

    def ads(verb):
        return json.loads(shell(control, f"roost {verb} --json"))

    with ExitStack() as stack:
        network = stack.enter_context(Network())
        control = DockerContainer("roost").with_network(network).with_network_aliases("control")
        stack.enter_context(control.with_command("roost-control --advertise control --set LEASE_MARGIN=2"))
        until(lambda: control.exec("roost ps --check").exit_code == 0, 120)
        workers = {}
        for name in ("left", "right"):
            token = json.loads(shell(control, f"roost worker add {name} --json"))["token"]
            worker = DockerContainer("roost", user="root", hostname=name).with_network(network)
            worker.with_env("ROOST_TOKEN_FILE", "/root/token").with_command("roost-worker --cpus 2")
            workers[name] = stack.enter_context(worker)
            shell(worker, f"echo {token} > /root/new; mv /root/new /root/token")
        until(lambda: len(ads("status")) == 2, 120)

        shell(control, f"cat > sweep.sub <<'END'\n{SWEEP.format(6, 6)}END\nroost submit sweep.sub")
        until(lambda: sum(ad.get("NumJobStarts", 0) for ad in ads("q")) >= 4, 60)
        workers["left"].get_wrapped_container().kill()
        shell(control, "roost wait 1 --timeout 200")
        finished = ads("history")
        assert [ad["ExitCode"] for ad in finished] == [0] * 6
        assert max(ad["NumJobStarts"] for ad in finished) == 2
        assert "right" in shell(control, "cat out.1.*").split()


def test_the_shipped_files_give_a_worker_a_week_to_drain():
    week, deploy = 7 * 86400, CHECKOUT / "deploy"
    pod = yaml.safe_load((deploy / "kubernetes/workers.yaml").read_text())["spec"]["template"]["spec"]
    assert pod["terminationGracePeriodSeconds"] == week
    assert len(list(yaml.safe_load_all((deploy / "kubernetes/control.yaml").read_text()))) == 3
    worker = yaml.safe_load((deploy / "compose.yaml").read_text())["services"]["worker"]
    assert worker["stop_grace_period"] == f"{week // 3600}h"
    assert "TimeoutStopSec=7d" in (deploy / "systemd/roost-worker.service").read_text()
