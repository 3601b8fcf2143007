"""Where versions and job records are kept.

A `Store` has a `JobIndex`, and a `Repository` for each model's name. They read and write through an
`ObjectStore`, whose backend is a `Folder` or a `Bucket`.
"""

from .store import Store

__all__ = ["Store"]
