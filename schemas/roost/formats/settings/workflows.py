"""The dagman service's settings. Those of one DAG are read with it, on its submit host."""

from roost.formats.config import Config
from roost.formats.dag.settings import Options, read_settings
from roost.formats.errors import FormatError
from roost.wire.message import Record


class WorkflowSettings(Record, frozen=True):
    # Finished DAGs are kept, for `dag status` and `dag rerun`, while they have this many nodes in all.
    history_nodes: int = 500_000


def read_workflow_settings(config: Config) -> WorkflowSettings:
    read_settings(None, Options(), {}, config)  # checks them, and counts them as read
    nodes = config.integer("DAGMAN_HISTORY_NODES")
    if nodes is not None and nodes < 0:
        raise FormatError("DAGMAN_HISTORY_NODES cannot be negative", config.location("DAGMAN_HISTORY_NODES"))
    return WorkflowSettings() if nodes is None else WorkflowSettings(nodes)
