"""The macros and `use` templates that a submit file has before it defines any."""

import time

from roost.formats.macros import Macros, literal
from roost.formats.macros.use import Templates
from roost.formats.submit.context import SubmitContext

# What is known only once jobs are made. The familiar names refer to these, so a file may redefine them.
CLUSTER = "job/cluster"
PROCESS = "job/process"
ROW = "job/row"
STEP = "job/step"
NODE = "job/node"

_FIXED = {
    "cluster": f"$({CLUSTER})",
    "clusterid": f"$({CLUSTER})",
    "joblistid": "$(ClusterId)",
    "process": f"$({PROCESS}:0)",
    "procid": f"$({PROCESS}:0)",
    "jobid": "$(ClusterId).$(ProcId)",
    "row": f"$({ROW}:0)",
    "itemindex": f"$({ROW}:0)",
    "step": f"$({STEP}:0)",
    "node": f"$({NODE})",
    "request_cpus": "$(RequestCpus)",
    "request_memory": "$(RequestMemory)",
}
_FROM_CONFIGURATION = frozenset({"arch", "opsys", "opsysandver", "opsysmajorver", "opsysver", "spool"})
_DATE_FORMATS = {"year": "%Y", "month": "%m", "day": "%d"}
_STRICT = {
    "FALSE": "SubmitWarnEmptyMatches = false\nSubmitFailEmptyMatches = false",
    "TRUE": "SubmitFailEmptyMatches = true",
    "HARSH": "SubmitFailEmptyMatches = true",
}


def initial_macros(context: SubmitContext, source: str | None) -> Macros:
    def predefined(name: str) -> str | None:
        if name in _FROM_CONFIGURATION:
            return context.site.get(name)
        if name in ("islinux", "iswindows"):
            return "1" if context.site.boolean(name) else "0"
        if name in _DATE_FORMATS:
            return time.strftime(_DATE_FORMATS[name], time.localtime(context.now))
        if name == "submit_time":
            return str(int(context.now))
        if name == "submit_file" and source:
            return literal(source)
        return _FIXED.get(name)

    return Macros(environ=context.environ, cwd=context.cwd, fallback=predefined, now=context.now)


def templates(context: SubmitContext) -> Templates:
    site = context.site
    defined = {
        name: site.macros.lookup(f"SUBMIT_TEMPLATE_{name}") for name in site.words("SUBMIT_TEMPLATE_NAMES")
    }
    return {"STRICT": _STRICT, "TEMPLATE": {name: found.value for name, found in defined.items() if found}}
