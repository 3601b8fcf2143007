"""`Index`: searches one version's indexed rows, and adds to them."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...api.errors import InvalidInput, InvalidOption, UnsupportedOperation, quoted
from ...data.readers.options import ReadOptions
from ..manifest import Manifest

if TYPE_CHECKING:
    import pyarrow as pa

    from .contents import Contents, IndexFiles
    from .search import Searcher

_LARGEST = 1e17  # of a stored code's numbers, so that one absurd row cannot make squared distances overflow

Infer = Callable[[str, Sequence[str], np.ndarray], Mapping[str, np.ndarray]]
"""A version's `Engine.infer`."""


class Added(NamedTuple):
    """What `Store.index` did."""

    model: str  # NAME@VERSION
    added: int  # the rows that were given
    replaced: int  # those of them whose ids were in the index
    rows: int  # in the index now
    first_number: int | None  # the first one's id, if rows are numbered
    warnings: list[str]


class Index:
    """The indexed rows of one version. Nothing is read before its use. Safe to call from several threads."""

    def __init__(self, files: Callable[[], "IndexFiles"], manifest: Manifest, infer: Infer) -> None:
        """`files` is called at need, so that a version which is not yet stored can `encode`."""
        self._files, self._manifest, self._infer = files, manifest, infer
        self.is_polled = False
        """Whether its owner calls `refresh`. Otherwise every search looks for added rows first."""
        self._lock = threading.RLock()
        self._contents: Contents | None = None

    @property
    def is_open(self) -> bool:
        """Whether it is in memory."""
        return self._contents is not None

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return self._contents.nbytes if self._contents else 0

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the callers of `search` should be told."""
        if not (self._contents and (count := self._contents.searcher.inexact)):
            return ()
        return (
            f"{count:,} of the indexed rows were added without some columns or pixels that "
            f"{self._manifest.reference} takes, so their distances are rough; add them again with "
            "`latentry index`.",
        )

    @property
    def id(self) -> str | None:
        """The column of its ids, or None if it numbers its rows or has none."""
        self.refresh()
        return self._contents and self._contents.counts.id

    @property
    def displaced(self) -> int:
        """How many added rows gave way to a different training row of the same id."""
        return self._contents.counts.displaced if self._contents else 0

    def encode(self, values: np.ndarray) -> np.ndarray:
        """The codes `(rows, size)` by which encoded rows are indexed."""
        values = np.ascontiguousarray(values, self._manifest.data_schema.dtype)
        codes = self._infer(self._manifest.index_graph, ["codes"], values)["codes"]
        return codes.clip(-_LARGEST, _LARGEST)

    def search(self, codes: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The ids and the distances of the `k` rows nearest to each of `codes`, nearest first."""
        searcher = self.searcher()
        rows, distances = searcher.nearest(codes, k)
        return searcher.ids_of(rows), distances

    def searcher(self) -> "Searcher":
        """The rows as they are now. `UnsupportedOperation` if there are none."""
        if not (self.is_polled and self._contents):
            self.refresh()
        if not (self._contents and self._contents.searcher.count):
            raise self._absent()
        return self._contents.searcher

    def refresh(self) -> None:
        """Load the index if there is one, or the rows that were added since it was loaded."""
        with self._lock:
            if self._contents:
                self._contents.refresh()
            elif self._files().count() or self._manifest.index:
                self._open()

    def add(self, data: Any, id: str | None, options: ReadOptions) -> Added:
        """Add the rows of a path, an array, a frame or a list: all of them or, after an error, none."""
        from .additions import AdditionWriter
        from .rows import RowReader
        from .segment import is_among

        with self._lock:
            self.refresh()
            contents, schema = self._contents or self._open(), self._manifest.data_schema
            self._check_ids(contents, id or contents.counts.id)
            reader = RowReader(data, schema, options, id or contents.counts.id, may_name=contents.is_empty)
            writer, chunks = AdditionWriter(schema), []
            for chunk in reader.chunks(writer.keep):
                chunks.append(self.encode(chunk.rows.values))
                writer.write(chunk)
            ids, codes = reader.distinct_ids(), np.concatenate(chunks)
            if reader.has_file_names and not id:
                _check_file_names(contents.searcher, ids, codes)
            content = writer.finish(reader.id, ids)
            while not contents.append(content, codes):
                contents.refresh()
                self._check_ids(contents, reader.id)
            first = None if reader.id else contents.next_number
            replaced = int(is_among(ids, contents.searcher.ids).sum()) if reader.id else 0
            saved = self.save()
            warnings = [*dict.fromkeys(reader.warnings), *saved.warnings]
            return Added(saved.model, len(ids), replaced, saved.rows, first, warnings)

    def save(self) -> Added:
        """Store this version's codes of every added row, so that no other process need encode them."""
        with self._lock:
            self.refresh()
            if not (contents := self._contents):
                raise self._absent()
            contents.save()
            reference, warnings = self._manifest.reference, [*self.warnings]
            if skipped := contents.counts.skipped:
                warnings.append(
                    f"{reference} does not find {skipped:,} of the rows that were added through other "
                    "versions, as it takes other columns, images or ids; add them again with "
                    "`latentry index`."
                )
            return Added(reference, 0, 0, contents.searcher.count, None, warnings)

    def _absent(self) -> UnsupportedOperation:
        return UnsupportedOperation(
            f"The model {self._manifest.reference} has no index to search; train it with --index, or add "
            f"rows with `latentry index {self._manifest.name} DATA`."
        )

    def _open(self) -> "Contents":
        from .contents import Contents

        contents = Contents(self._files(), self._manifest, self.encode)
        contents.refresh()
        self._contents = contents
        return contents

    def _check_ids(self, contents: "Contents", id: str | None) -> None:
        """Refuse to mix rows that have ids with rows that are numbered."""
        subject, own = f"The index of {self._manifest.reference}", contents.counts.id
        if id and not own and not contents.is_empty:
            raise InvalidOption(
                f"{subject} numbers its rows, so it takes no --id; leave that out, or retrain with --id."
            )
        if own and not id:
            raise InvalidInput(
                f"{subject} has just been given ids from {quoted(own)}; add the rows with --id."
            )


def _check_file_names(searcher: "Searcher", names: "pa.Array", codes: np.ndarray) -> None:
    """Refuse to put a picture in the place of another unasked: cameras use the same names in each folder."""
    from .segment import is_among

    if not (is_taken := is_among(names, searcher.ids)).any():
        return
    if len(clashes := np.flatnonzero(is_taken & (searcher.places(names, codes) < 0))):
        more = f", and of {len(clashes) - 1:,} more" if len(clashes) > 1 else ""
        raise InvalidInput(
            f"Other images in the index have the name of {quoted(names[int(clashes[0])].as_py())}{more}; to "
            "keep both, move the new ones into a subfolder, or to replace the old ones, pass --id file."
        )
