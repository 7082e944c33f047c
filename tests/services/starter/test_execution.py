import os
import signal
import sys

import pytest

from roost.wire.frames import FrameReader
from roost.wire.jobs import End, Eviction, Haste, VacateCode
from roost.wire.starter import Forget, Logbook
from tests.services.startd.worker import state_of
from tests.services.starter.rig import eventually

NOTE = "echo $$ >> pids"
# A child, one that has left the session, and one whose parent has gone as well.
FAMILY = (
    f"sh -c '{NOTE}; exec sleep 60' & setsid sh -c '{NOTE}; exec sleep 60' & "
    f"(setsid env -i /bin/sh -c '{NOTE}; exec /bin/sleep 60' &); {NOTE}"
)
LOOP = "while :; do sleep 0.02; done"
VACATE = Eviction(Haste.SOFT, "asked to", VacateCode.USER, 3)


def test_stopping_and_continuing_reach_the_whole_tree(rig):
    rig.begin(f"{FAMILY}; wait")
    pids = rig.pids(4)
    assert rig.settle(stopped=True).stopped
    assert [state_of(pid) for pid in pids] == ["T"] * 4
    progress = rig.settle()
    assert not progress.stopped and progress.usage.stopped_seconds > 0
    assert {state_of(pid) for pid in pids} <= {"S", "R", "D"}


def test_a_job_that_forks_without_pause_is_stopped_whole(rig):
    rig.begin(f"{NOTE}; for i in 1 2; do (while :; do (sh -c 'echo >> beats' &); done) & done; wait")
    rig.pids(1)
    eventually((rig.iwd / "beats").exists)
    assert rig.settle(stopped=True).stopped
    size = (rig.iwd / "beats").stat().st_size
    rig.receive(lambda progress: progress.usage.stopped_seconds > 0.1)
    assert (rig.iwd / "beats").stat().st_size == size


def test_a_job_that_someone_else_continues_is_stopped_again(rig):
    rig.begin(f"{NOTE}; exec sleep 60")
    (pid,) = rig.pids(1)
    rig.settle(stopped=True)
    os.kill(pid, signal.SIGCONT)
    eventually(lambda: state_of(pid) == "T")


def test_no_process_outlives_its_job(rig):
    assert rig.run(f"{FAMILY}; until [ $(wc -l < pids) = 4 ]; do sleep 0.01; done").exit_code == 0
    assert [state_of(pid) for pid in rig.pids(4)] == [None] * 4


def test_a_stopped_job_is_continued_to_handle_its_soft_signal(rig):
    rig.begin(f"trap 'echo saved; exit 0' TERM; {FAMILY}; {LOOP}")
    pids = rig.pids(4)
    rig.settle(stopped=True)
    rig.steer(eviction=VACATE, vacate_seconds=60)
    ending = rig.end().ending
    assert (ending.kind, ending.reason, ending.code, ending.subcode) == (End.EVICTED, "asked to", 1004, 3)
    assert (rig.iwd / "out").read_text() == "saved\n"
    assert [state_of(pid) for pid in pids] == [None] * 4


def test_a_program_may_finish_saving_after_its_wrapper_has_died(rig):
    rig.begin(f"setsid sh -c 'trap \"sleep 0.2; echo saved; exit\" TERM; {NOTE}; {LOOP}' & wait")
    rig.pids(1)
    rig.steer(eviction=VACATE, vacate_seconds=60)
    assert rig.end().ending.signal == signal.SIGTERM
    assert (rig.iwd / "out").read_text() == "saved\n"


@pytest.mark.parametrize(
    ("eviction", "expected"),
    [
        (VACATE, signal.SIGUSR1),
        (Eviction(Haste.SOFT, "", VacateCode.REMOVED), signal.SIGUSR2),
        (Eviction(Haste.SOFT, "", 1, hold=True), signal.SIGHUP),
    ],
)
def test_the_job_chooses_its_soft_signal(rig, eviction, expected):
    rig.begin(Cmd="/bin/sleep", Arguments="60", KillSig="SIGUSR1", RemoveKillSig="usr2", HoldKillSig=1)
    rig.steer(eviction=eviction, vacate_seconds=60)
    assert rig.end().ending.signal == expected


def test_a_hastier_eviction_kills_a_job_that_ignores_the_soft_signal(rig):
    rig.begin(f"trap '' TERM; {NOTE}; {LOOP}")
    rig.pids(1)
    assert not rig.settle(eviction=VACATE, vacate_seconds=60).ending
    rig.steer(eviction=VACATE)
    assert rig.end().ending.signal == signal.SIGKILL


def test_the_kill_deadline_is_met_and_the_result_kept_with_no_startd(rig):
    rig.begin(f"trap '' TERM; {NOTE}; {LOOP}")
    rig.pids(1)
    rig.steer(eviction=VACATE, vacate_seconds=0.2)
    rig.connection.close()
    assert rig.template.wait(20) == 0
    ending = next(FrameReader(Logbook).feed(rig.files.logbook.read_bytes())).progress.ending
    assert (ending.kind, ending.signal) == (End.EVICTED, signal.SIGKILL)
    assert list(rig.files.folder.iterdir()) == [rig.files.logbook]


def test_a_job_that_ended_before_any_signal_has_exited(rig):
    rig.begin(f"{NOTE}; until [ -e go ]; do sleep 0.01; done")
    (pid,) = rig.pids(1)
    starter = int(rig.files.name.partition(".")[0])
    os.kill(starter, signal.SIGSTOP)
    eventually(lambda: state_of(starter) == "T")
    rig.steer(eviction=VACATE)
    (rig.iwd / "go").touch()
    eventually(lambda: state_of(pid) is None)
    os.kill(starter, signal.SIGCONT)
    ending = rig.end().ending
    assert (ending.kind, ending.exit_code) == (End.EXITED, 0)


def test_a_new_startd_learns_even_what_the_old_one_said_last(rig):
    rig.begin("sleep 60")
    rig.steer(stopped=True, machine_suspended=True)
    rig.connection.close()
    hello = rig.reconnect()
    assert hello.run.steer.machine_suspended and hello.progress.launch.slot == "slot1_2@node1"


def test_a_starter_with_nothing_to_keep_leaves_nothing(rig):
    rig.run("touch $_CONDOR_SCRATCH_DIR/file")
    rig.send(Forget())
    rig.connection.close()
    assert rig.template.wait(20) == 0
    assert list(rig.files.folder.iterdir()) == list(rig.execute.iterdir()) == []


def test_usage_counts_the_whole_tree_while_it_runs_and_at_its_end(rig):
    (rig.iwd / "work.py").write_text(
        "import os, time\n"
        "held = b'x' * 80 * 2**20\n"
        "open(os.environ['_CONDOR_SCRATCH_DIR'] + '/file', 'wb').write(held[: 2**21])\n"
        "while time.process_time() < 0.2: pass\n"
        "while not os.path.exists('go'): time.sleep(0.01)\n"
    )
    rig.begin(f"({sys.executable} work.py && touch done &); until [ -e done ]; do sleep 0.02; done")
    running = rig.receive(
        lambda p: p.usage.user_seconds + p.usage.system_seconds >= 0.15 and p.usage.disk_kib > 2000
    )
    assert running.usage.memory_kib > 80 * 1024
    (rig.iwd / "go").touch()
    usage = rig.end().usage
    assert usage.user_seconds + usage.system_seconds >= 0.2 and usage.memory_kib < 160 * 1024


def test_a_small_job_is_not_charged_the_starters_memory(rig):
    rig.begin(Cmd="/bin/true")
    assert rig.end().usage.memory_kib < 4096
