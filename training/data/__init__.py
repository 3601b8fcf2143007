"""The training data: examples and their batches, labels, splits and augmentation."""
