"""The startd as a process, with real starters and jobs."""

import os
import signal
import time

import msgspec
import psutil
import pytest

from roost.wire.addresses import COLLECTOR, NEGOTIATOR
from roost.wire.execution import Orders, RollCall
from roost.wire.frames import FrameReader, frame
from roost.wire.host import Fatal
from roost.wire.jobs import End, Eviction, Haste, VacateCode
from roost.wire.machines import Drain, MachineOrders, Movable, Shutdown
from roost.wire.starter import Logbook
from tests.services.startd.worker import Worker, nats_server, state_of, until

UNTIL_TOLD = "while [ ! -e go ]; do sleep 0.02; done"
VACATE = Eviction(Haste.SOFT, "asked to", VacateCode.USER)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with nats_server(tmp_path_factory.mktemp("bus")) as addresses:
        yield addresses


@pytest.fixture
async def worker(tmp_path, servers):
    worker = Worker(tmp_path, servers)
    await worker.connect()
    yield worker
    await worker.close()


def starter_of(pid):
    return psutil.Process(pid).parent()


async def pid_in(path):
    return int(await until(lambda: path.exists() and path.read_text().strip()))


async def test_it_offers_its_slot_runs_a_job_and_leaves_nothing_behind(worker):
    await worker.boot()
    (slot,) = worker.offers[-1].slots
    assert (slot.name, slot.resources["Cpus"], slot.partitionable) == ("slot1@node1", 2, True)
    assert worker.reports[-1].claims == []
    job = worker.job(0, "echo hello; exit 3", Out="out")
    await worker.send(Orders(starts=[job]))
    assert (await worker.ending(job)).exit_code == 3
    assert worker.statuses[job.attempt].launch.slot == "slot1_1@node1"
    assert (worker.folder / "out").read_text() == "hello\n"
    await worker.acknowledge(job)
    worker.stop(Haste.PEACEFUL)
    assert await worker.exit_code() == 0
    await until(lambda: len(worker.goodbyes) == 3)
    assert worker.processes() == worker.files() == []
    assert list((worker.home.data("startd", "node1") / "execute").iterdir()) == []


async def test_one_starter_serves_job_after_job(worker):
    await worker.boot()
    done = []
    for proc in range(5):
        job = worker.job(proc, "echo $PPID >> parents", claim=7)
        await worker.send(Orders(acknowledged=done, starts=[job]))
        await worker.ending(job)
        done = [job.attempt]
    parents = (worker.folder / "parents").read_text().split()
    assert parents == parents[:1] * 5
    assert {path.name.partition(".")[0] for path in worker.files()} == set(parents)


async def test_the_first_job_finds_a_starter_waiting(worker):
    await worker.boot()
    (name,) = await until(lambda: {path.name.partition(".")[0] for path in worker.files()})
    assert starter_of(await worker.start(worker.job(0, "sleep 60"))).pid == int(name)


async def test_an_ending_is_repeated_until_it_is_acknowledged(worker):
    await worker.boot()
    job = worker.job(0, "true")
    await worker.send(Orders(starts=[job]))
    await until(lambda: sum(bool(s.ending) for report in worker.reports for s in report.statuses) >= 2)


async def test_each_roll_call_gets_its_own_answer(worker):
    await worker.boot()
    job = worker.job(0, "sleep 60")
    await worker.start(job)
    await until(lambda: any(slot.get("JobId") == "1.0" for slot in worker.adverts[-1].slots))
    offers, adverts = len(worker.offers), len(worker.adverts)
    await worker.send(RollCall())
    await until(lambda: any(report.claims == [job.claim.id] for report in worker.reports))
    await worker.send(RollCall(), NEGOTIATOR)
    await worker.send(RollCall(), COLLECTOR)
    await until(lambda: len(worker.offers) > offers and len(worker.adverts) > adverts)


