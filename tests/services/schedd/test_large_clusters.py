"""What is done once for many jobs, or a slice at a time, comes out as it would job by job."""

import pytest

from roost.classad import AdTable, Expr, is_true, parse
from roost.schedd.batches import count_jobs
from roost.schedd.core import books
from roost.schedd.core.ads import JobAd, PublicAd
from roost.schedd.core.policy import value_of
from roost.schedd.core.tasks import CLUSTERS_PER_SLICE, SLICE
from roost.schedd.listing import list_jobs
from roost.wire import queue as wire
from roost.wire.addresses import NEGOTIATOR, SCHEDD, Address, Role
from roost.wire.bus import Envelope
from roost.wire.errors import RefusedError
from roost.wire.sharing import ListShares
from tests.simulation.world import ADMIN, World

BEN = Address(Role.USER, "ben")
MANY = 2 * SLICE + 7


@pytest.fixture(scope="module")
def mixed():
    world = World()
    count = 1100
    world.submit(
        count,
        Seconds=1e6,
        Name=[None if n % 50 == 0 else f"n{n}" for n in range(count)],
        Size=[Expr("Base + ProcId") if n % 300 == 299 else n % 3 for n in range(count)],
        Base=5,
        Twice=Expr("Size * 2"),
        RequestDisk=Expr("Twice"),
    )
    world.submit(2, JobUniverse=11, MinHosts=9, Name=["head", "rest"])
    for verb, which in ((wire.HoldJobs, "ProcId > 700"), (wire.RemoveJobs, "ProcId > 100 && ProcId < 120")):
        world.ask(SCHEDD, verb(wire.Selection(constraint=which)))
    world.control(wire.EditJobs, 1, 400, name="Base", value=9)
    return world


@pytest.mark.parametrize("caller", [ADMIN, BEN])
@pytest.mark.parametrize("names", [None, ["ProcId", "name", "Twice", "JobStatus", "RequestDisk"]])
@pytest.mark.parametrize(
    "constraint",
    ["true", "JobStatus == 5", 'Owner == "sim" && RequestDisk > 2', "Base == 9", "ClusterId == 2"],
)
def test_pages_show_what_each_ad_would(mixed, caller, names, constraint):
    queue, view = mixed.schedd.queue, JobAd if caller == ADMIN else PublicAd
    ads = [
        view(cluster, job, mixed.now, proc)
        for cluster in queue.clusters.values()
        for proc in range(cluster.table.count)
        if (job := cluster.job(proc))
    ]
    ads = [ad for ad in ads if is_true(value_of(ad, parse(constraint)))]
    expected = [ad.everything_visible() if names is None else ad.project(names) for ad in ads]
    listed, cursor = [], 0
    while cursor is not None:
        request = wire.ListJobs(wire.Selection(None, constraint), False, names, None, 333, cursor)
        page = list_jobs(queue, None, request, caller, mixed.now)
        listed += [group.common | row for group in page.groups for row in group.rows]
        cursor = page.cursor
    assert len(listed) == len(expected)
    for shown, whole in zip(listed, expected, strict=True):
        # A projection may bring along what only another row reads.
        assert shown == whole if names is None else shown.items() >= whole.items()


def test_a_large_hold_lets_others_be_served_and_starts_nothing():
    world = World()
    cluster = world.submit(MANY, Seconds=1e6)
    assert world.schedd.queue.clusters[cluster].materialized == MANY
    world.run(1)
    world.schedd.handle(Envelope(ADMIN, wire.HoldJobs(wire.Selection([wire.Target(cluster)]))), world.now)
    world.ask(SCHEDD, wire.SwitchQueue())
    assert 0 < sum(bool(job.holds) for job in world.schedd.queue.jobs()) < MANY
    world.run(1)
    assert all(job.holds for job in world.schedd.queue.jobs()) and len(world.starts) == 4


def test_the_best_jobs_of_a_large_cluster_start_first_even_after_a_restart():
    world = World()
    world.submit(5 * SLICE, JobPrio=[int(n >= 5 * SLICE - 8) for n in range(5 * SLICE)])
    world.run(9.9)
    world.restart_schedd()
    world.run(5)
    assert [job.proc for _, job in world.starts] == list(range(5 * SLICE - 8, 5 * SLICE))


def test_transforms_and_requirements_see_every_row_of_a_large_cluster():
    rules = 'EVALSET Tag strcat(ClusterId, ".", ProcId)\nEVALSET Late ProcId >= 2000\nSET Site "a"'
    world = World(
        f"START = False\nJOB_TRANSFORM_NAMES = t\nJOB_TRANSFORM_t @=end\n{rules}\n@end\n"
        f'SUBMIT_REQUIREMENT_NAMES = r\nSUBMIT_REQUIREMENT_r = Tag != "2.{MANY - 1}"'
    )
    cluster = world.submit(MANY)
    for proc in (0, SLICE, MANY - 1):
        ad = world.job(cluster, proc)
        assert (ad["Tag"], ad["Late"], ad["Site"]) == (f"1.{proc}", proc >= 2000, "a")
    assert "Site" in world.schedd.queue.clusters[cluster].table.common
    with pytest.raises(RefusedError, match=f"job {MANY - 1} does not meet"):
        world.submit(MANY)


