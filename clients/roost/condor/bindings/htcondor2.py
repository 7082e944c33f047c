"""The part of HTCondor's `htcondor2` that workflow tools use."""

from roost.condor.actions import Action as JobAction
from roost.condor.bindings.joblog import JobEvent, JobEventLog, JobEventType
from roost.condor.bindings.schedd import (
    AdType,
    Collector,
    DaemonType,
    HTCondorException,
    Schedd,
    SubmitResult,
)
from roost.condor.bindings.submit import Submit
from roost.condor.version import platform, version
from roost.wire.jobs import JobStatus

__all__ = [
    "AdType",
    "Collector",
    "DaemonType",
    "HTCondorException",
    "JobAction",
    "JobEvent",
    "JobEventLog",
    "JobEventType",
    "JobStatus",
    "Schedd",
    "Submit",
    "SubmitResult",
    "platform",
    "version",
]
