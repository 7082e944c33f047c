"""Fair share: decayed usage for each submitter, under a tree of groups with quotas.

Every account has a price, and the next core goes to the account for which (use + 1/2) x price is least. That
makes use go as the inverse of price. A submitter's price is its effective priority and a group's is the
inverse of its quota, so one rule serves at each level of the tree, and a share that is not used is handed on.
"""

import math
from dataclasses import dataclass, field

from roost.formats.settings.matching import GroupSettings, MatchSettings
from roost.negotiator.core.memory import Memory, Standing

NICE_GROUP = "nice-user"
_LEAST_PRIORITY = 0.5
_NO_QUOTA_PRICE = 1e12


@dataclass(slots=True, eq=False)
class Account:
    name: str
    use: float = 0.0
    price: float = _NO_QUOTA_PRICE
    quota: float = 0.0
    # A group that takes no surplus may not go past this.
    cap: float = math.inf

    def turn(self) -> float:
        return (self.use + 0.5) * self.price


@dataclass(slots=True, eq=False)
class Submitter:
    name: str
    standing: Standing
    account: Account
    group: str = ""
    factor: float = 1.0
    # Its groups from the outermost in, and last its own account.
    path: list[Account] = field(default_factory=list)

    def turn(self) -> list[float]:
        """Who has the least is served next."""
        return [account.turn() for account in self.path]


def rivals(one: Submitter, other: Submitter) -> tuple[Account, Account]:
    """The two accounts at which two different submitters' paths part."""
    depth = 0
    while one.path[depth] is other.path[depth]:
        depth += 1
    return one.path[depth], other.path[depth]


def would_go_to(waiting: Submitter, holder: Submitter, weight: float) -> bool:
    """Whether `waiting` would be served first if `holder` gave up this much."""
    poor, rich = rivals(waiting, holder)
    return poor.turn() < (rich.use - weight + 0.5) * rich.price


def is_fairer(poor: Account, gain: float, rich: Account, loss: float, already_lost: float = 0.0) -> bool:
    """Whether a move leaves the winner no better off than the loser, give or take a quarter of a job.

    To move it back, prices must change by far more than they drift. That is the hysteresis.
    """
    slack = min(gain, loss) / 4
    return (poor.use + gain - slack) * poor.price <= (rich.use + already_lost - loss + slack) * rich.price


class Shares:
    def __init__(self, memory: Memory, settings: MatchSettings, now: float) -> None:
        self.now = now
        self.submitters: dict[str, Submitter] = {}
        self._memory = memory
        self._settings = settings
        self._by_name = {group.name.lower(): group for group in settings.groups}
        # A group's own members share what its subgroups leave; "" is the root.
        self._members = {key: Account(f"{key or 'no group'}'s members") for key in ("", *self._by_name)}
        self.groups = {key: Account(group.name) for key, group in self._by_name.items()}
        for name in (*memory.standings, *memory.factors):
            self.submitter(name)

    def submitter(self, name: str) -> Submitter:
        if (known := self.submitters.get(name)) is not None:
            return known
        words = name.lower().split(".")[:-1]
        keys = [key for size in range(len(words)) if (key := ".".join(words[: size + 1])) in self.groups]
        if keys and not name.startswith(group := self.groups[keys[-1]].name):
            # Another spelling of the group must not open a fresh account.
            return self.submitter(group + name[len(keys[-1]) :])
        standing = self._memory.standings.get(name) or Standing(self.now)
        submitter = self.submitters[name] = Submitter(name, standing, Account(name))
        submitter.group = self.groups[keys[-1]].name if keys else ""
        submitter.path = [*map(self.groups.__getitem__, keys), self._members[keys[-1] if keys else ""]]
        submitter.path.append(submitter.account)
        self.refresh(submitter)
        return submitter

    def charge(self, submitter: Submitter, weight: float) -> None:
        if submitter.standing.at != self.now:
            self._accrue(submitter)
        for account in submitter.path:
            account.use += weight

    def refresh(self, submitter: Submitter) -> None:
        """Brings its priority up to now."""
        self._accrue(submitter)
        group = self._by_name.get(submitter.group.lower())
        nice = submitter.name.startswith(f"{NICE_GROUP}.")
        usual = self._settings.nice_factor if nice else self._settings.default_factor
        submitter.factor = (
            self._memory.factors.get(submitter.name) or (group and group.priority_factor) or usual
        )
        submitter.account.price = submitter.standing.real_priority * submitter.factor

    def divide(self, pool_weight: float, parent: str = "") -> None:
        """Works out each group's quota."""
        children = {key: g for key, g in self._by_name.items() if key.rpartition(".")[0] == parent}
        fixed = sum(group.quota or 0 for group in children.values())
        fractions = max(1.0, sum(group.fraction for group in children.values() if group.quota is None))
        left = pool_weight
        for key, group in children.items():
            quota = _quota(group, max(0.0, pool_weight - fixed) / fractions)
            _set_quota(self.groups[key], quota)
            self.groups[key].cap = math.inf if group.accepts_surplus else math.ceil(quota - 1e-6)
            self.divide(quota, key)
            left -= quota
        _set_quota(self._members[parent], left)

    def changed_standings(self) -> dict[str, Standing]:
        for submitter in self.submitters.values():
            self._accrue(submitter)
        stored = self._memory.standings
        return {
            name: submitter.standing
            for name, submitter in self.submitters.items()
            if submitter.standing.used_seconds != (stored[name].used_seconds if name in stored else 0)
        }

    def _accrue(self, submitter: Submitter) -> None:
        old, use = submitter.standing, submitter.account.use
        elapsed = max(0.0, self.now - old.at)
        kept = 0.5 ** (elapsed / self._settings.half_life_seconds)
        priority = max(_LEAST_PRIORITY, kept * old.real_priority + (1 - kept) * use)
        used = (old.first_used or old.at, self.now) if use else (old.first_used, old.last_used)
        submitter.standing = Standing(self.now, priority, old.used_seconds + use * elapsed, *used)


def _quota(group: GroupSettings, divisible: float) -> float:
    return group.fraction * divisible if group.quota is None else group.quota


def _set_quota(account: Account, quota: float) -> None:
    account.quota = max(0.0, quota)
    account.price = 1 / quota if quota > 1e-9 else _NO_QUOTA_PRICE
