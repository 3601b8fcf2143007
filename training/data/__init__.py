"""The rows and labels that a fit learns from, and ways to vary them."""
