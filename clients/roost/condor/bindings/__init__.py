"""Stand-ins for HTCondor's Python packages. `roost shims --python` makes them importable by those names."""
