from roost.formats.eventlog import LogFormat
from roost.runtime.daemon import run_daemon
from roost.shadow.service import ACCEPTS, serve

run_daemon(serve, LogFormat, ACCEPTS)
