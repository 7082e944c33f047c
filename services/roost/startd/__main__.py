import roost.runtime.prelude  # noqa: F401
from roost.formats.settings.machine import MachineSettings
from roost.runtime.daemon import run_daemon
from roost.startd.service import ACCEPTS, serve

run_daemon(serve, MachineSettings, ACCEPTS)
