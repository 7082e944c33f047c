"""A job's life, as one table."""

from enum import IntEnum

from roost.wire.jobs import JobStatus


class Phase(IntEnum):
    """Stored by number."""

    IDLE = 0
    RUNNING = 1
    HOLDING = 2  # held, and still leaving its machine
    HELD = 3
    REMOVING = 4  # removed, and still leaving its machine
    REMOVED = 5
    COMPLETED = 6


class Trigger(IntEnum):
    START = 0
    REQUEUE = 1
    COMPLETE = 2
    HOLD = 3
    RELEASE = 4
    REMOVE = 5


TRANSITIONS: dict[Phase, dict[Trigger, Phase]] = {
    Phase.IDLE: {Trigger.START: Phase.RUNNING, Trigger.HOLD: Phase.HELD, Trigger.REMOVE: Phase.REMOVED},
    Phase.RUNNING: {
        Trigger.REQUEUE: Phase.IDLE,
        Trigger.COMPLETE: Phase.COMPLETED,
        Trigger.HOLD: Phase.HOLDING,
        Trigger.REMOVE: Phase.REMOVING,
    },
    Phase.HOLDING: {
        Trigger.REQUEUE: Phase.HELD,
        # It ended by itself before the hold reached it; running it again would run it twice.
        Trigger.COMPLETE: Phase.COMPLETED,
        Trigger.HOLD: Phase.HOLDING,
        Trigger.RELEASE: Phase.RUNNING,
        Trigger.REMOVE: Phase.REMOVING,
    },
    Phase.HELD: {Trigger.HOLD: Phase.HELD, Trigger.RELEASE: Phase.IDLE, Trigger.REMOVE: Phase.REMOVED},
    Phase.REMOVING: {Trigger.REQUEUE: Phase.REMOVED},
    Phase.REMOVED: {},
    Phase.COMPLETED: {},
}

FINISHED = frozenset(phase for phase, exits in TRANSITIONS.items() if not exits)

STATUS_OF = {
    Phase.IDLE: JobStatus.IDLE,
    Phase.RUNNING: JobStatus.RUNNING,
    Phase.HOLDING: JobStatus.HELD,
    Phase.HELD: JobStatus.HELD,
    Phase.REMOVING: JobStatus.REMOVED,
    Phase.REMOVED: JobStatus.REMOVED,
    Phase.COMPLETED: JobStatus.COMPLETED,
}
