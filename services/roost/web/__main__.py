import sys

import msgspec

from roost.web.server import Options, serve
from roost.wire.errors import RoostError

try:
    serve(msgspec.json.decode(sys.argv[1], type=Options))
except KeyboardInterrupt:
    sys.exit(130)
except (RoostError, OSError) as error:
    sys.exit(f"roost: {error}")
