"""How stable codes and clusters are over a retrain, and how well the gate tells good retrains from bad."""