@pytest.mark.parametrize(
    ("name", "value", "started", "left"),
    [
        ("Note", 1, 4, 10),
        ("wanted", False, 0, 10),
        ("Indirect", False, 0, 10),
        ("RequestGPUs", 1, 0, 10),
        ("RequestLicenses", 1, 2, 10),
        ("deferraltime", 2e9, 0, 10),
        ("PeriodicRemove", Expr("JobStatus == 1"), 0, 0),
    ],
)
def test_an_edit_counts_wherever_its_attribute_is_read(name, value, started, left):
    world = World(
        "START = TARGET.Wanted =!= false\nPERIODIC_EXPR_INTERVAL = 1\nMACHINE_RESOURCE_Licenses = 2"
    )
    world.ask(SCHEDD, wire.SwitchQueue(paused=True))
    cluster = world.submit(10, Seconds=1e6, Requirements=Expr("Indirect"), Indirect=True)
    world.control(wire.EditJobs, cluster, name=name, value=value)
    world.run(3)
    world.ask(SCHEDD, wire.SwitchQueue(paused=False))
    world.run(3)
    assert (len(world.starts), len(list(world.schedd.queue.jobs()))) == (started, left)


@pytest.mark.parametrize(
    "constraint", ["JobStatus == 2", "RemoteHost =!= undefined && Odd", "NumJobStarts == 0"]
)
def test_jobs_in_different_states_are_told_apart(constraint):
    world, names = World(machines=("NUM_CPUS = 12",)), ["ProcId", "Owner", "Busy", "RemoteHost"]
    cluster = world.submit(30, Seconds=1e6, Odd=Expr("ProcId % 2"), Busy=Expr("JobStatus == 2"))
    world.run(1)
    queue = world.schedd.queue
    ads = [JobAd(queue.clusters[cluster], job, world.now) for job in queue.jobs()]
    expected = [ad.project(names) for ad in ads if is_true(value_of(ad, parse(constraint)))]
    page = list_jobs(
        queue, None, wire.ListJobs(wire.Selection(None, constraint), False, names), ADMIN, world.now
    )
    assert 0 < len(expected) < 30
    assert [group.common | row for group in page.groups for row in group.rows] == expected


def test_an_order_to_many_clusters_goes_in_slices_and_is_counted():
    world, clusters = World(), CLUSTERS_PER_SLICE + 10
    for _ in range(clusters):
        world.submit(Seconds=1e6)
    world.submit(2, JobUniverse=11, MinHosts=9)
    world.run(1)
    assert count_jobs(world.schedd.books).owners == {"sim": {1: clusters - 2, 2: 4}}
    world.schedd.handle(Envelope(ADMIN, wire.HoldJobs(wire.Selection())), world.now)
    assert sum(bool(job.holds) for job in world.schedd.queue.jobs()) == CLUSTERS_PER_SLICE
    world.ask(SCHEDD, wire.SwitchQueue())
    world.run(1)
    assert count_jobs(world.schedd.books).owners == {"sim": {5: clusters + 2}} and len(world.starts) == 4


def test_after_a_restart_each_running_job_is_charged_to_its_own_account(monkeypatch):
    world = World()
    world.submit(4, AcctGroupUser=["ana", "ben", "ben", "ben"], Seconds=1e6)
    world.run(1)
    monkeypatch.setattr(books, "SLICE", 1)
    world.restart_schedd()
    world.run(1)
    assert {s.name: s.in_use for s in world.ask(NEGOTIATOR, ListShares()).submitters} == {"ana": 1, "ben": 3}


@pytest.mark.parametrize(("status", "is_long"), [(1, False), (5, True)])
def test_only_a_change_that_cannot_be_divided_is_announced_as_long(status, is_long):
    world = World()
    cluster = world.ask(SCHEDD, wire.ReserveCluster()).cluster
    table = AdTable(MANY, {"JobUniverse": 5, "JobStatus": status}, {})
    world.schedd.handle(Envelope(ADMIN, wire.SubmitJobs("key", cluster, table)), world.now)
    announced = False
    while world.schedd.tasks:
        announced |= world.schedd.tasks.next_is_long() and not world.schedd.queue.clusters
        world.schedd.settle(world.now)
    assert announced is is_long and len(world.schedd.queue.clusters[cluster].jobs) == MANY
