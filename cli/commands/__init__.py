"""The commands. Each module's `configure(name, parser)` adds the flags and sets `run`."""
