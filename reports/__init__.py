"""Evaluates a stored model through its graphs, and draws its HTML report. No torch."""
