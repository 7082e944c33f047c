"""A daemon's first import, which takes a fifth off its start-up."""

import gc
import sys

# Imports make many objects and hardly any garbage. A collection stalls the service for a microsecond an
# object, so the young ones are kept small, and a full one waits for millions more.
gc.set_threshold(10_000, 1, 200)
# structlog would import rich and pygments, only to colour tracebacks. No daemon uses them.
sys.modules["rich"] = None  # type: ignore[assignment]
