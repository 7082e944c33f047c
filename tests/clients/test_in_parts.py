"""What the SDK splits up, sends ahead or guesses comes out as if it had not."""

import asyncio
import gc

import pytest

from roost.client import AsyncPool, Pool, tally
from tests.pools import until

NEVER = {"executable": "/bin/true", "requirements": "false"}


@pytest.fixture
def sdk(shared, monkeypatch):
    monkeypatch.chdir(shared.work)
    return shared.sdk


def test_each_job_is_described_with_the_id_that_it_gets(shared, sdk):
    with Pool(shared.home) as other:
        turns = [sdk] * 4 + [other] + [sdk] * 2 + [other] * 4 + [sdk]
        clusters = [pool.submit(NEVER, arguments="$(Cluster)").cluster for pool in turns]
    assert clusters == list(range(clusters[0], clusters[0] + len(turns)))
    assert [ad["Arguments"] for ad in sdk.jobs(clusters)] == list(map(str, clusters))


def test_submissions_at_once_are_each_queued_once(shared, sdk):
    async def submit_all():
        async with AsyncPool(shared.home) as one, AsyncPool(shared.home) as other:
            for _ in range(3):
                await one.submit(NEVER)
            return await asyncio.gather(
                *(pool.submit(NEVER, arguments=f"{n} $(Cluster)") for n, pool in enumerate([one, other] * 20))
            )

    jobs = asyncio.run(submit_all())
    queued = {ad["Arguments"] for ad in sdk.jobs(constraint="Arguments =!= undefined")}
    assert queued - {""} == {f"{n} {job.cluster}" for n, job in enumerate(jobs)}


def test_waiting_in_parts_counts_each_job_once(sdk, monkeypatch):
    monkeypatch.setattr(tally, "_TARGETS_AT_ONCE", 2)
    good, bad = (sdk.submit(executable=f"/bin/{name}", count=4) for name in ("true", "false"))
    held, idle = sdk.submit(NEVER, hold=True), sdk.submit(NEVER)
    ended = sdk.wait([good, f"{good}.1", *(f"{bad}.{proc}" for proc in (0, 1, 2, 2, 3)), held])
    assert (ended.settled, ended.succeeded, ended.failed, ended.held, ended.total) == (True, 4, 4, 1, 9)
    assert len(ended.problems) == 5
    unfinished = sdk.wait([good, bad, idle], timeout=0.1)
    assert (unfinished.settled, unfinished.idle, unfinished.total, unfinished.problems) == (False, 1, 9, [])


def test_a_scan_keeps_to_its_limit_across_pages_and_can_be_left(sdk, caplog):
    job = sdk.submit(NEVER, count=12_000)
    pages = list(sdk.scan(job, limit=11_000))
    assert len(pages) > 1 and [ad["ProcId"] for page in pages for ad in page] == list(range(11_000))
    gc.collect()
    caplog.clear()
    assert next(sdk.scan(job))
    gc.collect()
    assert sdk.progress(job).idle == 12_000 and not caplog.records


def test_a_clusters_running_jobs_share_a_row(pool):
    pool.up(workers=2, cpus=11)
    cluster = pool.submit("/bin/sleep", 25, arguments="600", request_memory=1)
    until(lambda: pool.sdk.progress(cluster).running == 22)
    _, running, *idle, total = pool.roost("q").stdout.splitlines()
    assert running.startswith(f"{cluster}.0-21") and "22 running" in running and "2 machines" in running
    assert len(idle) == 3 and total == "25 jobs: 3 idle, 22 running."
    assert len(pool.roost("q", "--each").stdout.splitlines()) == 27
