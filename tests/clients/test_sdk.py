import asyncio
import inspect
import json
import sys
import threading
from pathlib import Path

import pytest

import roost.client
from roost.client import AsyncJob, AsyncPool, Job, JobFailedError, Pool, RefusedError, RoostError
from tests.pools import until

_ECHO = "import json, os, sys; print(json.dumps([*sys.argv[1:], os.environ.get('WORD')]))"


@pytest.fixture
def sdk(shared, monkeypatch):
    monkeypatch.chdir(shared.work)
    return shared.sdk


def values(job, name):
    return [ad[name] for ad in job.ads([name])]


@pytest.mark.parametrize(("blocking", "waiting"), [(Pool, AsyncPool), (Job, AsyncJob)])
def test_both_faces_have_the_same_documented_methods(blocking, waiting):
    names = {name for name in dir(waiting) if not name.startswith("_")}
    assert names == {name for name in dir(blocking) if not name.startswith("_")} - {"close"}
    for name in names:
        assert inspect.signature(getattr(blocking, name)) == inspect.signature(getattr(waiting, name))


def test_every_exported_name_exists():
    assert all(getattr(roost.client, name).__name__ == name for name in roost.client.__all__)


def test_lists_dicts_and_paths_reach_the_job_as_they_are(sdk):
    odd = """a b 'c' "d" $(Process) $$(Cpus) é"""
    out = Path("$(out) 1.json")
    job = sdk.submit(
        executable=Path(sys.executable),
        transfer_executable=False,
        should_transfer_files="no",
        arguments=["-c", _ECHO, odd, "", 7],
        environment={"WORD": odd},
        output=out,
    )
    job.wait(check=True)
    assert json.loads(out.read_text()) == [odd, "", "7", odd]
    assert sdk.submit(["sh", "-c", 'test "$0" = "a b"', "a b"]).wait().ok


class Frame(dict):
    columns = property(list)


@pytest.mark.parametrize(
    "items",
    [
        [{"n": 1, "word": "a, b"}, {"n": 2, "word": "é"}],
        {"n": range(1, 3), "word": ["a, b", "é"]},
        Frame(n=[1, 2], word=["a, b", "é"]),
        "n;word;\n1;a, b ;\n2;é;",
        'n,word\n1,"a, b"\n2,é',
        '\ufeffN , Word\r\n\r\n1, "a, b"\r\n2,é\r\n,\r\n',
    ],
)
def test_a_table_of_items_may_be_rows_columns_a_frame_or_a_csv_file(sdk, shared, items):
    items = shared.write("items.csv", items) if isinstance(items, str) else items
    job = sdk.submit({"+Said": '"$(n):$(word)"'}, executable="/bin/true", hold=True, items=items)
    assert values(job, "Said") == ["1:a, b", "2:é"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"items": "abc"}, "one string"),
        ({"items": {"a": [1], "b": [1, 2]}}, "one length"),
        ({"items": Path("ragged.csv")}, "ragged.csv, line 3: 1 fields"),
        ({"items": []}, "1 to"),
        ({"transfer_input_files": ["a,b"]}, "cannot hold 'a,b'"),
        ({"log": {"a": 1}}, "takes no dict"),
    ],
)
def test_bad_descriptions_are_refused_by_name(sdk, shared, options, message):
    shared.write("ragged.csv", "a,b\n1,2\n3\n")
    with pytest.raises(RefusedError, match=message):
        sdk.submit(executable="/bin/true", **options)


def test_keywords_have_the_last_word_over_a_file(sdk, shared):
    path = shared.write("a.sub", "executable = /bin/true\narguments = $(word)\npriority = 1\nqueue 2")
    job = sdk.submit(path, macros={"word": "hello"}, priority=5, hold=True, key="once")
    assert (values(job, "JobPrio"), job.ad()["Arguments"]) == ([5, 5], "hello")
    assert sdk.submit(path, key="once") == job == sdk.job(job.cluster)
    with pytest.raises(RefusedError, match="line break"):
        sdk.submit(path, arguments="a\nqueue")


def test_a_misspelt_keyword_is_a_warning(sdk):
    with pytest.warns(UserWarning, match="did you mean arguments"):
        sdk.submit(executable="/bin/true", argumnets="x")


