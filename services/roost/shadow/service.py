"""The shadow's shell. Its loop only hands work out, so that no log or transfer holds up another."""

import anyio
import anyio.to_thread
import structlog

from roost.formats.settings.shadow import ShadowSettings
from roost.runtime.daemon import Daemon, Reconfigured
from roost.runtime.inbox import Inbox
from roost.runtime.link import Connected
from roost.shadow.transfers import TransferDesk
from roost.shadow.workflows import Workflows
from roost.shadow.writer import LogWriter
from roost.wire.addresses import SCHEDD, Role
from roost.wire.bus import Envelope, Outgoing
from roost.wire.host import Ready, Stop
from roost.wire.joblog import ShadowReady, WriteLogs
from roost.wire.steps import CallShadow, Tasks
from roost.wire.transfer import Carry

ACCEPTS = {Role.SCHEDD: WriteLogs, Role.STARTD: Carry, Role.DAGMAN: Tasks | CallShadow}

log = structlog.get_logger()


async def serve(daemon: Daemon[ShadowSettings]) -> None:
    batches, desk, workflows = Inbox(), TransferDesk(daemon), Workflows(daemon)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_write_logs, daemon, batches, tasks.cancel_scope)
        tasks.start_soon(desk.run)
        tasks.start_soon(workflows.run)
        while True:
            for item in await daemon.inbox.take():
                match item:
                    case Envelope(sender, Carry() as request, reply_to) if reply_to:
                        desk.take(sender.name, request, reply_to)
                    case Envelope(_, WriteLogs() as batch) if batch.entries:
                        batches.put(batch)
                    case Envelope(_, Tasks() | CallShadow()) | Reconfigured():
                        workflows.take(item)
                    case Connected():
                        workflows.take(item)
                        await daemon.link.send([Outgoing(SCHEDD, ShadowReady())])
                        daemon.tell_master(Ready())
                    case Stop():
                        batches.put(item)
                    case Exception():
                        raise item


async def _write_logs(daemon: Daemon[ShadowSettings], batches: Inbox, service: anyio.CancelScope) -> None:
    """The service ends here, once the batches that came before the order to stop are written."""
    writer = LogWriter(daemon.folder)
    while True:
        for batch in await batches.take():
            if not isinstance(batch, WriteLogs):
                service.cancel()
                return
            try:
                confirmation = await anyio.to_thread.run_sync(writer.write, batch, daemon.settings)
            except OSError as error:
                log.error("cannot write a job log yet", cause=str(error))
                continue
            for path, cause in confirmation.failures.items():
                log.error("cannot write a job log", path=path, cause=cause)
            await daemon.link.send([Outgoing(SCHEDD, confirmation)])