async def test_jobs_and_results_outlive_the_startd_and_run_once(worker):
    await worker.boot()
    long, short = (
        worker.job(0, "echo >> runs0; sleep 60"),
        worker.job(1, f"echo >> runs1; {UNTIL_TOLD}; exit 4"),
    )
    pid, short_starter = await worker.start(long), starter_of(await worker.start(short))
    await worker.wish(long, 1, stopped=True)
    await worker.status(long, lambda status: status.revision == 1)
    worker.crash()
    (worker.folder / "go").touch()
    await until(lambda: state_of(short_starter.pid) is None)
    worker.statuses.clear()
    await worker.boot()
    status = worker.statuses[long.attempt]
    assert (status.launch.pid, status.stopped, status.revision) == (pid, True, 1)
    assert worker.statuses[short.attempt].ending.exit_code == 4
    await worker.send(Orders(starts=[long, short]))
    await worker.send(Orders(acknowledged=[short.attempt], starts=[short]))
    await worker.wish(long, 2, eviction=VACATE)
    assert (await worker.ending(long)).signal == signal.SIGTERM
    assert (worker.folder / "runs0").read_text() == (worker.folder / "runs1").read_text() == "\n"


@pytest.mark.parametrize("also_killed", ["nothing", "template", "template and startd"])
async def test_what_a_dead_starter_leaves_is_killed_before_the_attempt_is_lost(worker, also_killed):
    await worker.boot()
    job = worker.job(0, "(setsid sleep 60 & echo $! > stray); env -i sleep 60 & echo $! > bare; wait")
    pid = await worker.start(job)
    pids = [pid, await pid_in(worker.folder / "stray"), await pid_in(worker.folder / "bare")]
    starter = starter_of(pid)
    if "startd" in also_killed:
        worker.crash()
    if "template" in also_killed:
        starter.parent().kill()
    starter.kill()
    if "startd" in also_killed:
        await worker.boot()
    assert (await worker.ending(job)).kind is End.LOST
    assert [state_of(pid) for pid in pids] == [None] * 3
    await worker.acknowledge(job)
    await until(lambda: not [path for path in worker.files() if path.name.startswith(f"{starter.pid}.")])
    after = worker.job(1, "true")
    await worker.send(Orders(starts=[after]))
    assert (await worker.ending(after)).exit_code == 0


async def test_a_job_does_not_outlive_its_starter_even_with_no_startd(worker):
    await worker.boot()
    pid = await worker.start(worker.job(0, "(setsid env -i sleep 60 & echo $! > stray); sleep 60"))
    stray = await pid_in(worker.folder / "stray")
    worker.crash()
    starter_of(pid).kill()
    await until(lambda: state_of(pid) is state_of(stray) is None and not worker.processes())


async def test_after_a_reboot_an_attempt_is_lost_and_its_old_pid_is_left_alone(worker):
    await worker.boot()
    job = worker.job(0, "sleep 60")
    pid = await worker.start(job)
    starter = starter_of(pid)
    worker.crash()
    starter.parent().kill()
    starter.kill()
    (path,) = [path for path in worker.files() if path.suffix == ".logbook"]
    logbook = next(FrameReader(Logbook).feed(path.read_bytes()))
    path.write_bytes(frame(msgspec.structs.replace(logbook, boot_id="an earlier boot")))
    try:
        await worker.boot()
        assert "restarted" in (await worker.ending(job)).reason
        assert state_of(pid) == "S"
    finally:
        os.killpg(pid, signal.SIGKILL)


async def test_a_drain_is_seen_by_the_job_and_survives_a_restart(worker):
    await worker.boot()
    job = worker.job(0, 'until grep -q "^Draining = true" $_CONDOR_MACHINE_AD; do sleep 0.02; done')
    await worker.start(job)
    await worker.send(MachineOrders(5, Drain("new disks")), NEGOTIATOR)
    assert (await worker.ending(job)).exit_code == 0
    worker.crash()
    await worker.boot()
    offer = worker.offers[-1]
    assert (offer.revision, offer.accepting, offer.ad["DrainReason"]) == (5, False, "new disks")
    late = worker.job(1, "true")
    await worker.send(Orders(starts=[late]))
    assert (await worker.ending(late)).kind is End.REFUSED


