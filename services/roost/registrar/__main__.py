import roost.runtime.prelude  # noqa: F401
from roost.formats.settings.registry import RegistrySettings
from roost.registrar.service import ACCEPTS, serve
from roost.runtime.daemon import run_daemon

run_daemon(serve, RegistrySettings, ACCEPTS)
