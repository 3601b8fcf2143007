"""Files and request bodies, as they are really saved, turned into encoded rows.

`read_chunks` streams a file to a model, `read_body` reads a request, and `load_dataset` reads for training.
All three read a table through `tables/`.

Only `ReadOptions` is loaded with the package, so that the CLI can build its flags without numpy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .options import ReadOptions

if TYPE_CHECKING:
    from .bodies.body import read_body
    from .chunks import read_chunks
    from .datasets.dataset import Dataset
    from .datasets.loading import load_dataset

__all__ = ["Dataset", "ReadOptions", "load_dataset", "read_body", "read_chunks"]

_HOMES = {
    "Dataset": "datasets.dataset",
    "load_dataset": "datasets.loading",
    "read_body": "bodies.body",
    "read_chunks": "chunks",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]