async def test_a_peaceful_shutdown_waits_for_the_acknowledgement_and_is_obeyed_once(worker):
    await worker.boot()
    job, orders = worker.job(0, UNTIL_TOLD), MachineOrders(1, shutdown=Shutdown(9, Haste.PEACEFUL))
    await worker.start(job)
    await worker.send(orders, NEGOTIATOR)
    await until(lambda: not worker.offers[-1].accepting)
    (worker.folder / "go").touch()
    await until(lambda: sum(bool(s.ending) for report in worker.reports for s in report.statuses) >= 2)
    assert not worker.goodbyes
    await worker.acknowledge(job)
    assert await worker.exit_code() == 0
    await worker.boot()
    await worker.send(msgspec.structs.replace(orders, revision=2), NEGOTIATOR)
    await until(lambda: worker.offers[-1].revision == 2)
    assert worker.offers[-1].accepting


async def test_a_fast_stop_leaves_no_process_and_keeps_the_unacknowledged_result(worker):
    await worker.boot()
    job = worker.job(0, "trap '' TERM; sleep 60")
    pid = await worker.start(job)
    worker.stop(Haste.FAST)
    assert await worker.exit_code() == 0
    assert (state_of(pid), worker.processes(), len(worker.files())) == (None, [], 1)
    (logbook,) = worker.files()
    worker.statuses.clear()
    await worker.boot()
    ending = await worker.ending(job)
    assert (ending.kind, ending.code) == (End.EVICTED, VacateCode.SHUTDOWN)
    await worker.acknowledge(job)
    await until(lambda: not logbook.exists())


async def test_lent_cores_go_back_and_forth_with_one_job_running_at_a_time(worker):
    await worker.boot(NUM_CPUS=1)
    lender, borrower = worker.job(0, "sleep 60"), worker.job(1, "sleep 60")
    lender_pid = await worker.start(lender)
    await worker.wish(lender, 1, stopped=True, lends=True)
    borrower_pid = await worker.start(borrower)
    assert state_of(lender_pid) == "T"
    await worker.wish(lender, 2)
    await worker.wish(borrower, 1, stopped=True, lends=True)
    await worker.status(lender, lambda status: status.revision == 2)
    assert state_of(borrower_pid) == "T" != state_of(lender_pid)


async def test_cron_scripts_publish_attributes_and_a_reconfiguration_touches_no_job(worker):
    script = worker.folder / "probe"
    script.write_text(f"#!/bin/sh\necho 'not an attribute'\necho Heat = $(cat {worker.folder}/heat)\n")
    script.chmod(0o755)
    (worker.folder / "heat").write_text("40")
    await worker.boot()
    job = worker.job(0, "sleep 60")
    pid = await worker.start(job)
    probe = {"EXECUTABLE": script, "PERIOD": "0.05s", "PREFIX": "Room"}
    settings = {f"STARTD_CRON_PROBE_{name}": value for name, value in probe.items()}
    worker.reconfigure(STARTD_CRON_JOBLIST="probe", PREEMPT="RoomHeat > 50", NUM_SLOTS=2, **settings)
    await until(lambda: worker.offers[-1].ad.get("RoomHeat") == 40)
    assert (len(worker.offers[-1].slots), state_of(pid)) == (2, "S")
    (worker.folder / "heat").write_text("60")
    assert (await worker.ending(job)).code == VacateCode.MACHINE_POLICY
    worker.reconfigure(STARTD_CRON_JOBLIST="")
    await until(lambda: "RoomHeat" not in worker.offers[-1].ad)


