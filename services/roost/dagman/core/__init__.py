"""Dagman without I/O. `state` and `events` are stored; everything else is derived from them."""
