"""Gradient descent: the loop, its optimisers, its checkpoints, and where it runs."""