async def test_the_keyboard_suspends_a_job_until_it_has_been_idle_again(worker):
    keyboard = worker.folder / "keyboard"
    keyboard.touch()
    os.utime(keyboard, (0, 0))
    policy = {"WANT_SUSPEND": True, "SUSPEND": "ConsoleIdle < 5", "CONTINUE": "ConsoleIdle >= 5"}
    await worker.boot(CONSOLE_DEVICES=keyboard, POLLING_INTERVAL=0.02, **policy)
    job = worker.job(0, "sleep 60")
    pid = await worker.start(job)
    keyboard.touch()
    await worker.status(job, lambda status: status.machine_suspended)
    assert state_of(pid) == "T"
    os.utime(keyboard, (time.time() - 60,) * 2)
    await worker.status(job, lambda status: not status.stopped)
    assert state_of(pid) != "T"


async def test_the_negotiator_can_say_that_a_job_could_move(worker):
    await worker.boot(PREEMPT="CanRunElsewhere")
    assert worker.offers[-1].asks_if_movable
    job = worker.job(0, "sleep 60")
    await worker.start(job)
    await worker.send(Movable({job.claim.id: True}), NEGOTIATOR)
    assert (await worker.ending(job)).kind is End.EVICTED


async def test_an_execute_folder_that_cannot_be_made_is_fatal_and_named(worker):
    (worker.folder / "file").touch()
    await worker.boot(ready=False, EXECUTE=worker.folder / "file" / "execute")
    assert await worker.exit_code() == 1
    (fatal,) = worker.said()
    assert isinstance(fatal, Fatal) and "EXECUTE" in fatal.reason


async def test_a_job_is_refused_when_no_starter_can_be_made(worker):
    execute = worker.folder / "execute"
    await worker.boot(EXECUTE=execute)
    await worker.start(worker.job(1, "sleep 60"))
    files = set(worker.files())
    execute.rename(worker.folder / "moved")
    execute.touch()
    job = worker.job(0, "true")
    await worker.send(Orders(starts=[job]))
    ending = await worker.ending(job)
    assert ending.kind is End.REFUSED and str(execute) in ending.reason
    await until(lambda: set(worker.files()) == files)


async def test_each_claim_that_a_starter_serves_has_its_own_machine_ad(worker):
    await worker.boot()
    for proc, cpus in enumerate([1, 2, 1]):
        job = worker.job(proc, 'echo $$(Cpus) $$(Memory) $(grep "^Cpus " $_CONDOR_MACHINE_AD) >> seen', cpus)
        await worker.send(Orders(starts=[job]))
        await worker.ending(job)
        await worker.acknowledge(job)
    assert (worker.folder / "seen").read_text() == "1 128 Cpus = 1\n2 128 Cpus = 2\n1 128 Cpus = 1\n"


async def test_each_job_of_a_starter_has_its_own_ad_even_for_a_later_startd(worker):
    await worker.boot()
    done, script = [], f'grep -h "^[XY] " $_CONDOR_JOB_AD >> seen; [ $0 = last ] || exit; {UNTIL_TOLD}'
    for proc, ad in enumerate([{"X": 1}, {"X": 2}, {"X": 2.0}, {"Y": 2.0}]):
        job = worker.job(proc, script, claim=7, GlobalJobId="same", **ad)
        await worker.send(Orders(acknowledged=done, starts=[job]))
        await worker.ending(job)
        done = [job.attempt]
    job = worker.job(4, script, claim=7, GlobalJobId="same", Y=3.0)
    job.ad["Arguments"] += " last"
    await worker.send(Orders(acknowledged=done, starts=[job]))
    await until(lambda: "3.0" in (worker.folder / "seen").read_text())
    assert (worker.folder / "seen").read_text() == "X = 1\nX = 2\nX = 2.0\nY = 2.0\nY = 3.0\n"
    worker.crash()
    worker.adverts.clear()
    await worker.boot(STARTD_JOB_ATTRS="Iwd")
    await until(lambda: any("Iwd" in slot for advert in worker.adverts for slot in advert.slots))
