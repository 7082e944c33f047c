"""A claimed slot's ad as PREEMPTION_REQUIREMENTS and PREEMPTION_RANK expect it, worked out as it is read."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from roost.classad import Attribute
from roost.negotiator.core.model import Claim, Kind
from roost.negotiator.core.pool import Pool
from roost.negotiator.core.shares import Submitter


class Occupied(NamedTuple):
    pool: Pool
    wanted_by: Kind
    claim: Claim
    # The machine's, of the claim.
    rank: float

    def lookup(self, key: str, /) -> Attribute | None:
        if (compute := _ATTRIBUTES.get(key)) and (value := compute(self)) is not None:
            return value
        for name, amount in self.claim.view.resources.items():
            if name.lower() == key:
                return amount
        return self.claim.slot.ad.lookup(key)


def _since(ad: Occupied) -> int:
    return int(ad.claim.view.running_since)


def _of_group(submitter_of: Callable[[Occupied], Submitter], field: str, ad: Occupied) -> Attribute | None:
    group = ad.pool.shares.groups.get(submitter_of(ad).group.lower())
    return getattr(group, field, None)


def _of_side(side: str, submitter: str) -> dict[str, Callable[[Occupied], Attribute | None]]:
    of_group = partial(_of_group, attrgetter(submitter))
    return {
        f"{side}userprio": attrgetter(f"{submitter}.account.price"),
        f"{side}userresourcesinuse": attrgetter(f"{submitter}.account.use"),
        f"{side}group": partial(of_group, "name"),
        f"{side}negotiatinggroup": partial(of_group, "name"),
        f"{side}groupquota": partial(of_group, "quota"),
        f"{side}groupresourcesinuse": partial(of_group, "use"),
    }


_ATTRIBUTES: dict[str, Callable[[Occupied], Attribute | None]] = {
    "state": lambda ad: "Claimed",
    "activity": lambda ad: "Suspended" if ad.claim.view.suspended else "Busy",
    **dict.fromkeys(("enteredcurrentstate", "enteredcurrentactivity", "jobstart"), _since),
    "totaljobruntime": lambda ad: int(ad.pool.now) - _since(ad),
    "currentrank": attrgetter("rank"),
    "remoteowner": attrgetter("claim.kind.owner"),
    "remoteuser": attrgetter("claim.kind.submitter.name"),
    "submittorprio": attrgetter("wanted_by.submitter.account.price"),
    **_of_side("remote", "claim.kind.submitter"),
    **_of_side("submitter", "wanted_by.submitter"),
}
