import roost.runtime.prelude  # noqa: F401
from roost.formats.settings.shadow import ShadowSettings
from roost.runtime.daemon import run_daemon
from roost.shadow.service import ACCEPTS, serve

run_daemon(serve, ShadowSettings, ACCEPTS)
