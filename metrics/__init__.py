"""Measures on arrays, each written once, for training, the gate, drift and reports. No torch."""
