from roost.collector.service import ACCEPTS, serve
from roost.runtime.daemon import run_daemon
from roost.wire.message import Record

run_daemon(serve, Record, ACCEPTS)
