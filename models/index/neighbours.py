"""Nearest-neighbour search among distinct codes: exact for a few, and through an HNSW graph for many.

The only module that imports faiss.
"""

from typing import Any, Self

import faiss as _faiss
import numpy as np

from ...data.cores import usable_cores

faiss: Any = _faiss  # it replaces its generated classes' methods on import, so their stubs are wrong

# Up to either of these, a scan takes about as long as the rest of a request.
_EXACT_CELLS, _EXACT_CODES = 2**20, 10_000
_LINKS, _BUILD_BREADTH = 24, 64  # HNSW's M and efConstruction

# The breadth of a search (HNSW's efSearch) is the least that reaches this recall on codes outside the graph.
_RECALL, _TRIAL_CODES, _TRIAL_K = 0.994, 1000, 10
# Codes with no structure would need milliseconds for that, so past this breadth a lower recall will do.
_WIDE, _WIDE_RECALL = 256, 0.97
_BREADTHS = [round(16 * 2 ** (step / 4)) for step in range(25)]  # from 16 to 1,024

_THREADED_QUERIES = 64  # fewer are searched sooner than threads are woken
_CACHE_LINE = 64
_EVERY_CODE = faiss.IDSelectorAll()

Found = tuple[np.ndarray, np.ndarray]
"""Squared distances and positions, each `(queries, k)`, nearest first. A position that is lacking is -1."""


class Neighbours:
    """Searches a fixed set of codes. A query's answer does not depend on its batch. Thread-safe."""

    def __init__(self, index: Any, breadth: int = 0, memory: np.ndarray | None = None) -> None:
        """`index` is faiss's, and may be a view of `memory`. `breadth` is 0 unless it has a graph."""
        self._index, self.breadth, self._memory = index, breadth, memory
        self._flat = faiss.downcast_index(index.storage) if breadth else index
        self.count, self.size = index.ntotal, index.d

    @classmethod
    def exact(cls, codes: np.ndarray) -> Self:
        """With no graph, however many the `(count, size)` codes are."""
        index = faiss.IndexFlatL2(codes.shape[1])
        index.add(codes)
        return cls(index)

    @classmethod
    def build(cls, codes: np.ndarray) -> Self:
        """With a graph, if there are too many codes to scan."""
        if len(codes) <= max(_EXACT_CODES, _EXACT_CELLS // codes.shape[1]):
            return cls.exact(codes)
        # A file's last rows may be unlike the rest, and a graph is better if its codes come in no order.
        order = np.random.default_rng(0).permutation(len(codes))
        index, trial = faiss.IndexHNSWFlat(codes.shape[1], _LINKS), codes[order[-_TRIAL_CODES:]]
        index.hnsw.efConstruction = _BUILD_BREADTH
        # On codes of few real dimensions HNSW prunes most links. Filling their places makes searches shorter.
        index.keep_max_size_level0 = True
        faiss.omp_set_num_threads(usable_cores())
        index.add(codes[order[:-_TRIAL_CODES]])
        breadth = cls(index, _BREADTHS[0])._least_breadth(trial)
        index.add(trial)
        index.permute_entries(np.argsort(order))
        return cls(index, breadth)

    @classmethod
    def parse(cls, content: np.ndarray, breadth: int) -> Self:
        """Read what `serialise` gave."""
        # A search mostly waits for memory. numpy asks for huge pages, which faiss's own arrays do not get.
        # The codes come last, and are aligned so that each takes the fewest cache lines.
        room = np.empty(len(content) + _CACHE_LINE, np.uint8)
        memory = room[-(room.ctypes.data + len(content)) % _CACHE_LINE :][: len(content)]
        memory[:] = content
        return cls(
            faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(memory), len(memory))), breadth, memory
        )

    def serialise(self) -> np.ndarray:
        """The codes and any graph, as bytes in faiss's own format."""
        return faiss.serialize_index(self._index)

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        links = self._index.hnsw.neighbors.size() + 3 * self.count if self.breadth else 0
        return 4 * (self.count * self.size + links)

    def codes(self, positions: np.ndarray) -> np.ndarray:
        """The codes at these positions, `(positions, size)`."""
        return self._flat.reconstruct_batch(positions)

    def search(self, queries: np.ndarray, k: int) -> Found:
        """The `k` nearest to each of `(queries, size)`: by the graph if there is one."""
        if not self.breadth:
            return self.scan(queries, k)
        return self._walk(queries, k, self.breadth + 2 * max(k - _TRIAL_K, 0))

    def scan(self, queries: np.ndarray, k: int, among: np.ndarray | None = None) -> Found:
        """The true `k` nearest. `among` has a bit for each code, as `np.packbits` gives in little order."""
        # With a selector faiss takes each difference itself. Without, a large batch goes through a matrix
        # product, whose rounding depends on the batch and hides small distances.
        selector = _EVERY_CODE if among is None else faiss.IDSelectorBitmap(among)
        return _search(self._flat, queries, k, faiss.SearchParameters(sel=selector))

    def _walk(self, queries: np.ndarray, k: int, breadth: int) -> Found:
        settings = faiss.SearchParametersHNSW()
        settings.efSearch = breadth
        return _search(self._index, queries, k, settings)

    def _least_breadth(self, trial: np.ndarray) -> int:
        furthest = self.scan(trial, _TRIAL_K)[0][:, -1:] * (1 + 1e-5)  # any code as near as this is right
        for breadth in _BREADTHS:
            recall = np.mean(self._walk(trial, _TRIAL_K, breadth)[0] <= furthest)
            if recall >= (_RECALL if breadth < _WIDE else _WIDE_RECALL):
                return breadth
        return _BREADTHS[-1]


def _search(index: Any, queries: np.ndarray, k: int, settings: Any) -> Found:
    faiss.omp_set_num_threads(
        usable_cores() if len(queries) >= _THREADED_QUERIES else 1
    )  # for this thread only
    return index.search(queries, k, params=settings)
