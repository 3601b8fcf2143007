"""Whether a new version takes over its name's callers."""
