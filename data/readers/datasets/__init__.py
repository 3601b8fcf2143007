"""Whole data sets for training, and the schemas that they show. Start at `loading.py`."""
