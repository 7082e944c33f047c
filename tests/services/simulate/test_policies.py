from random import Random
from xml.etree import ElementTree

import pytest

from roost.formats.errors import FormatError
from roost.simulate import textbook
from roost.simulate.figures import figures, waits
from roost.simulate.plot import plot
from roost.simulate.policies import read_policy
from roost.simulate.replay import replay
from roost.simulate.workload import Room, TracedJob, Workload
from roost.wire.simulation import Hardware

HOUR = 3600


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ROOST_HOME", str(tmp_path))


def job(submitted, seconds, cores=1, user="ana", nodes=1, limit=None, memory=1, **attributes):
    return TracedJob(submitted, seconds, user, Room(cores, memory), nodes, limit, attributes=attributes)


def run(workload, policy):
    if policy in ("fifo", "easy"):
        return getattr(textbook, policy)(workload)
    return replay(workload, read_policy(policy, workload.machines))


def waited(workload, policy):
    found = waits(workload, run(workload, policy))
    return [round(found[index]) if index in found else None for index in range(len(workload.jobs))]


def test_fifo_lets_nothing_pass_and_easy_only_what_cannot_delay_the_oldest():
    blocked = [job(0, 100, 4, limit=100), job(0, 100, 7, limit=100)]
    too_long, in_time = job(0, 50, 2, limit=101), job(0, 50, 2, limit=100)
    beside, one_too_many = job(0, 500, limit=500), job(0, 500)
    workload = Workload([*blocked, too_long, in_time, beside, one_too_many], [Hardware(1, 8)])
    assert waited(workload, "fifo") == [0, 100, 200, 200, 200, 200]
    assert waited(workload, "easy") == [0, 100, 200, 0, 0, 200]


def test_roost_lends_a_wide_jobs_cores_and_counts_the_pause_as_waiting():
    workload = Workload([job(0, 100), job(10, 100, 2), job(20, 500)], [Hardware(1, 2)])
    assert waited(workload, "defaults") == [0, 90, 100]
    result = figures(workload, run(workload, "defaults"))
    assert (result.pauses, result.kills, result.lost_core_hours) == (1, 0, 0)
    assert result.makespan_seconds == pytest.approx(620, abs=1)
    assert result.core_wait_seconds == pytest.approx((2 * 90 + 100) / 4, abs=1)
    # Of the 400 s that the work needs, one core idles for 20 and the other for 200.
    assert result.utilisation == pytest.approx(580 / 800, abs=0.005)


@pytest.mark.parametrize(
    ("policy", "expected", "lost"),
    [("defaults", [0, 9 * HOUR], 0), ("pause", [HOUR, 0], 0), ("kill", [2 * HOUR, 0], 4)],
)
def test_only_killing_loses_work(policy, expected, lost):
    workload = Workload([job(0, 10 * HOUR, 4), job(HOUR, HOUR, 4, JobPrio=5)], [Hardware(1, 4)])
    assert waited(workload, policy) == expected
    result = figures(workload, run(workload, policy))
    assert (round(result.lost_core_hours, 2), result.kills) == (lost, bool(lost))


def test_a_policy_is_a_file_or_changes_to_the_homes_configuration(tmp_path):
    (tmp_path / "roost.conf").write_text("SEAT_LIMIT = 1\n")
    (tmp_path / "new.conf").write_text("SEAT_LIMIT = 2\n")
    workload = Workload([job(0, 100, ConcurrencyLimits="seat")] * 3, [Hardware(1, 4)])
    assert waited(workload, "defaults") == [0, 0, 0]
    assert waited(workload, "current") == waited(workload, "PREEMPT_BY=rank") == [0, 100, 200]
    assert (
        waited(workload, str(tmp_path / "new.conf")) == waited(workload, "SEAT_LIMIT=2; A=b") == [0, 0, 100]
    )
    for bad, complaint in (("fiffo", "not a file, nor KEY=VALUE"), ("PREEMPT_BY=whim", "PREEMPT_BY takes")):
        with pytest.raises(FormatError, match=complaint):
            read_policy(bad, workload.machines)


def test_a_policy_that_never_lets_a_job_finish_ends_and_says_so():
    workload = Workload([job(0, 60), job(0, 5 * HOUR)], [Hardware(1, 2)])
    assert waited(workload, "START = false") == [None, None]
    result = figures(workload, run(workload, "PREEMPT = time() - JobStart > 3600"))
    assert (result.finished, result.unfinished) == (1, 1)
    assert result.kills > 20 and result.lost_core_hours >= result.kills


@pytest.mark.parametrize("policy", ["defaults", "pause", "kill", "fifo", "easy"])
def test_every_job_gets_its_work_done_once_and_no_core_is_used_twice(policy):
    random, jobs = Random(3), []
    for number in range(80):
        seconds, nodes = random.choice((0, 30, 900, 9000)), random.choice((1, 1, 1, 2, 3))
        limit = random.choice((None, seconds, 2 * seconds))
        jobs.append(job(number * 400, seconds, random.choice((1, 2, 4)), f"u{number % 3}", nodes, limit))
    outcome = run(workload := Workload(jobs, [Hardware(3, 4)]), policy)
    assert len(outcome.ends) == len(jobs) and bool(outcome.lost) == bool(outcome.kills) == (policy == "kill")
    assert all(outcome.ends[n] >= one.submitted + one.seconds for n, one in enumerate(jobs))
    done = sum((span.end - span.start) * span.cores for span in outcome.useful)
    assert done == pytest.approx(sum(one.cores * one.seconds for one in jobs))
    spans = outcome.useful + outcome.lost
    assert max(sum(s.cores for s in spans if s.start <= one.start < s.end) for one in spans) == workload.cores
    assert outcome == run(workload, policy)


def test_the_plot_has_a_line_for_each_policy_and_keeps_names_as_text():
    workload = Workload([job(0, HOUR), job(0, HOUR)], [Hardware(1, 1)])
    outcomes = [run(workload, "fifo"), run(workload, "START = 1 < 0 && true")]
    picture = ElementTree.fromstring(plot("<b>\x00", workload, outcomes))
    assert {"<b>", "fifo", "START = 1 < 0 && true"} <= set(picture.itertext())
    lines = [line.get("points").split() for line in picture.iterfind(".//{*}polyline")]
    assert len(lines) == 8
    # Cores in use: none along the bottom, and all along the top.
    assert [{point.split(",")[1] for point in line} for line in lines[:2]] == [{"210.0"}, {"0.0"}]
