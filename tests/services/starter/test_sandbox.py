import errno
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from roost.wire.jobs import End, Eviction, Haste, HoldCode, VacateCode

SANDBOX = {"ShouldTransferFiles": "YES"}
LIST = "find . -type f ! -name '.*.ad' | LC_ALL=C sort"
LARGE = 3 * 2**20


def put(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def contents(root):
    found = {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}
    return {name: text for name, text in found.items() if name not in ("out", "err")}


@pytest.fixture
def site():
    released = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/slow":
                released.wait(20)
            self.send_response(404 if self.path == "/absent" else 200)
            self.send_header("Content-Length", "99" if self.path == "/short" else "6")
            self.end_headers()
            self.wfile.write(b"served")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        released.set()
        server.shutdown()


@pytest.mark.parametrize("should", ["NO", "IF_NEEDED"])
def test_without_transfer_a_job_runs_in_its_initial_directory(rig, should):
    assert rig.output("pwd", ShouldTransferFiles=should) == f"{rig.iwd}\n"


def test_the_executable_and_inputs_go_in_and_only_new_or_changed_files_come_back(rig):
    script = f"#!/bin/sh\n{LIST}; echo more >> changed; echo new > new; mkdir sub; touch sub/ignored\n"
    given = {"bin/run.sh": script, "data/same": "same", "data/changed": "old "}
    put(rig.iwd, given)
    ending = rig.run(Cmd=f"{rig.iwd}/bin/run.sh", TransferInput="data/same, data/changed", **SANDBOX)
    assert ending.exit_code == 0
    assert (rig.iwd / "out").read_text().split() == ["./changed", "./run.sh", "./same"]
    assert contents(rig.iwd) == given | {"changed": "old more\n", "new": "new\n"}


@pytest.mark.parametrize(
    ("ad", "expected"),
    [
        ({"TransferInput": "a/b"}, ["b/c/two", "b/one"]),
        ({"TransferInput": "a/b/"}, ["c/two", "one"]),
        ({"TransferInput": "a/b/one,a/b/one"}, ["one"]),
        ({"TransferInput": "a/b/c/two", "PreserveRelativePaths": True}, ["a/b/c/two"]),
        ({"TransferInput": "file://{iwd}/a/b/one"}, ["one"]),
        ({"In": "a/b/one"}, ["one"]),
    ],
)
def test_inputs_are_laid_out_as_htcondor_would(rig, ad, expected):
    put(rig.iwd, {"a/b/one": "1", "a/b/c/two": "2"})
    ad = {name: value.format(iwd=rig.iwd) if isinstance(value, str) else value for name, value in ad.items()}
    assert rig.output(LIST, **ad, **SANDBOX).split() == [f"./{name}" for name in expected]


@pytest.mark.parametrize(
    ("ad", "expected"),
    [
        ({"TransferOutput": ""}, []),
        ({"TransferOutput": "d/e/deep,out"}, ["deep"]),
        ({"TransferOutput": "d"}, ["d/e/deep"]),
        ({"TransferOutput": "d/"}, ["e/deep"]),
        ({"TransferOutput": "d/e/deep", "PreserveRelativePaths": True}, ["d/e/deep"]),
        ({"TransferOutputRemaps": "top = results/first"}, ["results/first"]),
        ({"TransferOutputRemaps": "top = results/"}, ["results/top"]),
        ({"TransferOutput": "d/e,top", "TransferOutputRemaps": "d/e=x; top=/dev/null"}, ["x/deep"]),
        ({"WhenToTransferOutput": "ON_SUCCESS"}, ["top"]),
        ({"WhenToTransferOutput": "ON_SUCCESS", "JobSuccessExitCode": 1}, []),
    ],
)
def test_outputs_are_laid_out_as_htcondor_would(rig, ad, expected):
    assert rig.run("mkdir -p d/e; touch top d/e/deep", **ad, **SANDBOX).kind is End.EXITED
    assert sorted(contents(rig.iwd)) == expected


def test_large_files_go_both_ways(rig):
    put(rig.iwd, {"small": "s", "large": "x" * LARGE})
    assert rig.run("cat large small > both", TransferInput="small,large", **SANDBOX).exit_code == 0
    assert (rig.iwd / "both").read_text() == "x" * LARGE + "s"


def test_a_url_is_downloaded(rig, site):
    assert rig.output("cat data.txt", TransferInput=f"{site}/a/data.txt?v=1", **SANDBOX) == "served"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("absent", "No such file"),
        ("{site}/absent", "404"),
        ("{site}/short", "93 bytes"),
        ("osdf:///data", "osdf://"),
        ("loop", "leads back"),
    ],
)
def test_an_input_that_cannot_be_fetched_holds_the_job_before_it_runs(rig, site, name, words):
    (rig.iwd / "loop").mkdir()
    (rig.iwd / "loop" / "again").symlink_to(".")
    ending = rig.run(f"touch {rig.iwd}/ran", TransferInput=name.format(site=site), **SANDBOX)
    assert (ending.kind, ending.code) == (End.FAILED, HoldCode.INPUT_TRANSFER)
    assert words in ending.reason and not (rig.iwd / "ran").exists()


def test_an_eviction_does_not_wait_for_a_download(rig, site):
    rig.begin("true", TransferInput=f"{site}/slow", **SANDBOX)
    rig.steer(eviction=Eviction(Haste.SOFT, "gone", VacateCode.REMOVED), vacate_seconds=600)
    progress = rig.end()
    assert (progress.ending.kind, progress.launch) == (End.EVICTED, None)


@pytest.mark.parametrize("size", [1, LARGE])
def test_when_an_output_is_missing_the_rest_come_back_and_the_sandbox_is_kept(rig, size):
    script = f"head -c {size} /dev/zero > made; echo weeks > unlisted"
    ending = rig.run(script, TransferOutput="made,absent", **SANDBOX)
    assert (ending.kind, ending.code, ending.subcode) == (End.FAILED, HoldCode.OUTPUT_TRANSFER, errno.ENOENT)
    assert (rig.iwd / "made").stat().st_size == size
    assert rig.output(LIST, **SANDBOX) == ""
    kept = Path(re.search(r"kept in (.*)", ending.reason)[1])
    assert (kept / "unlisted").read_text() == "weeks\n"


def test_an_evicted_job_sends_nothing_back(rig):
    rig.begin(f"touch partial; echo $$ > {rig.iwd}/pids; sleep 60", **SANDBOX)
    rig.pids(1)
    rig.steer(eviction=Eviction(Haste.SOFT, "", VacateCode.USER), vacate_seconds=60)
    assert rig.end().ending.kind is End.EVICTED
    assert not (rig.iwd / "partial").exists()
