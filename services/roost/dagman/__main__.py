import roost.runtime.prelude  # noqa: F401
from roost.dagman.service import ACCEPTS, serve
from roost.formats.settings.workflows import WorkflowSettings
from roost.runtime.daemon import run_daemon

run_daemon(serve, WorkflowSettings, ACCEPTS)
