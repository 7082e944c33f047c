"""One round of one contender, inside its namespaces: NAME ROW... It prints a line of JSON for each figure."""

import json
import os
import sys
from importlib import import_module

# Some peers log to stdout.
figures = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
name, scale, *rows = sys.argv[1:]
contender = import_module(f"contenders.{name}_pool").Contender(float(scale))
for row, value in contender.measure(rows):
    print(json.dumps([row, value]), file=figures, flush=True)
