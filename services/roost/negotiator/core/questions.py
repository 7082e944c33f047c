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
from roost.wire.bus import Envelope, Outgoing
from roost.wire.errors import RefusedError
from roost.wire.message import Message

# How long a question waits for a picture that can answer it.
_PATIENCE_SECONDS = 5.0
_ANSWERS_PER_TURN = 8
MAX_WAITING = 5000


class Questions:
    def __init__(self) -> None:
        # Each with when it was asked.
        self.waiting: list[tuple[Envelope, float]] = []
        # Some were left only for want of time.
        self.due = False

    def check_room(self) -> None:
        if len(self.waiting) >= MAX_WAITING:
            raise RefusedError("the negotiator has too many questions waiting; ask again in a moment")

    def answers(self, pool: Pool, now: float, is_whole: bool, more_is_coming: bool) -> list[Outgoing]:
        asked, self.waiting, self.due = self.waiting, [], False
        answers: list[Outgoing] = []
        for envelope, asked_at in asked:
            caller, question, reply_to = envelope
            too_soon = more_is_coming and (not is_whole or _awaits_judgment(pool, question))
            if too_soon and 0 <= now - asked_at < _PATIENCE_SECONDS:
                self.waiting.append((envelope, asked_at))
            elif len(answers) < _ANSWERS_PER_TURN:
                answers.append(Outgoing(reply_to, _answer(pool, caller, question)))
            else:
                self.waiting.append((envelope, asked_at))
                self.due = True
        return answers


def _awaits_judgment(pool: Pool, question: Message) -> bool:
    if not isinstance(question, sharing.ExplainWait):
        return False
    return (kind := pool.kinds.get(question.shape)) is None or kind.verdict is None


def _answer(pool: Pool, caller: Address, question: Message) -> Message:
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
