"""The shadow's shell."""

import anyio.to_thread
import structlog

from roost.formats.eventlog import LogFormat
from roost.runtime.daemon import Daemon
from roost.runtime.link import Connected
from roost.shadow.writer import LogWriter
from roost.wire.addresses import SCHEDD, Role
from roost.wire.bus import Envelope, Outgoing
from roost.wire.host import Ready, Stop
from roost.wire.joblog import ShadowReady, WriteLogs

ACCEPTS = {Role.SCHEDD: WriteLogs}

log = structlog.get_logger()


async def serve(daemon: Daemon[LogFormat]) -> None:
    writer = LogWriter(daemon.folder)
    while True:
        for item in await daemon.inbox.take():
            match item:
                case Envelope(_, WriteLogs() as batch) if batch.entries:
                    try:
                        confirmation = await anyio.to_thread.run_sync(writer.write, batch, daemon.settings)
                    except OSError as error:
                        log.error("cannot write a job log yet", cause=str(error))
                        continue
                    for path, cause in confirmation.failures.items():
                        log.error("cannot write a job log", path=path, cause=cause)
                    await daemon.link.send([Outgoing(SCHEDD, confirmation)])
                case Connected():
                    await daemon.link.send([Outgoing(SCHEDD, ShadowReady())])
                    daemon.tell_master(Ready())
                case Stop():
                    return
