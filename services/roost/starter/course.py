"""The stages of one attempt, and which follows which. Each has one child that leads it, or none."""

import enum
import os
import signal
import time
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from roost.runtime.disks import is_full
from roost.starter.ads import KeptAd
from roost.starter.cgroup import Cgroup
from roost.starter.containers import Enclosure, enclosure_of
from roost.starter.door import Door
from roost.starter.job import Job, JobError
from roost.starter.meter import Meter
from roost.starter.scratch import Scratch, discard
from roost.starter.shipping import Shipping
from roost.starter.spawn import spawn, stream_paths
from roost.starter.transfer import Outcome, Transfer
from roost.starter.visits import Site, Visits
from roost.wire.execution import Launch
from roost.wire.jobs import End, Ending, Eviction, Haste, HoldCode, VacateCode
from roost.wire.starter import DISK_SUBCODE, MEMORY_SUBCODE, Salvage

_NO_EXIT = Ending(End.EXITED)
_ON_RELEASE = "; a release delivers them, and does not run the job again"


class Stage(enum.Enum):
    FILLING = enum.auto()
    # A container is being made.
    PREPARING = enum.auto()
    RUNNING = enum.auto()
    # A checkpoint is being sent.
    SAVING = enum.auto()
    EMPTYING = enum.auto()


class Fittings(NamedTuple):
    """What a starter has for all its jobs."""

    scratch: Scratch
    machine_ad: KeptAd
    door: Door
    visits: Visits
    cgroup: Cgroup | None
    # Closes, in a forked child, what is the starter's alone.
    leave_starter: Callable[[], None]
    # Stores the course's `cleanup` and `salvage`, which matter if the starter dies.
    write_logbook: Callable[[], None]


