"""The `latentry` command. It is thin, and each command imports what it needs only when it is run."""
