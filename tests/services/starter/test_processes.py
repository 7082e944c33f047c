import signal
import subprocess

from roost.runtime.processes import read_process, signal_each


def test_a_pid_that_has_gone_to_another_process_is_not_signalled():
    with subprocess.Popen(["sleep", "60"]) as child:
        process = read_process(child.pid)
        signal_each([process._replace(start_ticks=process.start_ticks - 1)], signal.SIGKILL)
        signal_each([process], signal.SIGTERM)
        assert child.wait() == -signal.SIGTERM
