"""Hands letters to the pool's mail command. Those that wait for the same people go as one mail.

A letter is struck off only after its mail has gone, so a crash may repeat one and loses none.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from email.message import EmailMessage
from typing import NamedTuple

import structlog

from roost.formats.settings.queue import MailSettings
from roost.formats.units import counted
from roost.schedd.core.state import Letter

_LETTERS_AT_ONCE = 10_000
_LETTERS_SHOWN = 100
_PAUSE_SECONDS = 10.0
_TIMEOUT_SECONDS = 60.0
_RETRY_SECONDS = (1.0, 30.0, 300.0)

log = structlog.get_logger()


class Posted(NamedTuple):
    last: int


class Postman:
    def __init__(self, report: Callable[[Posted], None]) -> None:
        self._report = report
        self._round: asyncio.Task[None] | None = None
        self._taken = 0

    def collect(self, letters: list[Letter], settings: MailSettings) -> None:
        """The letters must have been committed."""
        if letters and letters[0].number > self._taken and (self._round is None or self._round.done()):
            batch = letters[:_LETTERS_AT_ONCE]
            self._taken = batch[-1].number
            self._round = asyncio.create_task(self._deliver(batch, settings))

    async def _deliver(self, letters: list[Letter], settings: MailSettings) -> None:
        bundles: dict[tuple[str, ...], list[Letter]] = {}
        for letter in letters if settings.command else ():
            if letter.to:
                bundles.setdefault((letter.owner, *letter.to), []).append(letter)
        mails = [compose(bundle, settings) for bundle in bundles.values()]
        for pause in (0.0, *_RETRY_SECONDS):
            await asyncio.sleep(pause if mails else 0)
            mails = [mail for mail in mails if not await _run(*mail)]
        if mails:
            log.error("gave up on mail", mails=len(mails))
        self._report(Posted(letters[-1].number))
        await asyncio.sleep(_PAUSE_SECONDS if bundles else 0)


def compose(letters: list[Letter], settings: MailSettings) -> tuple[list[str], bytes]:
    """The command and its input. Of users' text only checked addresses reach the command or a header."""
    to = [name if "@" in name else f"{name}@{settings.domain}" for name in letters[0].to]
    tally = ", ".join(f"{n:,} {what}" for what, n in Counter(letter.what for letter in letters).items())
    subject = (
        f"[Roost] {f'Job {letters[0].job}: {letters[0].what}' if len(letters) == 1 else f'Jobs: {tally}'}"
    )
    lines = []
    for letter in sorted(letters, key=lambda letter: letter.what == "succeeded")[:_LETTERS_SHOWN]:
        # Indented, and one line each: some mail commands obey a line that starts with a tilde or a dot.
        details = ("  " + "".join(c if c.isprintable() else " " for c in line) for line in letter.lines)
        lines += [f"Job {letter.job}: {letter.what}", *details, ""]
    if rest := len(letters[_LETTERS_SHOWN:]):
        lines.append(f"And {counted(rest, 'other')}; `roost history` lists them.")
    body = "\n".join(lines) + "\n"
    if not settings.takes_headers:
        return [*settings.command, "-s", subject, *to], body.encode()
    message = EmailMessage()
    message["From"] = settings.sender or f"roost@{settings.domain}"
    message["To"], message["Subject"], message["Auto-Submitted"] = ", ".join(to), subject, "auto-generated"
    message.set_content(body)
    return [*settings.command, "-i", *to], bytes(message)


async def _run(command: list[str], text: bytes) -> bool:
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    try:
        process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=nowhere, stderr=pipe)
    except OSError as error:
        log.error("cannot run the mail command", command=command[0], cause=str(error))
        return False
    try:
        _, complaint = await asyncio.wait_for(process.communicate(text), _TIMEOUT_SECONDS)
    except (OSError, RuntimeError) as error:
        complaint = repr(error).encode()
        if process.returncode is None:
            process.kill()
    if code := await process.wait():
        log.error("the mail command failed", code=code, cause=complaint[-500:].decode(errors="replace"))
    return not code
