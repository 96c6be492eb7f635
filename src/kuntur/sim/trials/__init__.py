"""Seeded random lives of a pool, with its invariants checked after every step."""
