"""The startd's decisions, with no I/O and no clock.

Each function takes the `Machine`, what happened, and the time. What the shell must then do is left in
`Machine.instructions`, and what it must say is flagged in `unreported`, `offer_due` and `advertise_due`.
"""
