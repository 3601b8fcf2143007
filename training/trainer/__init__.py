"""The training loop, with its optimisers, checkpoints, early stopping, devices and data parallelism."""
