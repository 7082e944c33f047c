"""Run with HTCondor's bindings: for each JSON line [expression, my, target], prints its value."""

import json
import sys

import classad2
import htcondor2  # noqa: F401 (importing it turns on HTCondor's own rules and functions)


def plain(value, my, target):
    if isinstance(value, classad2.ExprTree):
        return plain(value.eval(my, target), my, target)
    if isinstance(value, classad2.Value):
        return {"is": value.name.upper()}
    return [plain(member, my, target) for member in value] if isinstance(value, list) else value


for line in sys.stdin:
    text, *ads = json.loads(line)
    my, target = map(classad2.ClassAd, ads)
    try:
        print(json.dumps(plain(classad2.ExprTree(text).eval(my, target), my, target)), flush=True)
    except Exception:
        print("null", flush=True)
