import roost.runtime.prelude  # noqa: F401
from roost.formats.settings.queue import QueueSettings
from roost.runtime.daemon import run_daemon
from roost.schedd.service import ACCEPTS, serve

run_daemon(serve, QueueSettings, ACCEPTS)
