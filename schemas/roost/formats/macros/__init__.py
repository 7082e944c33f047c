"""The macro language that configuration files, submit descriptions and job transforms share.

**Reading.** A `Reader` carries out assignments (`=`, `+=`, `@=tag`), conditionals, `include`, `use`,
`error` and `warning`, and yields every other line to its caller, with the macros as they then stand:

    macros = Macros(environ=environ, cwd=cwd, fallback=built_in_value)
    reader = Reader(macros, SUBMIT)
    for statement in reader.read(text, "job.sub"):   # .text (not expanded), .location, .lines
        item = statement.lines.next_raw()            # takes the next physical line; None at the end
        snapshot = macros.copy()                     # later lines do not change it
    reader.warnings                                  # "FILE:LINE: text"

In the `SUBMIT` dialect `+Attr = v` defines `MY.Attr`, `-Attr` defines it as empty, and a line that
starts with `queue` is always yielded. `read` is a generator: nothing happens until it is iterated.

**The table.** Names ignore case. `macros.define(name, value, location)` resolves self-reference and
nothing else. `macros.lookup(name)` gives the `Definition` (name as spelt, raw value, location) and
marks it used; `macros.definitions()` and `macros.unused()` do not mark. Copies share the marks.
`fallback(lower_case_name)` supplies raw text for names that are not defined; `literal(text)` protects
text from expansion.

**Expanding.** `expand(text, macros, location)` gives one string. For many jobs, use a `Batch`:

    batch = Batch(macros, count, {"Cluster": "12", "Process": ["0", "1", ...], "Item": [...]})
    batch.get("executable")   # "run.sh": a str, as it depends on no per-job variable and no randomness
    batch.get("output")       # ["out.0", "out.1", ...]: a list, one for each job
    batch.get("input")        # None: not defined (an empty value is "")
    batch.expand("$(a).txt")  # the same for any text

Each value is parsed once, what is constant is computed once, and the rest a column at a time. Variables
hide macros of the same name. Do not change the lists that you get, or the macros while a batch is in use.
`$$(...)` is left for the match. Results are not stripped.

**Sources.** `read_file(path)` and `run_command(command, macros)` give bounded, decoded text.

Every failure is a `FormatError`, at the innermost definition that has a location.
"""

from roost.formats.macros.expansion import BASE_FOLDER, Batch, Text, expand
from roost.formats.macros.lines import Lines
from roost.formats.macros.reader import Reader
from roost.formats.macros.sources import read_file, run_command
from roost.formats.macros.syntax import CONFIG, SUBMIT, TRANSFORM, Dialect, Statement
from roost.formats.macros.table import Definition, Macros
from roost.formats.macros.template import literal

__all__ = [
    "BASE_FOLDER",
    "CONFIG",
    "SUBMIT",
    "TRANSFORM",
    "Batch",
    "Definition",
    "Dialect",
    "Lines",
    "Macros",
    "Reader",
    "Statement",
    "Text",
    "expand",
    "literal",
    "read_file",
    "run_command",
]
