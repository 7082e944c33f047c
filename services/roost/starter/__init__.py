"""The starter owns one job's processes at a time: it starts, stops, measures and ends them.

It is a plain process, forked from a warm template and reused from job to job. As a child subreaper it is
an ancestor of all that its job creates. It hears a startd over a local socket (`roost.wire.starter`), and
needs none to finish a job, meet a kill deadline or keep a result.
"""
