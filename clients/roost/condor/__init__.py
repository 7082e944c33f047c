"""HTCondor's commands and Python bindings, as front ends on the SDK. docs/htcondor.md describes them."""
