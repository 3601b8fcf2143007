"""The whole breadth of the product: every method's training, and every operation through every interface."""
