"""The negotiator decides who gets what: matching, fair share, preemption and reservations.

It hears machines' offers and the schedd's demand and claims, and proposes changes to the schedd. Its
journal keeps what the pool must remember: usage, drains and a shutdown in progress.
"""
