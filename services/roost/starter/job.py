"""What a job's ad says about running it."""

import errno
import os
import re
import signal
from functools import cached_property

from roost.formats.errors import FormatError
from roost.formats.late import LATE_MARKER
from roost.formats.submit.values import JAVA
from roost.formats.transfers import MatchedJob, Transfers
from roost.runtime.processes import BOOT_ID
from roost.starter import account
from roost.starter.ads import KeptAd
from roost.starter.environment import environment_of
from roost.wire.jobs import LOCAL_SLOT, End, Ending, Eviction, HoldCode, VacateCode
from roost.wire.starter import Describe, Plugin, Run

_MAX_REASON_CHARACTERS = 2000
_BROUGHT_FROM_AFAR = re.compile(r"://|(?:^|,)\s*\.\./")


class JobError(Exception):
    """The job cannot go on, and is to be held."""

    def __init__(self, code: HoldCode, doing: str, cause: Exception | None = None, subcode: int = 0) -> None:
        number = (cause.errno if isinstance(cause, OSError) else errno.EINVAL if cause else subcode) or 0
        detail = cause.strerror if isinstance(cause, OSError) and cause.strerror else cause
        reason = f"{doing}: {detail}" if detail else doing
        # A file's name need not be UTF-8, but a message must be.
        reason = reason.encode(errors="replace").decode()[:_MAX_REASON_CHARACTERS]
        super().__init__(reason)
        self.ending = Ending(End.FAILED, reason=reason, code=int(code), subcode=number)


class Job(MatchedJob):
    # With `docker://` before it if it is Docker's. Empty for a job that runs in no container.
    image = ""
    # Docker or Podman, as against Apptainer.
    uses_engine = False
    sandboxed = False
    # Whether they go through the shadow.
    relays_streams = False

    def __init__(self, run: Run, ad: KeptAd, description: Describe, marker: str) -> None:
        self.lookup, self.machine_ad = ad.folded.get, description.ad
        self.run = run
        self.ad = ad
        self.equipment = description.equipment
        self.marker = marker

    def choose_means(self) -> None:
        """Sets the class's four attributes. JobError if the ad cannot be read."""
        if self.run.claim.slot != LOCAL_SLOT:
            if docker := self.text("dockerimage"):
                self.image = "docker://" + docker.removeprefix("docker://")
            else:
                self.image = self.text("containerimage") or self.text("singularityimage")
            self.uses_engine = self.image.startswith("docker://") and bool(self.equipment.engine)
            self.sandboxed = self._needs_sandbox()
        self.relays_streams = self.sandboxed or self._streams_are_elsewhere()

    @property
    def machine(self) -> str:
        return self.run.slot.partition("@")[2]

    @cached_property
    def transfers(self) -> Transfers:
        return Transfers(self)

    def _needs_sandbox(self) -> bool:
        should = self.text("shouldtransferfiles").upper()
        if should not in ("YES", "IF_NEEDED"):
            return False
        own, there = self.text("filesystemdomain"), self.machine_ad.get("FileSystemDomain")
        if should == "YES" or (own and there and own.lower() != str(there).lower()):
            return True
        # An engine mounts with root's rights, so it is never given a folder that a user named.
        return (account.is_assumed() and self.uses_engine) or self._relies_on_transfer()

    def _relies_on_transfer(self) -> bool:
        """Whether it would go wrong in its initialdir, where nothing is fetched, renamed or chmodded."""
        if self.lookup("transferoutputremaps") or self.lookup("outputdestination"):
            return True
        if self.lookup("transferinput") and _BROUGHT_FROM_AFAR.search(self.text("transferinput")):
            return True
        if self.lookup("transferexecutable") is False or self.lookup("jobuniverse") == JAVA:
            return False
        program = self.text("cmd")
        return not os.access(program, os.X_OK, effective_ids=True) and os.path.isfile(program)

    def _streams_are_elsewhere(self) -> bool:
        """Those of `roost run` may be on the submit host alone."""
        if self.lookup("streamslocalto") is None:
            return False
        here = BOOT_ID.strip() == self.text("streamslocalto")
        return not (here and os.path.isdir(os.path.dirname(self.text("out"))))

    @property
    def has_late_parts(self) -> bool:
        return LATE_MARKER.encode() in self.ad.text()

    def filled_in(self, text: str) -> str:
        try:
            return super().filled_in(text)
        except FormatError as error:
            raise JobError(HoldCode.CANNOT_START, error.cause) from None

    def succeeded(self, exit: Ending) -> bool:
        return exit.exit_code == (self.value("jobsuccessexitcode") or 0)

    def soft_signal(self, eviction: Eviction) -> int:
        special = "holdkillsig" if eviction.hold else "removekillsig" * (eviction.code == VacateCode.REMOVED)
        for key in (special, "killsig"):
            found = self.value(key)
            if isinstance(found, str):
                name = "SIG" + found.upper().removeprefix("SIG")
                found = (
                    int(found)
                    if found.isdecimal() and len(found) < 9
                    else signal.Signals.__members__.get(name)
                )
            if isinstance(found, int) and 0 < found < signal.NSIG:
                return found
        return signal.SIGTERM

    def environment(self, scratch: str, cwd: str) -> dict[str, str]:
        try:
            variables = environment_of(self.run, self.text("environment"), scratch, cwd)
        except FormatError as error:
            raise JobError(HoldCode.CANNOT_START, "cannot read the job's environment", error) from None
        variables[self.marker] = "1"
        return variables

    def transfer_urls(self, moves: list[tuple[str, str]], folder: str, upload: bool) -> None:
        # Slow to import, and few jobs need it.
        from roost.starter import urls

        own = {
            scheme: Plugin(f"{folder}/{os.path.basename(path)}")
            for scheme, path in self.transfers.plugins.items()
        }
        plugins, environment = self.equipment.plugins | own, self.environment(folder, folder)
        try:
            urls.transfer_urls([urls.Move(*move) for move in moves], upload, plugins, folder, environment)
        except urls.UrlError as error:
            code = HoldCode.OUTPUT_TRANSFER if upload else HoldCode.INPUT_TRANSFER
            doing = "cannot send an output to" if upload else "cannot fetch input"
            raise JobError(code, f"{doing} {error}", subcode=error.number) from None
