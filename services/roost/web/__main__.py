import signal
import sys

import msgspec

from roost.web.server import Options, serve
from roost.wire.errors import RoostError

# A shell starts a background command with this ignored, and uvicorn would heed it only once it is serving.
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    serve(msgspec.json.decode(sys.argv[1], type=Options))
except KeyboardInterrupt:
    sys.exit(130)
except (RoostError, OSError) as error:
    sys.exit(f"roost: {error}")
