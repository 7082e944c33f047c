"""Bounds on what a file may ask for. docs/limits.md states them."""

MAX_NESTING = 64  # macros within macros
MAX_REFERENCES = 20_000  # macros expanded afresh for one value
MAX_VALUE_CHARACTERS = 1 << 20
MAX_BATCH_CHARACTERS = 1 << 28  # one value, summed over all jobs
MAX_TABLE_CHARACTERS = 1 << 27  # all definitions together
MAX_INCLUDE_DEPTH = 20
MAX_INCLUDES = 1_000  # files, commands and templates
MAX_SOURCE_BYTES = 64 << 20
MAX_COMMAND_SECONDS = 60
