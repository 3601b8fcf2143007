"""How well a retrain keeps its callers' answers, and how well the gate tells good retrains from bad."""
