"""Text from files and commands, within limits."""

import os
from contextlib import suppress
from pathlib import Path

from roost.formats.errors import FormatError, Location, excerpt
from roost.formats.macros import limits
from roost.formats.macros.table import Macros

_USUAL_BYTES = 1 << 16


def read_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            # Room for as much as is asked for is set aside first, and most files are small.
            data = file.read(first := min(_USUAL_BYTES, limits.MAX_SOURCE_BYTES))
            data += file.read(limits.MAX_SOURCE_BYTES + 1 - first) if len(data) == first else b""
    except OSError as error:
        raise FormatError(f"cannot read {path}: {error.strerror}") from None
    return _decode(data, str(path))


def run_command(command: str, macros: Macros) -> str:
    """What the command prints. It runs without a shell, in the macros' folder and environment."""
    # Few files run commands, and these are slow to import.
    import shlex
    import subprocess
    import threading

    try:
        words = shlex.split(command)
        if not words:
            raise ValueError("the command is empty")
        process = subprocess.Popen(
            words,
            cwd=macros.cwd,
            env=macros.environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise FormatError(f"cannot run {excerpt(command)}: {error}") from None

    def kill() -> None:
        # The whole group, as a child would hold the pipe open.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, 9) if hasattr(os, "killpg") else process.kill()

    def expire() -> None:
        expired.set()
        kill()

    expired = threading.Event()
    timer = threading.Timer(limits.MAX_COMMAND_SECONDS, expire)
    with process:
        assert process.stdout is not None
        timer.start()
        try:
            text = _decode(process.stdout.read(limits.MAX_SOURCE_BYTES + 1), f"output of {words[0]}")
            status = process.wait()
        except BaseException:
            kill()
            raise
        finally:
            timer.cancel()
    if expired.is_set():
        raise FormatError(f"{excerpt(command)} did not finish in {limits.MAX_COMMAND_SECONDS} seconds")
    if status:
        raise FormatError(f"{excerpt(command)} failed with status {status}")
    return text


def _decode(data: bytes, source: str) -> str:
    if len(data) > limits.MAX_SOURCE_BYTES:
        raise FormatError(f"{source} is larger than {limits.MAX_SOURCE_BYTES >> 20} MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FormatError("this is not UTF-8 text; save it as UTF-8", Location(source, line)) from None
