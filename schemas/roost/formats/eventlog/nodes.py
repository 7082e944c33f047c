"""The events of a parallel job's nodes, and of a DAG node's POST script."""

from roost.formats.eventlog.jobs import Event, Executing, Terminated, ending_attributes, ending_line
from roost.formats.eventlog.text import Attributes, line


class NodeExecuting(Executing, frozen=True):
    number = 14
    ad_type = "NodeExecuteEvent"
    node: int = 0

    def body(self) -> str:
        return f"Node {self.node} {self._placement()}"

    def attributes(self) -> Attributes:
        return {**super().attributes(), "Node": self.node}


class NodeTerminated(Terminated, frozen=True):
    number = 15
    ad_type = "NodeTerminatedEvent"
    node: int = 0

    def body(self) -> str:
        return f"Node {self.node} terminated.\n{self._account('Node')}"

    def attributes(self) -> Attributes:
        return {**super().attributes(), "Node": self.node}


class PostScriptTerminated(Event, frozen=True):
    number = 16
    ad_type = "PostScriptTerminatedEvent"
    exit_code: int = 0
    signal: int | None = None  # if set, the exit code means nothing
    dag_node: str = ""

    def body(self) -> str:
        node = f"    DAG Node: {line(self.dag_node)}\n" if self.dag_node else ""
        return f"POST Script terminated.\n{ending_line(self.exit_code, self.signal)}{node}"

    def attributes(self) -> Attributes:
        return {**ending_attributes(self.exit_code, self.signal), "DAGNodeName": self.dag_node}
