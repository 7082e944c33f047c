#!/usr/bin/env python3
"""compress.py METHOD LEVEL RESULTS: compresses the standard library's modules, and notes size and time."""

import importlib
import sys
import time
from pathlib import Path

method, level, results = sys.argv[1:]
text = b"".join(path.read_bytes() for path in sorted(Path(importlib.__file__).parents[1].glob("*.py")))
began = time.process_time()
options = {"preset" if method == "lzma" else "compresslevel": int(level)}
size = len(importlib.import_module(method).compress(text, **options))
with open(results, "a") as file:
    print(
        f"{size / len(text):.1%} of the size in {time.process_time() - began:.2f} s: {method} -{level}",
        file=file,
    )
