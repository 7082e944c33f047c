"""Dagman's core between a make-believe schedd and shadow, with a journal that it can be restarted from."""

from pathlib import Path

import msgspec

from roost.dagman.core.dagman import Dagman
from roost.dagman.core.events import Event, apply
from roost.dagman.core.state import Workflows
from roost.formats.dag import Options, read_dag
from roost.formats.settings.workflows import WorkflowSettings
from roost.wire import steps, tracking
from roost.wire import workflows as wire
from roost.wire.addresses import SCHEDD, Address, Role
from roost.wire.bus import Envelope
from roost.wire.execution import ClaimTerms, Orders, Report, Start
from roost.wire.jobs import AttemptId
from roost.wire.queue import RemoveJobs

ALICE, SHADOW = Address(Role.USER, "alice"), Address(Role.SHADOW, "alice")


class Stage:
    def __init__(self, folder, **settings):
        self.folder, self.settings, self.now = Path(folder), WorkflowSettings(**settings), 1000.0
        self.journal, self.mail, self.replies = [], [], []
        self.dags, self.exit_codes, self.clusters, self.tasks = {}, {}, {}, {}
        # Each cluster that was ever queued, as "node" or "node.PRE", in order.
        self.started = {}
        self.shadow_away = self.schedd_away = False
        self.kept_back = set()
        self.restart()

    def restart(self):
        """Whatever was on its way is lost."""
        state = Workflows()
        for batch in self.journal:
            for event in msgspec.msgpack.decode(batch, type=list[Event]):
                apply(state, event)
        state = msgspec.msgpack.decode(msgspec.msgpack.encode(state), type=Workflows)
        self.mail.clear()
        self.dagman = Dagman(state, self.settings, self.now)
        self.dagman.connected()

    def submit(self, text, **options):
        number = 1 + len(self.dags)
        (self.folder / f"{number}.dag").write_text(text)
        self.dags[number], _ = read_dag([f"{number}.dag"], self.folder, Options(**options))
        ad = {"Arguments": f"-Dag {number}.dag", "Iwd": str(self.folder)}
        start = Start(AttemptId(number, 0, 1), ClaimTerms(number, "dagman", "alice", {}), ad)
        self.mail.append(Envelope(SCHEDD, Orders(starts=[start])))
        self.settle()
        return number

    def turn(self):
        mail, self.mail = self.mail, []
        for envelope in mail:
            self.dagman.handle(envelope, self.now)
        events, outgoing = self.dagman.settle(self.now)
        self.journal += [msgspec.msgpack.encode(events)] if events else []
        for to, message in outgoing:
            if isinstance(to, str):
                self.replies.append(message)
            elif to == SCHEDD:
                if not self.schedd_away:
                    self._as_schedd(message)
            elif not self.shadow_away:
                self._as_shadow(message)

    def settle(self, seconds=0):
        self.now += seconds
        self.turn()
        while self.mail or self.dagman.due_at() == 0:
            self.turn()

    def ask(self, request, caller=ALICE):
        self.mail.append(Envelope(caller, request, "reply"))
        self.settle()
        return self.replies.pop()

    def states(self, dag=1):
        return {node.name: node.state for node in self.ask(wire.ListNodes(dag)).nodes}

    def why(self, node=None, dag=1):
        return " ".join(self.ask(wire.ExplainDag(dag, node)).sentences)

    @property
    def queued(self):
        return [name for cluster, name in self.started.items() if not self.clusters[cluster].done]

    def change(self, name, **fields):
        cluster = max(cluster for cluster, other in self.started.items() if other == name)
        self.clusters[cluster] = msgspec.structs.replace(self.clusters[cluster], **fields)
        self.mail.append(Envelope(SCHEDD, tracking.ClusterStates([self.clusters[cluster]])))

    def finish(self, name, code=0, settle=True, **fields):
        counts = {"idle": 0, "running": 0, "held": 0, "failed" if code else "succeeded": 1}
        self.change(name, **counts | {"exits": {code: 1}, "codes": {0: code}, "done": True} | fields)
        if settle:
            self.settle()

    def _as_schedd(self, message):
        match message:
            case Report(statuses):
                ended = {status.attempt: status.ending.exit_code for status in statuses if status.ending}
                self.exit_codes |= {attempt.cluster: code for attempt, code in ended.items()}
                self.mail += [Envelope(SCHEDD, Orders(acknowledged=list(ended)))] if ended else []
            case tracking.TrackClusters(clusters):
                self.mail.append(
                    Envelope(SCHEDD, tracking.ClusterStates([*map(self.clusters.get, clusters)]))
                )
            case tracking.KeepBack(clusters, kept, receipt):
                self.kept_back = self.kept_back | {*clusters} if kept else self.kept_back - {*clusters}
                self.mail += [Envelope(SCHEDD, tracking.KeptBack(receipt))] if receipt else []
            case RemoveJobs(selection):
                for cluster, _ in selection.targets:
                    if not (old := self.clusters[cluster]).done:
                        gone = old.idle + old.running + old.held
                        self.change(self.started[cluster], idle=0, running=0, held=0, removed=gone, done=True)

    def _as_shadow(self, message):
        if isinstance(message, steps.CallShadow):
            self.mail.append(Envelope(SHADOW, steps.ShadowPresent()))
        elif answers := [self._answer(message.workflow, task) for task in message.tasks if task.serial]:
            self.mail.append(Envelope(SHADOW, steps.Answers(message.workflow, answers)))

    def _answer(self, workflow, task):
        dag, key = self.dags[workflow], task.key
        if task.action not in steps.QUEUEING:
            loaded = steps.Loaded(dag, {}) if task.action is steps.Action.LOAD else None
            return steps.Answer(task.serial, loaded=loaded)
        cluster = next((state.cluster for state in self.clusters.values() if state.key == key), 0)
        if not (cluster or task.withdrawn):
            if dag.nodes[task.node].file == "absent" and task.action is steps.Action.JOB:
                return steps.Answer(task.serial, error="cannot read absent")
            cluster = 100 + len(self.clusters)
            self.clusters[cluster] = tracking.ClusterState(cluster, workflow, key, idle=1)
            name = dag.nodes[task.node].name + f".{task.action.name}" * (task.action is not steps.Action.JOB)
            self.started[cluster], self.tasks[name] = name, task
        return steps.Answer(task.serial, cluster)
