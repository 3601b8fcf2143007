"""The promotion gate, which decides whether a new version replaces the one being served."""
