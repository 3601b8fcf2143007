"""Files and request bodies, as they are really saved, turned into encoded rows.

Only `ReadOptions` is loaded with the package, so that the CLI can build its flags without numpy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .options import ReadOptions

if TYPE_CHECKING:
    from .body import read_body
    from .chunks import read_chunks
    from .dataset import Dataset
    from .loading import load_dataset

__all__ = ["Dataset", "ReadOptions", "load_dataset", "read_body", "read_chunks"]

_HOMES = {"Dataset": "dataset", "load_dataset": "loading", "read_body": "body", "read_chunks": "chunks"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]
