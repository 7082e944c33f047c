"""The negotiator's logic, with no I/O. `negotiator.Negotiator` ties it together."""
