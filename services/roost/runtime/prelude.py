"""A daemon's first import, which takes a fifth off its start-up."""

import gc
import sys

# Imports make many objects and hardly any garbage.
gc.set_threshold(20_000, 20, 100)
# structlog would import rich and pygments, only to colour tracebacks. No daemon uses them.
sys.modules["rich"] = None  # type: ignore[assignment]
