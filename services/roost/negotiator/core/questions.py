"""Answers people's questions from the picture of the pool, which may be in the middle of a pass."""

import math
from collections import Counter
from collections.abc import Iterator

from roost.negotiator.core.barring import set_aside
from roost.negotiator.core.explanations import explain
from roost.negotiator.core.pool import Pool
from roost.negotiator.core.shares import Submitter
from roost.wire import sharing
from roost.wire.addresses import Address, Role
from roost.wire.message import Message


def awaits_judgment(pool: Pool, question: Message) -> bool:
    if not isinstance(question, sharing.ExplainWait):
        return False
    return (kind := pool.kinds.get(question.shape)) is None or kind.verdict is None


def answer(pool: Pool, caller: Address, question: Message) -> Message:
    if isinstance(question, sharing.ExplainWait):
        kind = pool.kinds.get(question.shape)
        if kind is None or (caller.role is Role.USER and caller.name != kind.owner):
            return sharing.Obstacles([])
        return sharing.Obstacles(list(explain(pool, kind, question.priority, question.job)))
    if isinstance(question, sharing.ListSetAside):
        return sharing.SetAsideMachines(list(_set_aside(pool, caller)))
    return _shares(pool)


def _set_aside(pool: Pool, caller: Address) -> Iterator[sharing.SetAside]:
    for machine, owners in set_aside(pool.memory, pool.now).items():
        owner, case = max(pool.memory.set_aside[machine].items(), key=lambda entry: entry[1].until)
        private = caller.role is Role.USER and caller.name != owner
        reason = "it fails jobs that succeed elsewhere" if private else case.reason
        yield sharing.SetAside(machine, owner if owners else "", reason, case.until - pool.now)


def _shares(pool: Pool) -> sharing.Shares:
    rows = []
    pool.divide_quotas()
    waiting: Counter[Submitter] = Counter()
    for kind in pool.waiting.values():
        waiting[kind.submitter] += sum(line.count for line in kind.lines.values())
    for name, one in pool.shares.submitters.items():
        pool.shares.refresh(one)
        standing = one.standing
        share = name, one.group, standing.real_priority, one.factor, round(one.account.use, 6), waiting[one]
        rows.append(
            sharing.SubmitterShare(*share, standing.used_seconds, standing.first_used, standing.last_used)
        )
    rows.sort(key=lambda row: row.real_priority * row.factor)
    groups = [
        sharing.GroupShare(g.name, g.quota, g.cap == math.inf, round(g.use, 6))
        for g in pool.shares.groups.values()
    ]
    return sharing.Shares(rows, groups)
