"""How well a stored model answers, measured through its graphs. No torch."""
