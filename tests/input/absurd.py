"""Messages that have the right types and little sense, from a user, the user's shadow and a worker.

They are built from the services' own tables of what they accept, so a new message is covered unasked.
What the services say is remembered and used again, so that the messages come to be about real jobs.
"""

import math
from collections import defaultdict, deque
from functools import cache
from importlib import import_module
from random import Random
from typing import get_args

import msgspec
from msgspec import inspect as kinds
from msgspec.structs import replace

from roost.classad import AdTable, Expr
from roost.formats.dag import Dag
from roost.formats.dag.model import Node, Rules
from roost.wire import execution, machines, queue, steps
from roost.wire.addresses import COLLECTOR, DAGMAN, NEGOTIATOR, REGISTRAR, SCHEDD, Role
from roost.wire.jobs import End, Ending

INTEGERS = [0, 0, 1, 1, 2, 3, 5, 7, 12, -1, 255, 10**8, 2**31, 2**53, 2**63 - 1, -(2**63), 2**64 - 1]
REALS = [0.0, 0.5, 1.0, -1.0, 1e-300, 1e12, 1e17, 1e308, -1e308, math.inf, -math.inf, math.nan]
# None of these names a file outside the folder that it is used in.
TEXTS = ["", " ", "a", "a.b", "*", ">", "'", '"', "\\", "%s{0}", "\0", "a\r\nb", "\x1b[2J", "é²\u202e", "1"]
TEXTS += [
    "x" * 5000,
    "9" * 5000,
    "a:1e999",
    "a:" + "9" * 400,
    "'; DROP TABLE jobs; --",
    "local",
    "$$(x)",
    "*/0",
]
EXPRESSIONS = [
    "",
    "((",
    "error",
    "undefined",
    "{1, {}}",
    "[a = 1]",
    "MY",
    "time() % 2",
    "eval(Cmd)",
    "ProcId",
]
EXPRESSIONS += [
    'real("NaN")',
    'real("-INF")',
    "TARGET.Rank",
    "absTime(1e13)",
    "relTime(1)",
    "1e308",
    "{1e308}",
]
EXPRESSIONS += ["TARGET.Memory > MY", "Name == {1}", "9223372036854775807", "true", "random(2)"]
JOB_NAMES = str.split("""
    Requirements Rank RequestCpus RequestMemory RequestDisk RequestGPUs JobPrio JobUniverse JobStatus
    MinHosts MaxHosts DeferralTime DeferralWindow DeferralPrepTime CronMinute CronMonth CronDayOfWeek
    TimerRemove PeriodicHold PeriodicHoldReason PeriodicHoldSubCode PeriodicRelease PeriodicRemove
    PeriodicVacate OnExitHold OnExitRemove OnExitHoldSubCode LeaveJobInQueue JobSuccessExitCode
    AllowedJobDuration AllowedExecuteDuration JobLeaseDuration KeepClaimIdle JobMaterializeLimit
    JobMaterializeMaxIdle JobNotification NotifyUser EmailAttributes ConcurrencyLimits AcctGroup NiceUser
    Pausable UserLog UserLogUseXML SubmitEventNotes DAGNodeName DAGManJobId DAGRerunOf DAGRerunNodes
    RerunOf JobBatchName Arguments Environment Cmd ImageSize DiskUsage MemoryUsage RequireGPUs
    MaxJobRetirementTime JobMaxVacateTime KillSig KillSigTimeout RetryRequestMemory RetryRequestMemoryMax
    RetryRequestMemoryIncrease LastFailedMachine ParallelShutdownPolicy NiceIncrement
""")
MACHINE_NAMES = [
    "Cpus",
    "Memory",
    "Disk",
    "GPUs",
    "Start",
    "Rank",
    "SlotWeight",
    "MaxJobRetirementTime",
    "Name",
    "Machine",
    "Activity",
]
SERVICES = (SCHEDD, NEGOTIATOR, COLLECTOR, DAGMAN, REGISTRAR)


@cache
def _described(kind):
    return kinds.type_info(kind)


def _members(union):
    return get_args(union) or (union,)


@cache
def accepted(role):
    """(service, kind of message) for all that this role may send."""
    tables = {to: import_module(f"roost.{to.role}.service").ACCEPTS for to in SERVICES}
    return [(to, kind) for to, table in tables.items() if role in table for kind in _members(table[role])]


