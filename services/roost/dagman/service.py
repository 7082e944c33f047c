"""Dagman's shell."""

from roost.formats.settings.workflows import WorkflowSettings
from roost.runtime.daemon import Daemon
from roost.wire.addresses import Role
from roost.wire.execution import Orders, RollCall
from roost.wire.host import Ready, Stop
from roost.wire.tracking import ClusterStates

ACCEPTS = {Role.SCHEDD: Orders | RollCall | ClusterStates}


async def serve(daemon: Daemon[WorkflowSettings]) -> None:
    daemon.tell_master(Ready())
    while not any(isinstance(item, Stop) for item in await daemon.inbox.take()):
        pass
