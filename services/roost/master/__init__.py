"""The master owns this host's processes. It starts them, restarts them, and stops them in order.

It is not on the bus. `roost` reaches it through a socket in the home, and each daemon through its lifeline.
"""
