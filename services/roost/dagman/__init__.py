"""Dagman runs every workflow of the pool."""
