"""Roost and its peers, each behind the same few methods. benchmarks/peers.py runs them."""
