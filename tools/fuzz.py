"""Coverage-guided fuzzing of one parser: `python -m tools.fuzz LANGUAGE [SECONDS]`. It needs `atheris`.

Prints each distinct failure, with the text that caused it, and exits non-zero if there was one.
"""

import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["roost"]):
    from tests.input.languages import LANGUAGES, confined

_SLOW_SECONDS = 2


def main(name, seconds=60):
    language, failures, deadline = LANGUAGES[name], set(), time.monotonic() + float(seconds)
    runs = 0

    def attempt(data):
        nonlocal runs
        text, began = data.decode(errors="ignore"), time.process_time()
        runs += 1
        try:
            language.read(text)
            assert time.process_time() - began < _SLOW_SECONDS, "too slow"
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = next(
                f for f in reversed(frames) if "/roost/" in f.filename or f is frames[min(2, len(frames) - 1)]
            )
            if (key := (place.filename, place.lineno, type(error))) not in failures:
                failures.add(key)
                print(f"{name}: {error!r:.150} at {place.filename}:{place.lineno} for {text!r}", flush=True)
        if time.monotonic() > deadline:
            print(f"{name}: {runs:,} texts, {len(failures)} distinct failures", flush=True)
            folder.cleanup()
            os._exit(bool(failures))

    folder = tempfile.TemporaryDirectory()
    os.chdir(folder.name)
    (corpus := Path(".corpus")).mkdir()
    for number, sample in enumerate(language.samples):
        (corpus / str(number)).write_text(sample)
    with confined():
        atheris.Setup([sys.argv[0], str(corpus), "-max_len=600", "-timeout=30", "-verbosity=0"], attempt)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
