import roost.runtime.prelude  # noqa: F401
from roost.formats.settings.matching import MatchSettings
from roost.negotiator.service import ACCEPTS, serve
from roost.runtime.daemon import run_daemon

run_daemon(serve, MatchSettings, ACCEPTS)
