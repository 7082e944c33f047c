"""A worker's right to go on running jobs while it is out of touch with the schedd.

Only durations travel, so no two clocks need agree. A worker that never renews holds no lease, and its
jobs are never given up; that is how a pool on one host may sleep.
"""

import math
from typing import Annotated

import msgspec

from roost.classad import Attribute
from roost.wire.jobs import AttemptId
from roost.wire.message import Message

# For a job with no JobLeaseDuration. One of 0 never expires.
DEFAULT_LEASE_SECONDS = 2400.0
MAX_EXTENSION_SECONDS = 30 * 86400


def lease_seconds(duration: Attribute | None) -> float:
    """Given a job's JobLeaseDuration. Only a plain number counts, so that both ends must agree."""
    if not isinstance(duration, int | float) or not duration >= 0:
        return DEFAULT_LEASE_SECONDS
    return duration or math.inf


class RenewLease(Message, frozen=True):
    """From a startd: on connecting, on the schedd's RollCall, and with each heartbeat, busy or not."""

    # On the startd's CLOCK_BOOTTIME. The schedd only hands it back.
    sent_at: float


class LeaseRenewed(Message, frozen=True):
    """These attempts, and any that start later, may run until sent_at + extra_seconds + their own lease.

    It follows the orders that it takes account of, so any other attempt on the machine has been given up.
    """

    sent_at: float
    attempts: list[AttemptId]
    extra_seconds: float = 0.0


class ExtendLeases(Message, frozen=True):
    """No lease starts to run out for so long. An extension is never shortened; 0 only asks how it stands."""

    seconds: Annotated[float, msgspec.Meta(ge=0, le=MAX_EXTENSION_SECONDS)]


class LeasesExtended(Message, frozen=True):
    seconds_left: float
    # Machines with jobs that have not renewed since the request.
    silent_machines: list[str] = []
