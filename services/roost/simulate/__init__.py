"""Runs the real cores of the schedd, the negotiator and the startds on a virtual clock.

It is no daemon: it owns nothing and talks to nobody. `roost simulate` starts it to replay a workload, and the
tests drive the same world with faults. So it alone may import other services' cores.
"""