class Course:
    def __init__(self, job: Job, fittings: Fittings, meter: Meter) -> None:
        self.stage = Stage.RUNNING
        self.leader = 0
        self.launch: Launch | None = None
        self.site: Site | None = None
        self.ending: Ending | None = None
        self.eviction: Eviction | None = None
        # The eviction came before the stage could end by itself.
        self.cut_short = False
        # The job is being ended because its shell has.
        self.dismissed = False
        self.enclosure: Enclosure | None = None
        self.salvage: Salvage | None = None
        self._job = job
        self._fittings = fittings
        self._scratch = fittings.scratch
        self._meter = meter
        self._transfer: Transfer | None = None
        # How the job's process ended, and how the attempt ends if its files arrive.
        self._exit = self._verdict = _NO_EXIT

    @cached_property
    def _shipping(self) -> Shipping:
        return Shipping(self._job, self._scratch, self._fittings.door, self._fittings.leave_starter)

    def begin(self) -> None:
        self._guarded(self._begin)

    def go_on(self, status: int) -> None:
        """To be called, with the leader's wait status, once the starter has no descendant left."""
        self._guarded(self._go_on, status)

    def _guarded(self, step: Callable[..., None], *arguments: int) -> None:
        try:
            step(*arguments)
        except JobError as error:
            self.ending = error.ending
        except ValueError as error:
            self.ending = JobError(HoldCode.CANNOT_START, "cannot use the job's ad", error).ending
        except OSError as error:
            self.ending = JobError(
                HoldCode.CANNOT_START, f"cannot prepare {self._scratch.path}", error
            ).ending
            if not self.launch:
                self.ending = Ending(End.REFUSED, reason=self.ending.reason)

    def _begin(self) -> None:
        job, run = self._job, self._job.run
        job.choose_means()
        if run.kept:
            was = run.kept.ending
            self._exit = Ending(End.EXITED, was.exit_code, was.signal, was.core_dumped)
            if os.path.isdir(self._shipping.folder):
                self._empty(self._exit)
            else:
                self.ending = Ending(
                    End.LOST, reason=f"its kept files are gone from {job.machine}", code=VacateCode.LOST
                )
            return
        self._scratch.prepare(job.ad.text(), self._fittings.machine_ad.text())
        if cgroup := self._fittings.cgroup:
            cgroup.limit(run.memory_limit_mb, run.claim.resources.get("Cpus", 1))
        self.enclosure = enclosure_of(job, self._scratch.path)
        if job.sandboxed:
            self._move(Stage.FILLING, self._shipping.fill())
        else:
            self._prepare()

    def _move(self, stage: Stage, transfer: Transfer) -> None:
        self.stage, self._transfer = stage, transfer
        if transfer.child:
            self.leader = transfer.child
        else:
            self._go_on(0)

    def _go_on(self, status: int) -> None:
        transfer, self._transfer = self._transfer, None
        if transfer is None:
            return self._after_run(status) if self.stage is Stage.RUNNING else self._after_preparing(status)
        outcome = transfer.conclude(status)
        if status and (cgroup := self._fittings.cgroup):
            # If that was the kernel's doing, no job is to blame.
            cgroup.has_killed()
        if self.stage is Stage.FILLING:
            self._meter.received_bytes += outcome.moved_bytes
            return self._after_filling(outcome)
        self._meter.sent_bytes += outcome.moved_bytes
        return self._after_saving(outcome) if self.stage is Stage.SAVING else self._after_emptying(outcome)

    def _after_filling(self, outcome: Outcome) -> None:
        self.ending = self._evicted() if self.eviction else outcome.failure
        if not self.ending:
            self._shipping.note_inputs(outcome)
            self._prepare()

    def _prepare(self) -> None:
        assert self.enclosure is not None
        if self.enclosure.cleanup:
            self._fittings.write_logbook()
        if child := self.enclosure.prepare():
            self.stage, self.leader = Stage.PREPARING, child
        else:
            self._spawn()

    def _after_preparing(self, status: int) -> None:
        assert self.enclosure is not None
        try:
            self.enclosure.prepared(0 if self.eviction else status)
            if self.eviction:
                self.ending = self._evicted()
            else:
                self._spawn()
        finally:
            if self.stage is not Stage.RUNNING:
                self.enclosure.finish()

    def _spawn(self) -> None:
        job, run, enclosure = self._job, self._job.run, self.enclosure
        assert enclosure is not None
        streams = stream_paths(job, self._scratch.path, enclosure.cwd)
        stdin = self._fittings.visits.job_input(time.monotonic()) if job.lookup("inputfromclient") else None
        # After a checkpoint, here or elsewhere, its output goes on.
        resumed = run.attempt.number > 1 and job.lookup("successcheckpointexitcode") is not None
        afresh = not (self.launch or resumed or job.relays_streams)
        try:
            self.leader = spawn(enclosure.command(), enclosure.cwd, streams, afresh, stdin)
        finally:
            if stdin is not None:
                os.close(stdin)
        self.stage, self.site = Stage.RUNNING, Site(run.attempt.number, enclosure, streams)
        self.launch = self.launch or Launch(
            self.leader, run.slot, self._scratch.path, run.devices.get("GPUs", [])
        )

    def _after_run(self, status: int) -> None:
        assert self.enclosure is not None
        job, eviction, cgroup = self._job, self.eviction, self._fittings.cgroup
        self._meter.measure_disk()
        self._exit = exit = Ending(End.EXITED, 0) if self.dismissed else _exit_of(status)
        starved = self.enclosure.finish(None if self.cut_short else exit.exit_code)
        if ((cgroup and cgroup.has_killed()) or starved) and job.run.memory_limit_mb:
            self._meter.reach(job.run.memory_limit_mb * 1024)
            eviction, self.cut_short = out_of_memory(job, self._meter), True
        checkpointed = exit.exit_code is not None and exit.exit_code == job.value("successcheckpointexitcode")
        if eviction and self.cut_short and eviction.code == HoldCode.OUT_OF_RESOURCES:
            if job.run.memory_limit_mb:
                # Its exact peak is known only now.
                eviction = out_of_memory(job, self._meter)
            self._empty(_held(exit, eviction.code, eviction.subcode, eviction.reason), only_streams=True)
        elif eviction and (self.cut_short or checkpointed):
            in_good_order = exit.signal != signal.SIGKILL and eviction.code not in (
                VacateCode.REMOVED,
                VacateCode.LOST,
            )
            if job.sandboxed and in_good_order and (checkpointed or job.transfers.saves_on_eviction):
                self._move(Stage.SAVING, self._shipping.save())
            else:
                self.ending = self._evicted()
        elif checkpointed:
            self._move(Stage.SAVING, self._shipping.save()) if job.sandboxed else self._prepare()
        elif full := self._full_disk():
            self._on_full_disk(full)
        else:
            self._empty(exit)

    def _full_disk(self) -> str | None:
        """Programs overlook failed writes, so even a job that has succeeded may have lost output."""
        assert self.site is not None
        if self._job.sandboxed:
            return os.path.dirname(self._scratch.path) if is_full(self._scratch.path) else None
        out, err = self.site.streams["out"], self.site.streams["err"]
        if not (out or err):
            return None
        return next(filter(is_full, {path.rpartition("/")[0] or "/" for path in (out, err) if path}), None)

    def _on_full_disk(self, folder: str) -> None:
        job = self._job
        reason = f"the job {self._exit} while the disk with {folder} on {job.machine} was full"
        reason += ", so its output may be cut short"
        held = _held(self._exit, HoldCode.OUT_OF_RESOURCES, DISK_SUBCODE, reason)
        if job.sandboxed and job.succeeded(self._exit):
            self.ending = self._shipping.keep(held, _ON_RELEASE)
        else:
            self._empty(held, only_streams=True)

    def _after_saving(self, outcome: Outcome) -> None:
        failure = outcome.failure
        if outcome.lacking:
            reason = f"cannot save a checkpoint, as the job {outcome.lacking[0]}"
            failure = _held(self._exit, HoldCode.CHECKPOINT, outcome.lacking[1], reason)
        if self.eviction:
            ending = self._evicted()
            self.ending = replace(ending, reason=f"{ending.reason}; {failure.reason}") if failure else ending
        elif failure and failure.kind is End.FAILED:
            self.ending = failure
        else:
            # A shadow that is away is no reason to give up the work since the last checkpoint.
            self._prepare()

    def _empty(self, verdict: Ending, only_streams: bool = False) -> None:
        job, self._verdict = self._job, verdict
        if not (job.relays_streams or job.run.kept):
            self.ending = verdict
            return
        only_streams |= not (job.sandboxed or job.run.kept)
        only_streams |= job.text("whentotransferoutput").upper() == "ON_SUCCESS" and not job.succeeded(
            self._exit
        )
        self.cut_short = False
        if verdict.kind is End.EXITED and job.sandboxed:
            self.salvage = self._shipping.salvage(verdict)
            self._fittings.write_logbook()
        self._move(Stage.EMPTYING, self._shipping.empty(only_streams))

    def _after_emptying(self, outcome: Outcome) -> None:
        job, exit, failure = self._job, self._exit, outcome.failure
        self.ending = self._verdict
        if self._verdict.kind is not End.EXITED:
            return
        if failure and self.cut_short:
            assert self.eviction is not None
            self.ending = (
                self._evicted()
                if self.eviction.code == VacateCode.REMOVED
                else self._shipping.keep(self._evicted(), "")
            )
        elif failure and failure.kind is End.EVICTED:
            self.ending = self._shipping.keep(
                replace(exit, kind=End.EVICTED, reason=failure.reason, code=failure.code), ""
            )
        elif failure:
            reason = f"the job {exit}; {failure.reason}"
            self.ending = self._shipping.keep(_held(exit, failure.code, failure.subcode, reason), _ON_RELEASE)
        elif outcome.lacking and not job.succeeded(exit):
            self.ending = replace(exit, reason=outcome.lacking[0])
        elif outcome.lacking and job.run.kept:
            self.ending = Ending(End.LOST, reason=f"its last run {outcome.lacking[0]}", code=VacateCode.LOST)
        elif outcome.lacking:
            held = _held(
                exit,
                HoldCode.OUTPUT_TRANSFER,
                outcome.lacking[1],
                f"the job {exit}, but {outcome.lacking[0]}",
            )
            advice = "; a release runs it again, unless `roost edit` has put its TransferOutput right"
            self.ending = self._shipping.keep(held, advice)
        if job.run.kept and not self.ending.kept:
            discard(self._shipping.folder)

    def _evicted(self) -> Ending:
        eviction = self.eviction
        assert eviction is not None
        return replace(
            self._exit, kind=End.EVICTED, reason=eviction.reason, code=eviction.code, subcode=eviction.subcode
        )


def out_of_memory(job: Job, meter: Meter) -> Eviction:
    limit = job.run.memory_limit_mb
    peak_mb = -(-meter.peak_kib // 1024)
    peak = f"{peak_mb:,} MB of memory, over" if peak_mb > limit else "more memory than"
    reason = f"the job used {peak} the {limit:,} MB that it was given"
    reason += "; raise request_memory, or set retry_request_memory"
    return Eviction(Haste.FAST, reason, HoldCode.OUT_OF_RESOURCES, MEMORY_SUBCODE, hold=True)


def _held(exit: Ending, code: int, subcode: int, reason: str) -> Ending:
    return replace(exit, kind=End.FAILED, reason=reason, code=int(code), subcode=subcode)


def _exit_of(status: int) -> Ending:
    if os.WIFSIGNALED(status):
        return Ending(End.EXITED, signal=os.WTERMSIG(status), core_dumped=os.WCOREDUMP(status))
    return Ending(End.EXITED, exit_code=os.WEXITSTATUS(status))
