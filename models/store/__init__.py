"""Where versions are kept: a `Store` has a `Shelf` for each name, over `Objects` in a folder or a bucket."""

from .store import Store

__all__ = ["Store"]
