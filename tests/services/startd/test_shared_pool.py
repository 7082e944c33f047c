"""Accounts and leases, as the startd's core decides them, and what it finds on its machine."""

import pytest

from roost import classad
from roost.startd import equipment
from roost.startd.core import ads, attempts
from roost.wire.jobs import End, HoldCode
from roost.wire.leases import LeaseRenewed
from tests.services.startd.model import Model, job


@pytest.mark.parametrize(
    ("worker", "owner", "settings", "account"),
    [
        ("root", "bob", {"shared": True}, "bob"),
        ("root", "root", {}, ""),
        ("root", "root", {"shared": True}, None),
        ("ann", "bob", {"shared": True}, None),
        ("ann", "bob", {"shared": True, "RUN_JOBS_WITHOUT_ISOLATION": True}, ""),
    ],
)
def test_whose_account_a_job_runs_under(worker, owner, settings, account):
    model = Model(account=worker, **settings)
    start = model.start(job(0, owner=owner))
    if account is None:
        assert (model.status(start).ending.code, model.begun) == (HoldCode.NO_ACCOUNT, [])
    else:
        assert model.processes[start.attempt].account == account


def test_a_worker_that_is_not_root_attracts_only_its_own_accounts_jobs():
    (slot,) = ads.offer(Model(shared=True, START="TARGET.Nice").machine).slots

    def takes(**ad):
        return classad.evaluate(slot.ad["Start"], classad.ClassAd(), classad.ClassAd(ad))

    assert [takes(Owner="ann", Nice=True), takes(Owner="bob", Nice=True), takes(Owner="ann", Nice=False)] == [
        True,
        False,
        False,
    ]


def test_a_lease_runs_from_the_sending_of_the_last_renewal_and_an_unlisted_attempt_is_killed():
    model = Model(shared=True)
    model.do(attempts.renew, LeaseRenewed(500.0, []))
    starts = job(0, JobLeaseDuration=20), job(1), job(2, JobLeaseDuration=0), job(3)
    model.start(*starts)

    def leases():
        return [model.processes[start.attempt].lease_until for start in starts]

    assert leases() == [520, 2900, None, 2900]
    model.do(attempts.renew, LeaseRenewed(510.0, [start.attempt for start in starts[:3]], extra_seconds=100))
    assert leases() == [630, 3010, None, 2900]
    assert model.status(starts[3]).ending.kind is End.EVICTED


def test_on_one_host_there_are_no_leases():
    model = Model()
    assert model.processes[model.start(job(0, JobLeaseDuration=20)).attempt].lease_until is None


@pytest.mark.parametrize(("controllers", "enabled"), [("cpu memory pids", "+memory +cpu"), ("pids", None)])
def test_a_cgroup_is_used_only_if_it_has_the_memory_controller(tmp_path, controllers, enabled):
    """With plain files standing in for the kernel's."""
    (tmp_path / "cgroup.controllers").write_text(controllers)
    (tmp_path / "cgroup.procs").write_text("77\n")
    assert equipment.claim_cgroup(str(tmp_path)) == (str(tmp_path) if enabled else "")
    if enabled:
        assert (tmp_path / "cgroup.subtree_control").read_text() == enabled
        assert (tmp_path / "daemons" / "cgroup.procs").read_text() == "77"
