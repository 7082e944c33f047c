"""The dagman service's settings. Those of one DAG are read with it, on its submit host."""

from roost.formats.config import Config
from roost.formats.dag.settings import Options, read_settings
from roost.formats.settings.matching import DEFAULT_REQUESTS_PER_SECOND, amount, request_rate
from roost.wire.message import Record


class WorkflowSettings(Record, frozen=True):
    # Finished DAGs are kept, for `dag status` and `dag rerun`, while they have this many nodes in all.
    history_nodes: int = 500_000
    requests_per_second: float = DEFAULT_REQUESTS_PER_SECOND


def read_workflow_settings(config: Config) -> WorkflowSettings:
    read_settings(None, Options(), {}, config)  # checks them, and counts them as read
    nodes = amount(config, "DAGMAN_HISTORY_NODES", WorkflowSettings().history_nodes)
    return WorkflowSettings(int(nodes), request_rate(config))
