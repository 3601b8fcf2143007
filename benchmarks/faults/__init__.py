"""What faults do to jobs, and what jobs do to serving."""
