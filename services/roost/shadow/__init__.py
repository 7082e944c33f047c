"""A shadow works on one user's files, with only that user's rights.

It hears numbered log entries from the schedd, appends each to its job log exactly once, and confirms them.
It gives workers the inputs of the attempts that they run, and takes their outputs and checkpoints.
"""
