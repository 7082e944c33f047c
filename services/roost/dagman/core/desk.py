"""What one pass has decided: the events to commit, and what to say once they are."""

from collections import defaultdict

from roost.dagman.core.events import Event, apply
from roost.dagman.core.state import Workflows
from roost.wire.addresses import SCHEDD
from roost.wire.bus import Outgoing
from roost.wire.execution import AttemptStatus, Report
from roost.wire.jobs import Attributes
from roost.wire.queue import RemoveJobs, Selection, Target
from roost.wire.tracking import AnnotateWorkflows, KeepBack, TrackClusters


class Desk:
    def __init__(self, state: Workflows, now: float) -> None:
        self.state = state
        self.now = now
        self.uncommitted: list[Event] = []
        # False while all that is uncommitted would be learnt again after a crash.
        self.must_commit = False
        self._clear()

    def record(self, event: Event, relearnable: bool = False) -> None:
        apply(self.state, event)
        self.uncommitted.append(event)
        self.must_commit |= not relearnable

    def for_schedd(self, inventory: bool) -> list[Outgoing]:
        messages = [
            AnnotateWorkflows(self.annotations) if self.annotations else None,
            Report([*self.statuses.values()], [] if inventory else None)
            if self.statuses or inventory
            else None,
            *(RemoveJobs(Selection([*map(Target, ids)]), reason) for reason, ids in self.removals.items()),
            *(
                KeepBack([cluster for cluster, own in self.kept_back.items() if own == kept], kept)
                for kept in set(self.kept_back.values())
            ),
            TrackClusters(self.tracked) if self.tracked else None,
        ]
        self._clear()
        return [Outgoing(SCHEDD, message) for message in messages if message]

    def _clear(self) -> None:
        self.statuses: dict[int, AttemptStatus] = {}
        self.annotations: dict[int, Attributes] = {}
        self.removals: defaultdict[str, list[int]] = defaultdict(list)
        # Only the last word on each cluster counts.
        self.kept_back: dict[int, bool] = {}
        self.tracked: list[int] = []
