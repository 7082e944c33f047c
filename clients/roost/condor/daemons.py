"""The ads that HTCondor's collector would have for the queue and for its users."""

from collections import Counter
from collections.abc import Mapping

from roost.classad import ClassAd
from roost.client.pool import AsyncPool
from roost.condor.flags import host_name
from roost.condor.selecting import counts_by_owner
from roost.condor.version import version
from roost.formats.settings.sources import home_config, last_launch
from roost.wire.jobs import JobStatus


def user_domain(pool: AsyncPool) -> str:
    return home_config(pool.home, last_launch(pool.home)).get("UID_DOMAIN") or "localhost"


async def schedd_ads(pool: AsyncPool) -> list[ClassAd]:
    counts = sum(map(Counter, (await counts_by_owner(pool)).values()), Counter[int]())
    ad = ClassAd({"MyType": "Scheduler", "Name": host_name(), "Machine": host_name()})
    ad.update(MyAddress="<127.0.0.1:0>", CondorVersion=version(), TotalJobAds=counts.total())
    ad.update({f"Total{name}": count for name, count in _by_state(counts).items()})
    return [ad]


async def submitter_ads(pool: AsyncPool) -> list[ClassAd]:
    common, domain = (
        {"MyType": "Submitter", "Machine": host_name(), "ScheddName": host_name()},
        user_domain(pool),
    )
    return [
        ClassAd([*common.items(), ("Name", f"{owner}@{domain}"), *_by_state(counts).items()])
        for owner, counts in sorted((await counts_by_owner(pool)).items())
    ]


def _by_state(counts: Mapping[int, int]) -> dict[str, int]:
    states = (JobStatus.RUNNING, JobStatus.IDLE, JobStatus.HELD)
    return {f"{state.name.title()}Jobs": counts.get(state, 0) for state in states}
