"""The queue's logic, with no I/O. `schedd.Schedd` ties it together."""
