"""An attempt's transfers, and what becomes of its sandbox when they fail."""

import math
import os
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from roost.formats.errors import FormatError
from roost.formats.transfers import from_wire
from roost.starter.cache import Cache
from roost.starter.door import Door, ShadowAwayError, ShadowLine
from roost.starter.emptying import Emptying, Listing, list_files
from roost.starter.filling import fill
from roost.starter.job import Job, JobError
from roost.starter.scratch import Scratch
from roost.starter.transfer import Outcome, Transfer
from roost.wire.jobs import End, Ending, HoldCode, VacateCode
from roost.wire.starter import Salvage, kept_name

# For so long a job keeps its slot while its shadow is away.
_PATIENCE_SECONDS = 600.0


class Shipping:
    def __init__(self, job: Job, scratch: Scratch, door: Door, leave_starter: Callable[[], None]) -> None:
        self._job = job
        self._scratch = scratch
        self._door = door
        self._leave_starter = leave_starter
        self._inputs: Listing = {}
        self._checkpoints = 0
        kept = job.run.kept
        self.folder = scratch.beside(kept_name(job.machine, kept.attempt)) if kept else scratch.path

    def fill(self) -> Transfer:
        cache = Cache(self._scratch.cache(), self._job.equipment.cache_bytes)
        return self._begin(HoldCode.INPUT_TRANSFER, lambda line: fill(self._job, self.folder, line, cache))

    def note_inputs(self, outcome: Outcome) -> None:
        """What came from a checkpoint is the job's own work, and goes back even if it stays as it is."""
        with suppress(OSError):
            self._inputs = list_files(self.folder)
        for name in outcome.restored:
            self._inputs.pop(from_wire(name), None)

    def save(self) -> Transfer:
        self._checkpoints += 1
        return self._begin(
            HoldCode.CHECKPOINT, lambda line: self._from(line).send_checkpoint(self._checkpoints)
        )

    def empty(self, only_streams: bool) -> Transfer:
        return self._begin(HoldCode.OUTPUT_TRANSFER, lambda line: self._from(line).send_results(only_streams))

    def _drop_inputs(self) -> None:
        """With none among them, all files at the top are new, and whoever delivers them need know no more."""
        if self._job.transfers.outputs is not None or not self._inputs:
            return
        files = list_files(self.folder)
        unchanged = {name for name, mark in files.items() if self._inputs.get(name) == mark}
        # An output may be a link to an input.
        needed = {mark for name, mark in files.items() if name not in unchanged}
        for name in unchanged.difference(map(os.path.basename, self._job.transfers.plugins.values())):
            if files[name] not in needed:
                os.unlink(os.path.join(self.folder, name))

    def salvage(self, exit: Ending) -> Salvage | None:
        """Readies the sandbox to be kept by the startd, should the starter die."""
        try:
            # A plugin may need any of the inputs, such as a token.
            if "://" in self._job.text("outputdestination") + self._job.text("transferoutputremaps"):
                return None
            self._drop_inputs()
        except (OSError, JobError):
            return None
        reason = "its starter died while sending its outputs"
        ending = replace(exit, kind=End.EVICTED, reason=reason, code=VacateCode.LOST, kept=True)
        return Salvage(kept_name(self._job.machine, self._job.run.attempt), ending)

    def keep(self, ending: Ending, advice: str) -> Ending:
        """Moves the sandbox out of the way of later jobs, and says so in the ending."""
        job = self._job
        try:
            self._drop_inputs()
            kept = self._scratch.keep(self.folder, kept_name(job.machine, job.run.attempt))
        except (OSError, JobError):
            return ending
        reason = f"{ending.reason}. Its files are kept on {job.machine}, in {kept}{advice}"
        return replace(ending, reason=reason, kept=True)

    def _from(self, line: ShadowLine) -> Emptying:
        return Emptying(self._job, self.folder, self._inputs, line)

    def _begin(self, code: HoldCode, work: Callable[[ShadowLine], Outcome]) -> Transfer:
        job = self._job
        machine_ad = job.machine_ad if job.has_late_parts else {}
        patience = math.inf if job.run.kept else _PATIENCE_SECONDS

        def run(transfer: Transfer) -> Outcome:
            try:
                return work(ShadowLine(self._door, transfer, job.run.attempt, machine_ad, patience))
            except ShadowAwayError:
                reason = f"its shadow has not answered for {_PATIENCE_SECONDS / 60:g} minutes"
                return Outcome(failure=Ending(End.EVICTED, reason=reason, code=VacateCode.LOST))
            except RecursionError:
                raise JobError(code, "cannot transfer the job's files: its folders nest too deeply") from None
            except (OSError, ValueError, FormatError) as error:
                raise JobError(code, "cannot transfer the job's files", error) from None

        transfer = Transfer(code, self._leave_starter)
        transfer.begin(run)
        if transfer.child:
            self._door.close()
        return transfer
