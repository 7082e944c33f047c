"""The schedd owns the job queue and is the only writer of job state.

It hears clients' requests, the negotiator's proposals, startds' reports and shadows' confirmations. It
journals what follows from them, and only then sends replies, orders to startds, demand to the negotiator
and log entries to shadows.
"""
