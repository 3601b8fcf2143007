"""Where versions and job records are kept.

A `Store` has a `Repository` for each model's name and a `JobIndex`, over `Objects` in a folder or a bucket.
"""

from .store import Store

__all__ = ["Store"]
