"""The dashboard and /metrics. It is a client like any other: it has the login of whoever started it.

Pages are rendered here, and a small script fetches them again and again. It owns one thing, the record of
each submitter's use over time.
"""
