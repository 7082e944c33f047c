"""Reads from a shape's ad who pays for its jobs, and what holds them back."""

import re

from roost.classad import Value, evaluate_attribute
from roost.classad.limits import BRIEF_STEPS
from roost.negotiator.core.matching import Matcher, as_number
from roost.negotiator.core.model import Kind
from roost.negotiator.core.shares import NICE_GROUP, Shares
from roost.wire.jobs import Universe
from roost.wire.placement import Shape

_LIMIT = re.compile(r"([\w.]+)(?::(\d+\.?\d*|\.\d+))?")


def kind_of(shape: Shape, matcher: Matcher, shares: Shares) -> Kind:
    requests = [matcher.request(part, shape.owner) for part in shape.parts]
    ad = requests[0].ad

    def value(name: str) -> Value:
        return evaluate_attribute(name, ad, now=matcher.now, steps=BRIEF_STEPS)

    def text(name: str) -> str:
        return found if isinstance(found := value(name), str) else ""

    name = ".".join(filter(None, (text("AcctGroup"), text("AcctGroupUser") or shape.owner)))
    name = text("AccountingGroup") or name
    if value("NiceUser") is True and not name.startswith(f"{NICE_GROUP}."):
        name = f"{NICE_GROUP}.{shape.owner}"
    shares.refresh(submitter := shares.submitter(name))
    universe = value("JobUniverse")
    durations = (value(f"Allowed{what}Duration") for what in ("Job", "Execute"))
    limits = _LIMIT.findall(text("ConcurrencyLimits").lower())
    return Kind(
        id=shape.id,
        owner=shape.owner,
        requests=requests,
        nodes=list(enumerate(request for request in requests for _ in range(request.count))),
        submitter=submitter,
        parallel=universe == Universe.PARALLEL,
        local=universe in (Universe.LOCAL, Universe.SCHEDULER),
        pausable=universe != Universe.PARALLEL and value("Pausable") not in (False, 0),
        asks_for_gpus=universe != Universe.PARALLEL and bool(ad.lookup("requestgpus")),
        limits={limit: float(amount or 1) for limit, amount in limits},
        time_limit_seconds=min((limit for limit in map(as_number, durations) if limit > 0), default=None),
        submit_host=text("SubmitHost"),
        failed_on=text("LastFailedMachine"),
    )
