"""How well a stored model answers, measured through its graphs, and its report. No torch."""
