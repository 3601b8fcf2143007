"""A version's segments, kept in step with its model's log of added rows.

The log holds the rows, and every version that shares it finds all of them, so no retrain, promotion or
rollback has to move any. A version's segments hold its own codes for spans of the log. They only save work:
what they do not cover is encoded from the log, in memory. Writers merge them, so that they stay few.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from ...api.errors import InvalidInput
from ..manifest import Manifest
from .additions import Addition
from .search import Searcher
from .segment import CodedRows, Counts, Segment, is_among, is_same_code

# A new segment takes in the one before it, unless that has this many times its rows, and at least so many.
_MERGE_RATIO, _MIN_SEGMENT_ROWS = 4, 4096


class IndexFiles(Protocol):
    """The files of a version's index. `store/index_files.py` describes them."""

    def trained(self) -> bytes | None: ...
    def count(self) -> int: ...
    def has(self, number: int) -> bool: ...
    def addition(self, number: int) -> bytes | None: ...
    def add(self, number: int, content: bytes) -> bool: ...
    def spans(self) -> list[range]: ...
    def segment(self, span: range) -> bytes | None: ...
    def save(self, span: range, content: bytes) -> None: ...


class _Entry(NamedTuple):
    """A segment, and the numbers of the additions that it covers."""

    span: range
    segment: Segment
    is_stored: bool


