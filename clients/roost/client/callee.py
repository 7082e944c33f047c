"""What an Executor's job runs: the call comes on stdin, and its outcome leaves on stdout.

It travels to the worker in a zip file with cloudpickle, so it may import nothing of Roost's.
"""

import os
import pickle
import sys
from contextlib import suppress


def main() -> None:
    version, path, call = pickle.load(sys.stdin.buffer)
    if version != sys.version_info[:2]:
        sys.exit(f"the call needs Python {version[0]}.{version[1]}, and {sys.executable} is {sys.version}")
    sys.path += [os.getcwd(), *path]
    with open(os.dup(1), "wb") as reply, open(os.memfd_create("printed"), "rb") as printed:
        os.dup2(printed.fileno(), 1)
        try:
            function, arguments, keywords = pickle.loads(call)
            outcome, trace = _pickled(function(*arguments, **keywords)), ""
        except BaseException as error:
            import traceback  # each job pays for what is imported

            trace = traceback.format_exc()
            try:
                pickle.loads(outcome := _pickled(error))
            except Exception:
                outcome = pickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))
        sys.stdout.flush()
        printed.seek(0)
        pickle.dump((outcome, trace, printed.read()), reply)


def _pickled(value: object) -> bytes:
    """Importing cloudpickle takes half of a short call. It is loaded if anything came by value."""
    if "cloudpickle" not in sys.modules:
        with suppress(Exception):
            return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    import cloudpickle  # type: ignore[import-untyped]

    return cloudpickle.dumps(value)  # type: ignore[no-any-return]


if __name__ == "__main__":
    main()
