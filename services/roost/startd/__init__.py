"""The startd owns one machine's resources and policy, and has the last word on what runs there.

It hears `Orders` from the schedd and answers with `Report`s; it hears `MachineOrders` from the negotiator
and makes it `Offer`s; it tells the collector how its slots stand. Jobs run under starters, which outlive it,
so all that it stores itself is the pool's standing orders.
"""