class Contents:
    """What a version's index holds. Only `searcher` and `nbytes` may be read while it is changed."""

    def __init__(
        self, files: IndexFiles, manifest: Manifest, encode: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        """Load the training rows' segment. `encode` gives the codes of encoded rows."""
        self._files, self._manifest, self._encode = files, manifest, encode
        self._trained = [Segment.parse(content) for content in [files.trained()] if content]
        self._chain: list[_Entry] = []
        self._own_codes: dict[int, np.ndarray] = {}  # of the addition that this process has just made
        self.searcher = Searcher(self._trained)

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        segments = [*self._trained, *(entry.segment for entry in self._chain)]
        return sum(each.nbytes for each in (*segments, self.searcher))

    @property
    def counts(self) -> Counts:
        """The added rows that it has read, and the column of its ids."""
        return self._counts(self._chain)

    @property
    def is_empty(self) -> bool:
        """Whether nothing has settled yet how its rows are named."""
        return not (self._trained or self._chain)

    @property
    def next_number(self) -> int:
        """The id of the next row that is added, if rows are numbered."""
        return self._first_added + self.counts.read

    def refresh(self) -> None:
        """Load what is new. If nothing is, that costs one request for an absent file."""
        if all(entry.is_stored for entry in self._chain) and not self._files.has(_next(self._chain)):
            return
        stored = self._stored_chain()
        # What is in memory already need not be encoded again, unless a stored segment covers some of it.
        held = [entry for entry in self._chain if not entry.is_stored and entry.span.start == _next(stored)]
        if fresh := self._read_log([*stored, *held]):
            held = [_merged([*held, fresh], is_stored=False) if held else fresh]
        self._use([*stored, *held])

    def append(self, content: bytes, codes: np.ndarray) -> bool:
        """Add a file to the log, unless another writer has added one since `refresh`."""
        if not self._files.add(number := _next(self._chain), content):
            return False
        self._own_codes = {number: codes}
        return True

    def save(self) -> None:
        """Store the codes that are only in memory, so that no other process need encode those rows."""
        kept = [entry for entry in self._chain if entry.is_stored]
        if not (merged := self._chain[len(kept) :]):
            return
        while kept and len(kept[-1].segment) < max(
            _MERGE_RATIO * sum(len(entry.segment) for entry in merged), _MIN_SEGMENT_ROWS
        ):
            merged.insert(0, kept.pop())
        entry = _merged(merged, is_stored=True)
        self._files.save(entry.span, entry.segment.serialise())
        self._use([*kept, entry])

    @property
    def _first_added(self) -> int:
        return self._manifest.index.first_added if self._manifest.index else 0

    def _counts(self, chain: Sequence[_Entry]) -> Counts:
        index = self._manifest.index
        return Counts.total(
            [entry.segment.counts for entry in chain] or [Counts(index.id if index else None)]
        )

    def _use(self, chain: list[_Entry]) -> None:
        if chain != self._chain:
            self.searcher = Searcher([*self._trained, *(entry.segment for entry in chain)], self.searcher)
            self._chain = chain

    def _stored_chain(self) -> list[_Entry]:
        """The stored segments that cover the longest start of the log."""
        chain, loaded = [], {entry.span: entry for entry in self._chain if entry.is_stored}
        longest = {span.start: span for span in sorted(self._files.spans(), key=len)}
        while span := longest.get(_next(chain)):
            if span in loaded:
                chain.append(loaded[span])
            elif content := self._files.segment(span):
                chain.append(_Entry(span, Segment.parse(content), True))
            else:  # a writer has just merged it into another
                return self._stored_chain()
        return chain

    def _read_log(self, chain: list[_Entry]) -> _Entry | None:
        """Encode the additions that come after `chain`."""
        before, start = self._counts(chain), _next(chain)
        index, id, number, read, skipped = self._manifest.index, before.id, start, 0, 0
        older, newer = [self._no_rows()], []  # than the training file
        while content := self._files.addition(number):
            addition = Addition(content)
            if number == 1 and not index:
                id = addition.id
            first, count = self._first_added + before.read + read, len(addition.ids)
            ids = addition.ids if id else pa.array(np.arange(first, first + count))
            if bool(id) == bool(addition.id) and (rows := self._coded(addition, ids, number)):
                (older if index and addition.created < index.read and not newer else newer).append(rows)
            else:
                skipped += count
            number, read = number + 1, read + count
        if number == start:
            return None
        kept, displaced = self._not_trained_on(CodedRows.join(older)) if len(older) > 1 else (older[0], 0)
        segment = Segment.of([kept, *newer], Counts(id, read, skipped, displaced), quick=True)
        return _Entry(range(start, number), segment, False)

    def _coded(self, addition: Addition, ids: pa.Array, number: int) -> CodedRows | None:
        """An addition's rows, or None if this version cannot take them."""
        if (codes := self._own_codes.pop(number, None)) is not None:
            return CodedRows.exactly(ids, codes)
        with suppress(InvalidInput):
            encoded = addition.encode(self._manifest.data_schema)
            codes, inexact = zip(*((self._encode(values), flag) for values, flag in encoded), strict=True)
            return CodedRows(ids, np.concatenate(codes), np.full(len(ids), any(inexact)))
        return None

    def _not_trained_on(self, rows: CodedRows) -> tuple[CodedRows, int]:
        """`rows`, less those that the training file has too, and how many of those differ from the file's.

        They are matched by their ids or, with none, by their codes.
        """
        (trained,) = self._trained
        if not trained.counts.id:
            squares = trained.neighbours.search(rows.codes, 1)[0][:, 0]
            return rows.only(~is_same_code(np.sqrt(squares), rows.codes)), 0
        shared = rows.only(is_shared := is_among(rows.ids, trained.ids))
        displaced = (trained.rows().find(shared.ids, shared.codes) < 0).sum() if is_shared.any() else 0
        return rows.only(~is_shared), int(displaced)

    def _no_rows(self) -> CodedRows:
        (size,) = self._manifest.output_shapes["codes"]
        return CodedRows.exactly(pa.array([], pa.int64()), np.empty((0, size), np.float32))


def _next(chain: Sequence[_Entry]) -> int:
    """The number of the first addition that `chain` does not cover."""
    return chain[-1].span.stop if chain else 1


def _merged(entries: Sequence[_Entry], *, is_stored: bool) -> _Entry:
    """Consecutive entries as one. A graph takes long to build, so only one that is to be stored gets any."""
    counts = Counts.total([entry.segment.counts for entry in entries])
    segment = Segment.of([entry.segment.rows() for entry in entries], counts, quick=not is_stored)
    return _Entry(range(entries[0].span.start, _next(entries)), segment, is_stored)
