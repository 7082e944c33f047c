"""Writes docs/limits.md with the numbers that the code holds: `python -m tools.limits`."""

import re
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "limits.md"
_MODULES = {
    "ads": "classad.limits",
    "meter": "classad.meter",
    "macros": "formats.macros.limits",
    "dag": "formats.dag.limits",
    "submit": "formats.submit",
    "machine": "formats.settings.machine",
    "matching": "formats.settings.matching",
    "queue": "schedd.core.submit",
    "jobs": "schedd.core.ads",
    "numbering": "schedd.core.numbering",
    "inquiries": "schedd.inquiries",
    "costs": "schedd.core.costs",
    "selection": "schedd.core.selection",
    "questions": "negotiator.core.questions",
    "negotiator": "negotiator.core.negotiator",
    "collector": "collector.directory",
    "cron": "startd.cron",
    "registrar": "registrar.core.requests",
    "turnstile": "runtime.turnstile",
    "chunks": "wire.chunks",
    "leases": "wire.leases",
    "membership": "wire.membership",
    "wire": "wire.queue",
}
_UNITS = {None: 1, "MiB": 2**20, "days": 86400, "%": 0.01}

_TEXT = """# Limits

<!-- Written by `python -m tools.limits`. Edit that, not this. -->

Input past a limit is refused with a message that names it, and nothing is queued. Only limits that name a
setting can be changed.

## Expressions

A *step* is about one operator, or {ads.CHARACTERS_PER_STEP} characters of a string. A usual `requirements`
takes under a hundred, and {ads.STEPS_PER_SECOND} take about a second.

| What | At most | Past it |
|---|---|---|
| Text | {ads.MAX_TEXT_CHARACTERS} characters, {ads.MAX_TOKENS} tokens | refused when read |
| Nesting | {ads.MAX_NESTING} levels | refused when read |
| One evaluation | {ads.MAX_STEPS} steps | `error` |
| A plain number or name, such as `JobPrio` or `UserLog` | {jobs.PLAIN_STEPS} steps | refused; as if \
unset, should it turn costly later |
| A request for resources, or a rank | {ads.BRIEF_STEPS} steps | as if unset |
| Attributes that refer to attributes | {ads.MAX_REFERENCE_DEPTH} deep | `error` |
| A computed string | {ads.MAX_STRING_CHARACTERS} characters | `error` |
| A pattern | {ads.MAX_PATTERN_SIZE} characters | `error` |
| A pattern with its repeats written out | {ads.MAX_UNROLLED_PATTERN_SIZE} characters | `error` |
| Matching patterns, in one evaluation | {ads.MAX_PATTERN_SECONDS} s | `error` |
| The `$$()` in one value | {ads.MAX_STRING_CHARACTERS} characters, about a second | the job is held |

## Expressions over many jobs

| What | At most | Past it |
|---|---|---|
| Policies, log names and what sets a job's shape apart | {costs.MAX_STEPS_PER_JOB} steps a job, \
and far more for a few jobs | the submission or edit is refused |
| A constraint on jobs | {selection.MAX_CONSTRAINT_STEPS} steps a page or order, and \
{selection.MAX_CONSTRAINT_STEPS_PER_JOB} a job | refused; an order may have reached the first jobs |
| A constraint on machines | {collector.MAX_CONSTRAINT_STEPS} steps a page, which may be one \
machine | refused |
| A transform | about a second, and {ads.BRIEF_STEPS} steps a job | the submission is refused |
| One user's matches, periodic policies and exit policies of over {ads.BRIEF_STEPS} steps | \
{meter.PACED_SHARE %} of \
the service's time | they wait their turn |
| One user's requests, past {turnstile.FREE_STEPS} steps at a time | the same share | the next ones wait |

The first is judged from a sample of the jobs when they arrive. An expression that turns costly only later is
bound by the others. A [machine's policy](machines.md) is paced in the same way.

## Macros

These hold for submit files, configuration and transforms.

| What | At most |
|---|---|
| A file, an item list or a command's output | {macros.MAX_SOURCE_BYTES MiB} |
| A command's run time | {macros.MAX_COMMAND_SECONDS} s |
| Files, commands and templates included | {macros.MAX_INCLUDES}, nested {macros.MAX_INCLUDE_DEPTH} deep |
| A value | {macros.MAX_VALUE_CHARACTERS} characters |
| A value over all the jobs of a submission | {macros.MAX_BATCH_CHARACTERS} characters |
| All definitions together | {macros.MAX_TABLE_CHARACTERS} characters |
| Macros within macros | {macros.MAX_NESTING} deep; {macros.MAX_REFERENCES} expansions for one value |

## Jobs

| What | At most |
|---|---|
| Jobs from one submit file | {submit.MAX_JOBS} |
| Jobs in a cluster, from any client | {queue.MAX_JOBS_PER_CLUSTER} |
| Queued jobs of a user who is no admin (`MAX_JOBS_PER_OWNER`) | {queue.DEFAULT_MAX_JOBS_PER_OWNER} |
| Attributes of a job | {costs.MAX_ATTRIBUTES} |
| Nodes of a parallel job | {queue.MAX_NODES} |
| A cluster's id | {wire.MAX_ID} |
| Ids that a user reserves within an hour and does not use | {numbering.MAX_UNUSED} |

## DAGs

| What | At most |
|---|---|
| Nodes | {dag.MAX_NODES} |
| One file | {macros.MAX_SOURCE_BYTES MiB} |
| Includes and splices | {dag.MAX_DEPTH} deep; {dag.MAX_FILES} files and {dag.MAX_CHARACTERS MiB} in all |
| Nodes that `ALL_NODES` and splice names stand for, over all commands | {dag.MAX_REFERENCES} |
| Sub-DAGs within sub-DAGs | {queue.MAX_NESTING} deep |

## The pool

| What | At most |
|---|---|
| One message, such as a submission | {chunks.MAX_PAYLOAD_BYTES MiB} |
| A user's requests to one service (`MAX_REQUESTS_PER_SECOND`) | {matching.DEFAULT_REQUESTS_PER_SECOND} a \
second; more wait, and past {turnstile.MAX_WAITING} or {turnstile.MAX_WAITING_BYTES MiB} waiting are \
refused |
| Questions waiting for the negotiator, from everyone | {questions.MAX_WAITING}; more are refused |
| Ids that one user waits for at once | {inquiries.MAX_WATCHED} |
| Ids in one request; attributes asked for | {wire.MAX_TARGETS}; {wire.MAX_NAMES} |
| A machine's attributes times its slots | {negotiator.MAX_OFFERED_ATTRIBUTES}; past it, it gets no jobs |
| Users; workers | {registrar.MAX_MEMBERS} of each |
| The configuration that `roost config push` sends | {membership.MAX_CONFIG_BYTES MiB} |
| One machine | {machine.MAX_SLOTS} slots, {machine.MAX_DEVICES} devices of a kind |
| What a startd cron job publishes | {cron.MAX_ATTRIBUTES} attributes, {cron.MAX_TAGS} tags |
| `roost lease` | {leases.MAX_EXTENSION_SECONDS days} |

## How they are tested

`tests/input` has property tests for every parser and, among the slow tests, tries limits under a memory and
time cap and sends a real pool costly jobs and absurd messages. `python -m tools.fuzz LANGUAGE` fuzzes one
parser with atheris.
"""


def _number(found):
    module, name, unit = found.groups()
    value = getattr(import_module(f"roost.{_MODULES[module]}"), name) / _UNITS[unit]
    return f"{value:,.12g}" + (f" {unit}" if unit else "")


def page():
    return re.sub(r"\{(\w+)\.(\w+)(?: (\S+))?\}", _number, _TEXT)


if __name__ == "__main__":
    PAGE.write_text(page())