class Absurd:
    def __init__(self, seed):
        self.random = Random(seed)
        self._heard = defaultdict(lambda: deque(maxlen=6))
        self._reserved, self._attempts, self._tasks = [], deque(maxlen=8), deque(maxlen=8)

    def hear(self, message):
        match message:
            case queue.ClusterReserved(cluster):
                self._reserved.append(cluster)
            case queue.Accepted(cluster):
                for name in ("cluster", "id", "workflow", "parent", "clusters", "ids"):
                    self._heard[name].append(cluster)
            case execution.Orders():
                self._attempts += [start.attempt for start in message.starts]
            case steps.Tasks():
                self._tasks += [(message.workflow, task) for task in message.tasks if task.serial]

    def next(self):
        """(the sender's role, the service, a message). Half are sound but for a field or two."""
        role = self.random.choice((Role.USER, Role.USER, Role.SHADOW, Role.STARTD))
        if self.random.random() < 0.5 and (plausible := self._plausible(role)):
            return role, plausible[0], self._spoilt(plausible[1])
        to, kind = self.random.choice(accepted(role))
        return role, to, self.of(kind)

    def of(self, kind):
        return self._value(_described(kind), "")

    def attribute(self):
        choice = self.random.choice
        return choice(choice((INTEGERS, INTEGERS, REALS, TEXTS, [True, False], list(map(Expr, EXPRESSIONS)))))

    def attributes(self, names):
        return {self.random.choice(names): self.attribute() for _ in range(self.random.randrange(4))}

    def _plausible(self, role):
        choice, chance = self.random.choice, self.random.random()
        if role is Role.USER and not self._reserved:
            return SCHEDD, queue.ReserveCluster()
        if role is Role.USER and chance < 0.3 and self._heard["cluster"]:
            selection = queue.Selection([queue.Target(choice(self._heard["cluster"]))])
            return SCHEDD, queue.EditJobs(selection, choice(JOB_NAMES), self.attribute())
        if role is Role.USER:
            cluster, ad = self._reserved.pop(), {"Cmd": "x", "Iwd": "nowhere", "RequestMemory": 1}
            if workflow := chance > 0.75:
                ad |= {"IsWorkflow": True, "JobUniverse": 7, "Arguments": f"-Dag {cluster}.dag"}
            table = AdTable(1 if workflow else choice((1, 2)), ad | self.attributes(JOB_NAMES), {})
            return SCHEDD, queue.SubmitJobs(str(cluster), cluster, table)
        if role is Role.SHADOW and (chance < 0.2 or not self._tasks):
            return DAGMAN, steps.ShadowPresent()
        if role is Role.SHADOW:
            workflow, task = self._tasks.pop()
            dag = Dag(("a.dag",), "nowhere", (Node("A"), Node("B")), (Rules(),), (), ((0,),), ((1,),))
            loaded = steps.Loaded(self._spoilt(dag), {}) if task.action is steps.Action.LOAD else None
            return DAGMAN, steps.Answers(workflow, [steps.Answer(task.serial, loaded=loaded)])
        if chance < 0.4 or not self._attempts:
            slot = machines.SlotOffer("slot1", {"Cpus": 64, "Memory": 10**6, "Disk": 10**9}, True, {})
            return NEGOTIATOR, machines.Offer(self.attributes(MACHINE_NAMES), [slot])
        ending = choice((None, Ending(End.EXITED, 0), Ending(choice(list(End)), code=choice((0, 21, 34)))))
        launch = execution.Launch(1, "slot1", "nowhere")
        status = execution.AttemptStatus(choice(self._attempts), launch=launch, ending=ending)
        return SCHEDD, execution.Report([status])

    def _spoilt(self, value, kind=None, name=""):
        """With one part of it replaced, more often than not."""
        if isinstance(value, msgspec.Struct) and value.__struct_fields__ and self.random.random() < 0.8:
            field = self.random.choice(_described(type(value)).fields)
            return replace(
                value, **{field.name: self._spoilt(getattr(value, field.name), field.type, field.name)}
            )
        if type(value) in (list, tuple) and value and isinstance(value[0], msgspec.Struct):
            return type(value)((self._spoilt(value[0]), *value[1:]))
        return self._value(kind, name) if kind else value

    def _value(self, kind, name):
        choice, some = self.random.choice, range(self.random.choice((0, 1, 1, 2, 3)))
        match kind:
            case kinds.UnionType(types) if any(getattr(each, "cls", None) is Expr for each in types):
                return self.attribute()
            case kinds.UnionType(types):
                return self._value(choice(types), name)
            case kinds.StructType(cls, fields) | kinds.NamedTupleType(cls, fields):
                given = [field for field in fields if field.required or self.random.random() < 0.5]
                return cls(**{field.name: self._value(field.type, field.name) for field in given})
            case kinds.DictType(kinds.StrType(), values):
                names = choice((JOB_NAMES, MACHINE_NAMES, MACHINE_NAMES, TEXTS))
                return {choice(names): self._value(values, name) for _ in some}
            case kinds.DictType(keys, values):
                return {self._value(keys, name): self._value(values, name) for _ in some}
            case kinds.TupleType(members):
                return tuple(self._value(member, name) for member in members)
            case kinds.CollectionType(member):
                return [self._value(member, name) for _ in some]
            case kinds.IntType() if self._heard[name] and self.random.random() < 0.8:
                return choice(self._heard[name])
            case kinds.IntType() | kinds.FloatType():
                bounds = [bound for bound in (kind.ge, kind.le) if bound is not None]
                return choice((INTEGERS if isinstance(kind, kinds.IntType) else REALS) + bounds * 5)
            case kinds.StrType():
                return choice({"constraint": EXPRESSIONS, "name": JOB_NAMES + TEXTS}.get(name, TEXTS))
            case kinds.BytesType():
                return choice((b"", b"\xff" * 32))
            case kinds.BoolType():
                return choice((True, False))
            case kinds.EnumType(cls):
                return choice(list(cls))
            case kinds.LiteralType(values):
                return choice(values)
        assert isinstance(kind, kinds.NoneType), kind
        return None
