import os
import signal
import sys
import threading
import time
from concurrent.futures import as_completed, wait
from pathlib import Path

import pytest

from roost.client import CallLostError, Executor, FormatError, RefusedError
from tests.pools import until


@pytest.fixture
def executor(shared, monkeypatch):
    """Makes executors. They must leave no file and no job behind."""
    monkeypatch.chdir(shared.work)
    yield lambda **options: Executor(shared.home, **options)
    assert not list(shared.work.glob(".roost-calls-*"))
    until(lambda: not shared.sdk.jobs())


def test_closures_run_as_jobs_in_the_callers_folder(executor, shared, capsys):
    factor = 3
    with executor() as calls:
        here = calls.submit(
            lambda word, end: print(word, end=end) or (os.getcwd(), os.getpid()), "hi", end="!"
        )
        assert list(calls.map(lambda a, b: a * factor + b, range(7), range(9), chunksize=3)) == [
            *range(0, 28, 4)
        ]
        assert list(calls.map(abs, [])) == []
    folder, pid = here.result()
    assert (folder, capsys.readouterr().out) == (str(shared.work), "hi!")
    assert pid != os.getpid() and shared.ad(here.job)["ExitCode"] == 0
    with pytest.raises(RuntimeError, match="after shutdown"):
        calls.submit(abs, 1)


def test_a_function_that_travels_by_name_may_return_one_that_cannot(executor):
    with executor() as calls:
        assert calls.submit(eval, "lambda: 7", {}).result()() == 7
        assert list(calls.map(divmod, [7], [2])) == [(3, 1)]


def test_failures_come_back_as_exceptions(executor):
    class Odd(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} {second}")

    def throw(kind, *arguments):
        raise kind(*arguments)

    with executor() as calls:
        raised = calls.submit(throw, KeyError, "missing")
        odd = calls.submit(throw, Odd, "cannot", "travel")
        unpicklable = calls.submit(threading.Lock)
        killed = calls.submit(signal.raise_signal, signal.SIGKILL)
        assert len(list(as_completed([raised, odd, unpicklable, killed]))) == 4
    assert repr(raised.exception()) == "KeyError('missing')"
    assert "in throw" in str(raised.exception().__cause__)
    assert str(odd.exception()) == "Odd: cannot travel"
    assert "cannot pickle" in str(unpicklable.exception())
    with pytest.raises(CallLostError, match="killed by signal 9"):
        killed.result()


def test_with_file_transfer_a_call_needs_nothing_of_the_callers_folder(executor, shared):
    shared.write("helping.py", "def double(text): return text * 2")
    shared.write("data.txt", "ab")

    def work(blob):
        import helping

        Path("made.txt").write_text(helping.double(Path("data.txt").read_text()))
        return os.getcwd(), sys.modules["cloudpickle"].__file__, blob[::-1]

    blob = os.urandom(3_000_000)
    with executor(should_transfer_files="yes", transfer_input_files=["helping.py", "data.txt"]) as calls:
        *paths, reverse = calls.submit(work, blob).result()
    assert reverse == blob[::-1]
    assert all(os.path.join(paths[0], path).startswith(str(shared.home)) for path in paths)
    assert (shared.work / "made.txt").read_text() == "abab"


def test_cancelling_or_removing_ends_a_call(executor, shared):
    with executor(request_cpus=4) as calls:
        running, waiting, unsent = (calls.submit(time.sleep, 1000) for _ in range(3))
        assert unsent.cancel()
        until(lambda: running.running() and waiting.job)
        assert not running.cancel() and waiting.cancel()
        shared.until_status(waiting.job, 3)
        shared.sdk.remove(running.job, reason="for a test")
        assert not wait([running, waiting, unsent], 30).not_done
    with pytest.raises(CallLostError, match="for a test"):
        running.result()


def test_ctrl_c_removes_the_jobs(executor, shared):
    with pytest.raises(KeyboardInterrupt), executor() as calls:
        future = calls.submit(time.sleep, 1000)
        until(future.running)
        raise KeyboardInterrupt
    shared.until_status(future.job, 3)


def test_a_job_that_cannot_run_fails_its_future(executor):
    with pytest.raises(RefusedError, match="sets output itself"):
        executor(Output="x")
    with executor(python="/no/such/python") as calls:
        assert "/no/such/python" in str(calls.submit(abs, 1).exception())
    with executor(request_memory="lots and lots") as calls:
        assert isinstance(calls.submit(abs, 1).exception(), FormatError)
    with executor(should_transfer_files="yes", transfer_output_files="never-made") as calls:
        assert "was held" in str(calls.submit(abs, 1).exception())


@pytest.mark.slow
def test_calls_ride_out_the_loss_of_the_bus_and_the_schedd(executor, shared):
    with executor() as calls:
        results = calls.map(lambda n: time.sleep(0.2) or n * n, range(60))
        for role in ("nats", "schedd"):
            shared.kill(role)
        assert list(results) == [n * n for n in range(60)]


def test_max_workers_bounds_the_calls_in_the_queue(executor):
    def span(_):
        began = time.time()
        time.sleep(0.1)
        return began, time.time()

    with executor(max_workers=1) as calls:
        times = [moment for pair in calls.map(span, range(3)) for moment in pair]
    assert times == sorted(times)


def test_it_warns_when_no_machine_could_run_the_calls(executor, recwarn):
    with executor(request_cpus=999) as calls:
        future = calls.submit(abs, 1)
        until(lambda: any("No machine" in str(warning.message) for warning in recwarn))
        assert future.cancel()
