"""Bounds on what DAG files may ask for. docs/dag-files.md states them."""

MAX_NODES = 1_000_000
MAX_DEPTH = 20  # includes and splices within each other
MAX_FILES = 100_000  # a file counts each time it is spliced or included
MAX_CHARACTERS = 256 << 20  # of all those together
MAX_REFERENCES = 20_000_000  # to nodes, once ALL_NODES and the names of splices are spelt out
