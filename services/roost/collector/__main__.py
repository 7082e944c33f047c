import roost.runtime.prelude  # noqa: F401
from roost.collector.service import ACCEPTS, serve
from roost.runtime.daemon import run_daemon
from roost.wire.host import Pace

run_daemon(serve, Pace, ACCEPTS)
