"""Files and request bodies, as they are really saved, turned into encoded rows.

`read_chunks` streams a file to a model, `read_body` reads a request, and `load_dataset` reads for training.
All three read a table through `tables/`.

Only `ReadOptions` is loaded with the package, so that the CLI can build its flags without numpy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .options import ReadOptions

if TYPE_CHECKING:
    from .body import read_body
    from .dataset import Dataset
    from .file import read_chunks
    from .training_set import load_dataset

__all__ = ["Dataset", "ReadOptions", "load_dataset", "read_body", "read_chunks"]

_HOMES = {
    "Dataset": "dataset",
    "load_dataset": "training_set",
    "read_body": "body",
    "read_chunks": "file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]
