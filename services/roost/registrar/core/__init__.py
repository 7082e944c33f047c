"""The registrar without I/O."""
