"""Fault injection: what kills and outages do to jobs and serving, and what a job does to latency."""