def test_a_running_job_can_be_read_and_visited(sdk):
    script = "echo $WORD; until test -e visited; do sleep 0.02; done; cat visited"
    job = sdk.submit(["sh", "-c", script], environment={"WORD": "first"}, output="visit.out")
    blocks = sdk.follow_output(job)
    assert next(blocks) == job.output() == b"first\n"
    done = sdk.shell(job, ["sh", "-c", "tee given; echo $WORD >&2; exit 3"], input=b"second")
    assert (done.returncode, done.stdout, done.stderr) == (3, b"second", b"first\n")
    Path("given").rename("visited")
    assert b"".join(blocks) == b"second"


def test_a_handle_controls_its_jobs(sdk, shared):
    job = sdk.submit(executable="waiter", arguments="$(Cluster).$(Process)", count=2, hold=True)
    first, last = job
    assert (len(job), str(last), job[-1]) == (2, f"{job.cluster}.1", last)
    first.release()
    shared.pid(first)
    assert first.suspend().changed == first.resume().changed == first.vacate(fast=True).changed == 1
    last.prioritize(3), last.edit("Colour", "red")
    assert (last.ad()["JobPrio"], last.ad()["colour"]) == (3, "red")
    with pytest.raises(TimeoutError):
        job.wait(0, check=True)
    first.hold("enough")
    assert "enough" in " ".join(first.why()[0].sentences)
    assert sdk.remove([first, last], reason="done").changed == 2
    with pytest.raises(JobFailedError, match=rf"2 of 2 jobs did not succeed\n  job {first} was removed"):
        job.wait(check=True)
    assert [event.kind for event in last.events()] == ["submitted", "held", "edited", "edited", "removed"]


async def test_jobs_are_awaited_and_followed(sdk, shared):
    async with AsyncPool(shared.home) as pool:
        cursor = await pool.event_cursor()
        job = await pool.submit(executable="/bin/sh", arguments="\"-c 'exit $(Item)'\"", items=[0, 3])
        assert [event.kind async for event in job[1].events()] == ["submitted", "started", "completed"]
        assert [progress.ok for progress in await asyncio.gather(*job)] == [True, False]
        assert ((progress := await job).succeeded, progress.failed) == (1, 1)
        ends = [e async for e in pool.events(after=cursor, kinds=["completed"], follow=False)]
        assert {event.job.proc: event.exit_code for event in ends} == {0: 0, 1: 3}
        # As in a notebook, whose own loop is running.
        assert set(sdk.events(after=cursor, kinds=["completed"], follow=False)) == set(ends)


def test_batches_and_machines_sum_the_pool(sdk, shared):
    held = sdk.submit(executable="/bin/true", hold=True, count=3000, batch_name="big")
    running = shared.running_waiter(request_cpus=3)
    found = sdk.batches()
    assert [(b.name, b.jobs.running, b.jobs.held) for b in found.batches] == [
        ("waiter", 1, 0),
        ("big", 0, 3000),
    ]
    assert [(jobs.running, jobs.held) for jobs in found.owners.values()] == [(1, 3000)]
    assert [b.cluster for b in sdk.batches(offset=1).batches] == [held.cluster]
    assert not sdk.batches(owner="nobody").batches
    assert sum(map(len, sdk.scan(held, attributes=["ProcId"]))) == 3000
    (machine,) = until(lambda: [m for m in sdk.machines() if m.cpus == (3, 4)])
    assert (machine.state, machine.jobs) == ("busy", 1)
    shared.finish(running)
    sdk.wait(running)
    after = sdk.batches([int(float(running))])
    assert (after.batches[0].jobs.succeeded, after.finished) == (1, found.finished + 1)


def test_closing_a_pool_frees_the_threads_that_wait_on_it(shared):
    pool, errors, waiting = Pool(shared.home), [], threading.Event()

    def wait():
        with pytest.raises(RoostError, match="closed") as caught:
            pool.wait(shared.waiters(), on_progress=lambda progress: waiting.set())
        errors.append(caught.value)

    (thread := threading.Thread(target=wait)).start()
    assert waiting.wait(30)
    pool.close()
    thread.join()
    assert errors
    with pytest.raises(RoostError, match="closed"):
        pool.jobs()
