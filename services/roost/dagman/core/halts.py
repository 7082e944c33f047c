"""Holds back the reply to a halt until no node can still slip into the queue, or start from it."""

from collections.abc import Callable
from dataclasses import dataclass

from roost.dagman.core.run import Run
from roost.wire.addresses import SCHEDD
from roost.wire.bus import Outgoing
from roost.wire.machines import CONFIRM_SECONDS
from roost.wire.queue import Controlled
from roost.wire.steps import STARTING
from roost.wire.tracking import KeepBack


@dataclass(slots=True)
class _Halt:
    workflow: int
    changed: bool
    deadline: float
    asked: bool = False
    confirmed: bool = False


class Halts:
    def __init__(self, covered_by: Callable[[int], list[Run]]) -> None:
        """`covered_by` gives the halted runs among a workflow and those below it."""
        self._covered_by = covered_by
        # By the subject of the reply, which also serves as the schedd's receipt.
        self._pending: dict[str, _Halt] = {}

    def expect(self, reply_to: str, workflow: int, changed: bool, now: float) -> None:
        self._pending[reply_to] = _Halt(workflow, changed, now + CONFIRM_SECONDS)

    def confirm(self, receipt: str) -> None:
        if halt := self._pending.get(receipt):
            halt.confirmed = True

    def ask_again(self) -> None:
        for halt in self._pending.values():
            halt.asked = False

    def set_back(self, seconds: float) -> None:
        for halt in self._pending.values():
            halt.deadline -= seconds

    def messages(self, now: float) -> list[Outgoing]:
        outgoing = []
        for reply_to, halt in list(self._pending.items()):
            runs = [] if halt.confirmed else self._covered_by(halt.workflow)
            steps = [(run, s) for run in runs for s in run.workflow.steps.values() if s.action in STARTING]
            silent = {_awaited(run) for run, step in steps if not step.cluster}
            if steps and not silent:
                silent = {"the schedd"}
                if not halt.asked:
                    halt.asked, clusters = True, [step.cluster for _, step in steps]
                    outgoing.append(Outgoing(SCHEDD, KeepBack(clusters, True, reply_to)))
            if not silent or now >= halt.deadline:
                del self._pending[reply_to]
                reply = Controlled(int(halt.changed), silent_machines=sorted(silent))
                outgoing.append(Outgoing(reply_to, reply))
        return outgoing


def _awaited(run: Run) -> str:
    """Who has yet to say whether a step was queued."""
    return "the schedd" if run.unconfirmed else f"the shadow of {run.workflow.shadow.name}"
