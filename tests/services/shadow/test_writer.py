import errno
import os

import pytest

from roost.formats.eventlog import LogFormat, Submitted
from roost.shadow.writer import LogWriter
from roost.wire.joblog import LogEntry, WriteLogs
from tests.pools import logged_events


def batch(path, numbers, queue_id="q"):
    return WriteLogs(queue_id, [LogEntry(n, str(path), Submitted(1, n, 0.0, "<h>")) for n in numbers])


def procs(path):
    return [int(job.split(".")[1]) for _, job in logged_events(path)]


def test_repeated_entries_are_written_once_and_a_new_queue_starts_afresh(tmp_path):
    log = tmp_path / "job.log"
    for numbers, queue_id in (([1, 2], "q"), ([1, 2, 5], "q"), ([5], "q"), ([1], "other")):
        assert LogWriter(tmp_path).write(batch(log, numbers, queue_id), LogFormat()).last == numbers[-1]
    assert procs(log) == [1, 2, 5, 1]


@pytest.mark.parametrize("written", [0, 30, 10**6])
def test_a_write_cut_short_at_any_point_is_completed(tmp_path, monkeypatch, written):
    log, write = tmp_path / "job.log", os.write

    def write_then_fail(descriptor, data):
        write(descriptor, data[:written])
        raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(os, "write", write_then_fail)
        LogWriter(tmp_path).write(batch(log, [1, 2]), LogFormat())
    LogWriter(tmp_path).write(batch(log, [1, 2, 3]), LogFormat())
    assert procs(log) == [1, 2, 3]


@pytest.mark.parametrize("kept", [0, 5, 40])
def test_an_intent_that_was_cut_short_leaves_the_one_before(tmp_path, monkeypatch, kept):
    log, writer = tmp_path / "job.log", LogWriter(tmp_path)
    for number in (1, 2):
        writer.write(batch(log, [number]), LogFormat())
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    writer.write(batch(log, [3]), LogFormat())
    for path, old in before.items():
        new = path.read_bytes()[:kept] if path.stem == "intent" else b""
        path.write_bytes(new + old[len(new) :])
    LogWriter(tmp_path).write(batch(log, [2, 3, 4]), LogFormat())
    assert procs(log) == [1, 2, 3, 4]


def test_a_log_that_cannot_be_written_is_reported_and_holds_up_no_other(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    paths = [tmp_path / "gone/job.log", pipe, tmp_path / "good.log"]
    entries = [batch(path, [n]).entries[0] for n, path in enumerate(paths)]
    confirmation = LogWriter(tmp_path).write(WriteLogs("q", entries), LogFormat())
    assert list(confirmation.failures) == [str(path) for path in paths[:2]]
    assert procs(paths[2]) == [2]
