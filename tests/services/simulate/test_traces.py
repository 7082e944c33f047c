import gzip
from collections import Counter

import pytest

from roost.formats.errors import FormatError
from roost.simulate import swf
from roost.simulate.workload import Room, prepare
from roost.wire.errors import RefusedError
from roost.wire.simulation import Hardware, Simulate

TRACE = """; Computer: one in Umeå
; MaxNodes: 3
; MaxProcs: 8

1 100  5  60 4 -1   -1  4 120 2048 1  7 1 -1 -1 -1 -1 -1
2 160 -1 9.5 2 -1 1024 -1  -1   -1 0 -1 1 -1 -1 -1 -1 -1 a site's own field
3 170  0  -1 1 -1   -1  1  60   -1 5  7 1 -1 -1 -1 -1 -1
1 100  5  30 4 -1   -1  4 120 2048 2  7 1 -1 -1 -1 -1 -1
"""
GOOD = "1 0 0 60 1 -1 -1 1 -1 -1 1 1 1 -1 -1 -1 -1 -1\n"


def read(path):
    left_out = Counter()
    return swf.machines_of(str(path)), list(swf.jobs_of(str(path), left_out)), left_out


def workload(path, text, machines, **options):
    path.write_text(text)
    left_out = Counter()
    return prepare(
        swf.jobs_of(str(path), left_out), machines, Simulate([], "", **options), left_out
    ), left_out


def test_a_trace_gives_its_machines_and_jobs_and_counts_what_it_cannot_replay(tmp_path):
    (path := tmp_path / "t.swf").write_text(TRACE)
    machines, (first, second), left_out = read(path)
    assert machines == [Hardware(2, 3), Hardware(1, 2)]
    assert first[:7] == (100, 60, "user7", Room(4, 8), None, 120, 5)
    assert second[:7] == (160, 9.5, "unknown", Room(2, 2), None, None, None)
    assert left_out.total() == 1


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("bom.swf", TRACE.encode("utf-8-sig")),
        ("crlf.swf", TRACE.replace("\n", "\r\n").encode()),
        ("cr.swf", TRACE.replace("\n", "\r").encode()),
        ("latin.swf", TRACE.encode("latin-1")),
        ("loose.swf", ("\n" + TRACE.replace("  ", "\t").replace("\n", " \n\n ").upper().rstrip()).encode()),
        ("T.SWF.GZ", gzip.compress(TRACE.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_trace_reads_the_same_however_it_was_saved(tmp_path, name, saved):
    (clean := tmp_path / "clean.swf").write_text(TRACE)
    (path := tmp_path / name).write_bytes(saved)
    assert read(path) == read(clean)


@pytest.mark.parametrize(
    ("name", "saved", "complaint"),
    [
        ("t.swf", GOOD, "no MaxProcs or MaxNodes; give --machines"),
        ("t.swf", "; MaxProcs: 163840\n", "over 10,000 machines"),
        ("t.swf", f"; MaxProcs: 1\n{GOOD}2 0 0 60\n", "t.swf:3: a job's line has 18 fields, and this has 4"),
        ("t.swf", "; MaxProcs: 1\n" + GOOD.replace("60", "1,5"), "t.swf:2: '1,5' is not a number"),
        ("t.swf", "; MaxProcs: 1\n" + GOOD.replace("60", "nan"), "'nan' is not a number"),
        ("t.swf", "; MaxProcs: 1\n" + GOOD.replace("60", "1e12"), "a time must be at most"),
        ("t.swf", "; MaxProcs: 1\n" + "0" * 2**21, "t.swf:2: this line is too long"),
        ("t.swf.gz", GOOD, "cannot read it: Not a gzipped file"),
    ],
    ids=range(8),
)
def test_a_bad_trace_is_refused_with_its_place(tmp_path, name, saved, complaint):
    (path := tmp_path / name).write_text(saved)
    with pytest.raises(FormatError, match=complaint):
        read(path)


def test_a_wide_job_takes_as_few_equal_nodes_as_fit_and_one_too_large_is_counted(tmp_path):
    text = "".join(f"1 0 0 60 {n} -1 -1 {n} -1 1024 1 1 1 -1 -1 -1 -1 -1\n" for n in (8, 12, 13, 16, 17))
    found, left_out = workload(tmp_path / "t", text, [Hardware(1, 8), Hardware(2, 4)])
    layouts = [(job.nodes, *job.need[:2]) for job in found.jobs]
    assert layouts == [(1, 8, 8), (3, 4, 4), (13, 1, 1), (4, 4, 4)]
    assert left_out == {"too large for these machines": 1}
    with pytest.raises(RefusedError, match="no job to replay; 5 too large"):
        workload(tmp_path / "t", text, [Hardware(1, 64, memory_mb=7)])


def test_a_window_starts_at_zero_and_a_limit_is_never_less_than_the_run(tmp_path):
    text = "".join(f"1 {100 * n} 0 60 1 -1 -1 1 {20 * n} -1 1 1 1 -1 -1 -1 -1 -1\n" for n in range(9))

    def replayed(**options):
        jobs = workload(tmp_path / "t", text, [Hardware(1, 1)], skip=2, jobs=3, **options)[0].jobs
        return [(job.submitted, job.limit_seconds) for job in jobs]

    assert replayed(load=4) == [(0, 60), (25, 60), (50, 80)]
    assert replayed(limits="exact") == [(0, 60), (100, 60), (200, 60)]
    assert replayed(limits="none") == [(0, None), (100, None), (200, None)]
