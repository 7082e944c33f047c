"""Dagman runs every workflow of the pool, and opens no user's file.

To the schedd it is the machine on which workflows run: it hears orders and the states of nodes' clusters, and
reports how each workflow ends. It decides each node's next step, journals that, and has the owner's shadow
carry it out. Clients ask it how DAGs stand, and have it halt them or run nodes again.
"""
