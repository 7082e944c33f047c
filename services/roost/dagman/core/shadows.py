"""Which shadows are there, and which workflows each has been briefed on."""

from collections import defaultdict
from dataclasses import dataclass, field

from roost.dagman.core.run import Run
from roost.dagman.core.tasks import task_for
from roost.wire.addresses import Address
from roost.wire.bus import Outgoing
from roost.wire.steps import CallShadow, Task, Tasks

_PATIENCE_SECONDS = 5.0


@dataclass(slots=True)
class _Shadow:
    # None until it has answered a call; nothing is sent to it meanwhile.
    briefed: set[int] | None = None
    runs: dict[int, Run] = field(default_factory=dict)
    call_at: float = 0.0
    calls: int = 0


class Shadows:
    def __init__(self) -> None:
        self._shadows: defaultdict[Address, _Shadow] = defaultdict(_Shadow)

    def add(self, run: Run) -> None:
        self._shadows[run.workflow.shadow].runs[run.id] = run

    def drop(self, run: Run) -> None:
        shadow = self._shadows[run.workflow.shadow]
        del shadow.runs[run.id]
        if shadow.briefed:
            shadow.briefed.discard(run.id)

    def forget(self) -> None:
        for shadow in self._shadows.values():
            shadow.briefed, shadow.call_at = None, 0.0

    def set_back(self, seconds: float) -> None:
        for shadow in self._shadows.values():
            shadow.call_at -= seconds

    def present(self, address: Address, briefed: list[int], now: float) -> list[Run]:
        """Returns the runs that have something to send."""
        shadow = self._shadows[address]
        shadow.briefed = set(briefed)
        self.heard(address, now)
        for run in shadow.runs.values():
            run.unsent = sorted(run.unanswered)
            # The report that follows briefs it, so that it watches the halt file again.
            run.changed |= run.id not in shadow.briefed
        return [run for run in shadow.runs.values() if run.unsent or run.changed]

    def heard(self, address: Address, now: float) -> None:
        if (shadow := self._shadows[address]).briefed is not None:
            shadow.call_at, shadow.calls = now + _PATIENCE_SECONDS, 0

    def is_away(self, address: Address) -> bool:
        return self._shadows[address].calls > 1

    def send(self, run: Run, report: Task | None) -> list[Outgoing]:
        address = run.workflow.shadow
        shadow = self._shadows[address]
        if shadow.briefed is None or not (run.unsent or report) or not run.frontier.settled:
            return []
        tasks = [task_for(run, serial) for serial in run.unsent if serial in run.unanswered]
        run.unsent = []
        briefing = None if run.id in shadow.briefed else run.workflow.loaded
        if briefing:
            shadow.briefed.add(run.id)
        return [Outgoing(address, Tasks(run.id, [*tasks, report] if report else tasks, briefing))]

    def briefed(self, run: Run) -> None:
        """It has read the DAG itself."""
        if (known := self._shadows[run.workflow.shadow].briefed) is not None:
            known.add(run.id)

    def calls(self, now: float) -> list[Outgoing]:
        """To each that has kept us waiting."""
        calls = []
        for address, shadow in self._shadows.items():
            if shadow.runs and now >= shadow.call_at:
                shadow.call_at = now + _PATIENCE_SECONDS
                if shadow.briefed is None or any(run.unanswered for run in shadow.runs.values()):
                    shadow.calls += 1
                    calls.append(Outgoing(address, CallShadow()))
        return calls
