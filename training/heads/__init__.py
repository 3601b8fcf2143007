"""Heads: the small models that are fitted after a method, so that it serves every operation."""
