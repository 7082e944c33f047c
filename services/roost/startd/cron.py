"""STARTD_CRON: scripts whose output, `Name = value` lines, becomes attributes of the machine."""

import asyncio
import os
import re
import signal
import time
from contextlib import suppress
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

import structlog

from roost import classad
from roost.formats.errors import excerpt
from roost.formats.settings.machine import CronSettings
from roost.runtime.inbox import Inbox
from roost.runtime.processes import read_process
from roost.startd.core.state import Publication
from roost.wire.jobs import Attributes

MAX_ATTRIBUTES = 1000
MAX_TAGS = 256
# A script that exits at once is not started again at once.
_SHORTEST_PAUSE_SECONDS = 1.0
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\s*=(.*)", re.ASCII)

log = structlog.get_logger()


class Published(NamedTuple):
    script: str
    tag: str
    publication: Publication


class Cron:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._scripts: dict[str, _Script] = {}

    async def configure(self, wanted: list[CronSettings]) -> None:
        for name, script in list(self._scripts.items()):
            settings = script.settings
            if settings not in wanted or (settings.rerun_on_reconfig and script.task.done()):
                del self._scripts[name]
                script.task.cancel()
                await asyncio.wait([script.task])
            elif settings.signal_on_reconfig and script.process and script.process.returncode is None:
                with suppress(ProcessLookupError):
                    script.process.send_signal(signal.SIGHUP)
        for settings in wanted:
            if settings.name not in self._scripts:
                self._scripts[settings.name] = _Script(settings, self._inbox)


class _Script:
    def __init__(self, settings: CronSettings, inbox: Inbox) -> None:
        self.settings = settings
        self.process: asyncio.subprocess.Process | None = None
        self._inbox = inbox
        self._tags: set[str] = set()
        self._complaint = ""
        self.task = asyncio.create_task(self._repeat())

    async def _repeat(self) -> None:
        settings = self.settings
        periodic = settings.mode == "periodic"
        while True:
            began = time.monotonic()
            try:
                async with asyncio.timeout(
                    settings.period_seconds if periodic and settings.kill_when_late else None
                ):
                    await self._run()
            except TimeoutError:
                self._complain("it was killed, as it was still running when its period was over")
            except (OSError, ValueError) as error:
                self._complain(str(error))
            if settings.mode == "oneshot":
                return
            left = settings.period_seconds - (time.monotonic() - began)
            await asyncio.sleep(left if periodic else max(settings.period_seconds, _SHORTEST_PAUSE_SECONDS))

    async def _run(self) -> None:
        settings = self.settings
        process = await asyncio.create_subprocess_exec(
            *settings.command,
            stdin=DEVNULL,
            stdout=PIPE,
            cwd=settings.cwd,
            env=os.environ | settings.environment,
            start_new_session=True,
        )
        assert process.stdout is not None
        self.process = process
        try:
            ad: Attributes = {}
            ended_by_dash = False
            async for raw in process.stdout:
                line = raw.decode("utf-8-sig", errors="replace").strip()
                if line.startswith("-"):
                    self._publish(next(iter(line[1:].split()), ""), ad)
                    ad, ended_by_dash = {}, True
                elif line and not line.startswith("#"):
                    self._read(line, ad)
            if code := await process.wait():
                self._complain(f"it exited with {code}")
            # A script that fails without a word leaves its last attributes standing.
            if ad or not (ended_by_dash or code):
                self._publish("", ad)
        finally:
            # Once it has ended, a process with its pid is a stranger, and shows that its group has gone too.
            if process.returncode is None or not read_process(process.pid):
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            await process.wait()

    def _read(self, line: str, ad: Attributes) -> None:
        found = _ASSIGNMENT.fullmatch(line)
        if found is None:
            self._complain(f"expected Name = value, not {excerpt(line)}")
        elif len(ad) >= MAX_ATTRIBUTES:
            self._complain(f"it printed more than {MAX_ATTRIBUTES} attributes")
        else:
            try:
                ad[found[1]] = classad.parse(found[2].strip(), old_escapes=True)
            except classad.ParseError as error:
                self._complain(f"{excerpt(line)}: {error}")

    def _publish(self, tag: str, ad: Attributes) -> None:
        if tag not in self._tags and len(self._tags) >= MAX_TAGS:
            self._complain(f"it printed more than {MAX_TAGS} differently named ads")
            return
        self._tags.add(tag)
        slots = self.settings.slots
        prefixed = {}
        for name, value in ad.items():
            if name.lower() == "slotid" and isinstance(value, int):
                slots = [value]
            else:
                prefixed[self.settings.prefix + name] = value
        self._inbox.put(Published(self.settings.name, tag, Publication(slots, prefixed)))

    def _complain(self, cause: str) -> None:
        if cause != self._complaint:
            self._complaint = cause
            log.warning("trouble with a cron script", script=self.settings.name, cause=cause)
