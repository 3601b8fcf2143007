"""Benchmarks. Each is one command, run from the repository root; docs/benchmarks.md has the results."""
