"""HTCondor's submit description language: from a file, or a mapping of commands, to job ads.

    description = read_submit(text, "job.sub", context)      # reads includes and items, runs commands
    table, warnings = description.jobs(cluster=12)           # expands macros, checks files; repeatable

Every failure is a `FormatError`. Nothing is written. docs/submit-files.md describes the language, and
`support.py` lists what is warned about or refused.

To pass text through `from_commands` unchanged, use `escape` for a path, `literal_arguments` for an argv
and `literal_environment` for variables. The job gets that text once `$$()` has been expanded.
"""

from roost.formats.submit.context import MAX_JOBS, Submission, SubmitContext
from roost.formats.submit.description import Description
from roost.formats.submit.quoting import escape, literal_arguments, literal_environment
from roost.formats.submit.reading import from_commands, read_submit
from roost.formats.submit.values import NODE_PLACEHOLDER

__all__ = [
    "MAX_JOBS",
    "NODE_PLACEHOLDER",
    "Description",
    "Submission",
    "SubmitContext",
    "escape",
    "from_commands",
    "literal_arguments",
    "literal_environment",
    "read_submit",
]
