"""Taking jobs in and getting them run. Training itself always happens in a child process."""
