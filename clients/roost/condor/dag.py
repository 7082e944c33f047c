"""condor_submit_dag"""

import os
from pathlib import Path

from msgspec.structs import asdict

from roost.cli.connection import with_pool
from roost.cli.output import plain
from roost.client.dags import read_for_submission, refuse_if_running
from roost.client.describing import context_for
from roost.condor.flags import CommandLine
from roost.condor.submit import queue_jobs, warn
from roost.formats.dag import Dag, Invocation, dag_environment, dagman_invocation, workflow_commands
from roost.formats.home import Home
from roost.formats.macros import read_file
from roost.formats.submit import escape, read_submit
from roost.wire.errors import RefusedError

# These are handed to condor_dagman's own reader of arguments.
_OF_THE_DAG = {
    "f|orce": "start afresh, whatever rescue and side files there are",
    "maxi|dle N": "stop submitting while so many jobs are idle",
    "maxj|obs N": "at most so many nodes in the queue",
    "maxpr|e N": "at most so many PRE scripts at once",
    "maxpo|st N": "the same for POST scripts",
    "maxh|old N": "the same for HOLD scripts",
    "pri|ority N": "the priority of its nodes",
    "usedag|dir": "start each file's paths from its folder",
    "con|fig FILE": "DAGMan's settings",
    "bat|ch-name,batch_name NAME": "the name that condor_q shows",
    "autor|escue 0|1": "whether to go on from the newest rescue file",
    "dores|cuefrom N": "go on from that rescue file",
    "rescue|file FILE": "go on from this file",
    "load|_save FILE": "go on from a save point",
    "alw|aysrunpost": "run a POST script even after a failed PRE script",
    "donta|lwaysrunpost": "do not; the default",
    "sup|press_notification": "its nodes send no e-mail",
    "dont_|suppress_notification": "they send what their files ask for",
    "imp|ort_env": "give the DAG all your variables",
    "inc|lude_env A,B": "give it these",
    "insert_e|nv A=1;B=2": "set these",
}
_FLAGS = {
    **_OF_THE_DAG,
    "no_s|ubmit": "only write FILE.condor.sub, for condor_submit",
    "up|date_submit": "overwrite FILE.condor.sub",
    "a|ppend LINE": "add a line to that file",
    "insert_s|ub_file FILE": "add a file's lines to it",
    "not|ification WHEN": "set its notification",
    "no_r|ecurse,do_r|ecurse": "each sub-DAG is read when it is due in any case",
    "v|erbose": "changes nothing",
    "de|bug LEVEL": "FILE.dagman.out has only one level",
    "allowv|ersionmismatch": "there is no separate program to differ",
}
_SIDE_FILES = {
    "File for submitting this DAG to HTCondor": "condor.sub",
    "Log of DAGMan debugging messages": "dagman.out",
    "Log of HTCondor library output": "lib.out",
    "Log of HTCondor library error messages": "lib.err",
    "Log of the life of condor_dagman itself": "dagman.log",
}


def submit_dag_command(arguments: list[str]) -> int:
    line = CommandLine("condor_submit_dag [FLAG]... FILE...", _FLAGS, arguments)
    if not line.words:
        raise line.misuse("name a DAG file")
    home, first = Home.locate(), line.words[0]
    dag, warnings = read_for_submission(home, line.words, asdict(_invocation(line).options))
    path = Path(f"{first}.condor.sub")
    going_on = dag.rescued_from or "load_save" in line
    if path.exists() and not (going_on or "force" in line or "update_submit" in line):
        raise RefusedError(
            f'"{path}" already exists. -force starts afresh, and -update_submit overwrites it.'
        )
    text = _submit_file(dag, line)
    description = read_submit(text, str(path), context_for(home))
    warn([warning.replace("--force", "-force") for warning in warnings])
    if "no_submit" not in line:
        with_pool(lambda pool: refuse_if_running(pool, dag), start=True)
    if "force" in line:
        # Scripts take the end of a job in this log for the end of the DAG.
        Path(f"{first}.dagman.log").unlink(missing_ok=True)
    # It holds the DAG's environment.
    with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
    if "no_submit" not in line:
        queue_jobs([description])
    print(
        "",
        "-" * 71,
        *(f"{what:<51}: {plain(first)}.{suffix}" for what, suffix in _SIDE_FILES.items()),
        sep="\n",
    )
    if "no_submit" in line:
        print(
            "\n-no_submit given, not submitting DAG to HTCondor.  You can do this with:\n"
            f'"condor_submit {path}"'
        )
    else:
        print()
    print("-" * 71)
    return 0


def _invocation(line: CommandLine) -> Invocation:
    own = {declaration.split()[0].split(",")[0].replace("|", "") for declaration in _OF_THE_DAG}
    words = [word for flag in line.given if flag.name in own for word in (f"-{flag.name}", *flag.values)]
    invocation = dagman_invocation("condor_dagman", ["-Dag", line.words[0], *words])
    assert invocation
    return invocation


def _submit_file(dag: Dag, line: CommandLine) -> str:
    commands = {f"+{name}": text for name, text in dag.attributes.items()}
    commands |= workflow_commands(Invocation(dag.files, dag.options), dag_environment(dag, os.environ))
    commands |= {"output": escape(f"{dag.files[0]}.lib.out"), "error": escape(f"{dag.files[0]}.lib.err")}
    if when := line.value("notification"):
        commands["notification"] = escape(when)
    lines = ["# Generated by condor_submit_dag"]
    for name, value in commands.items():
        tag = os.urandom(8).hex()
        lines.append(f"{name} @={tag}\n{value}\n@{tag}" if "\n" in value else f"{name} = {value}")
    lines += [read_file(Path(name)) for name in line.values("insert_sub_file")]
    return "\n".join([*lines, *line.values("append"), "queue", ""])
