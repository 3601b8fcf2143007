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
from .segment import CodedRows, Segment, Tally, is_among, is_same_code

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


class _Link(NamedTuple):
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
        self._chain: list[_Link] = []
        self._own_codes: dict[int, np.ndarray] = {}  # of the addition that this process has just made
        self.searcher = Searcher(self._trained)

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        segments = [*self._trained, *(link.segment for link in self._chain)]
        return sum(each.nbytes for each in (*segments, self.searcher))

    @property
    def tally(self) -> Tally:
        """The added rows that it has read, and the column of its ids."""
        return self._tally(self._chain)

    @property
    def is_empty(self) -> bool:
        """Whether nothing has settled yet how its rows are named."""
        return not (self._trained or self._chain)

    @property
    def next_number(self) -> int:
        """The id of the next row that is added, if rows are numbered."""
        return self._first_added + self.tally.read

    def refresh(self) -> None:
        """Load what is new. If nothing is, that costs one request for an absent file."""
        if all(link.is_stored for link in self._chain) and not self._files.has(_next(self._chain)):
            return
        stored = self._stored_chain()
        # What is in memory already need not be encoded again, unless a stored segment covers some of it.
        held = [link for link in self._chain if not link.is_stored and link.span.start == _next(stored)]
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
        kept = [link for link in self._chain if link.is_stored]
        if not (merged := self._chain[len(kept) :]):
            return
        while kept and len(kept[-1].segment) < max(
            _MERGE_RATIO * sum(len(link.segment) for link in merged), _MIN_SEGMENT_ROWS
        ):
            merged.insert(0, kept.pop())
        link = _merged(merged, is_stored=True)
        self._files.save(link.span, link.segment.serialise())
        self._use([*kept, link])

    @property
    def _first_added(self) -> int:
        return self._manifest.index.first_added if self._manifest.index else 0

    def _tally(self, chain: Sequence[_Link]) -> Tally:
        index = self._manifest.index
        return Tally.total([link.segment.tally for link in chain] or [Tally(index.id if index else None)])

    def _use(self, chain: list[_Link]) -> None:
        if chain != self._chain:
            self.searcher = Searcher([*self._trained, *(link.segment for link in chain)], self.searcher)
            self._chain = chain

    def _stored_chain(self) -> list[_Link]:
        """The stored segments that cover the longest start of the log."""
        chain, loaded = [], {link.span: link for link in self._chain if link.is_stored}
        longest = {span.start: span for span in sorted(self._files.spans(), key=len)}
        while span := longest.get(_next(chain)):
            if span in loaded:
                chain.append(loaded[span])
            elif content := self._files.segment(span):
                chain.append(_Link(span, Segment.parse(content), True))
            else:  # a writer has just merged it into another
                return self._stored_chain()
        return chain

    def _read_log(self, chain: list[_Link]) -> _Link | None:
        """Encode the additions that come after `chain`."""
        before, start = self._tally(chain), _next(chain)
        index, id, number, read, unfit = self._manifest.index, before.id, start, 0, 0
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
                unfit += count
            number, read = number + 1, read + count
        if number == start:
            return None
        older = [self._not_trained_on(CodedRows.join(older))] if len(older) > 1 else older
        segment = Segment.of([*older, *newer], Tally(id, read, unfit), quick=True)
        return _Link(range(start, number), segment, False)

    def _coded(self, addition: Addition, ids: pa.Array, number: int) -> CodedRows | None:
        """An addition's rows, or None if this version cannot take them."""
        if (codes := self._own_codes.pop(number, None)) is not None:
            return CodedRows.exactly(ids, codes)
        with suppress(InvalidInput):
            encoded = addition.encode(self._manifest.data_schema)
            codes, inexact = zip(*((self._encode(values), flag) for values, flag in encoded), strict=True)
            return CodedRows(ids, np.concatenate(codes), np.full(len(ids), any(inexact)))
        return None

    def _not_trained_on(self, rows: CodedRows) -> CodedRows:
        """`rows`, less those that the training file has too: by their ids or, with none, by their codes."""
        (trained,) = self._trained
        if trained.tally.id:
            return rows.only(~is_among(rows.ids, trained.ids))
        squares = trained.neighbours.search(rows.codes, 1)[0][:, 0]
        return rows.only(~is_same_code(np.sqrt(squares), rows.codes))

    def _no_rows(self) -> CodedRows:
        (size,) = self._manifest.output_shapes["codes"]
        return CodedRows.exactly(pa.array([], pa.int64()), np.empty((0, size), np.float32))


def _next(chain: Sequence[_Link]) -> int:
    """The number of the first addition that `chain` does not cover."""
    return chain[-1].span.stop if chain else 1


def _merged(links: Sequence[_Link], *, is_stored: bool) -> _Link:
    """Consecutive links as one. A graph takes long to build, so only one that is to be stored gets any."""
    tally = Tally.total([link.segment.tally for link in links])
    segment = Segment.of([link.segment.rows() for link in links], tally, quick=not is_stored)
    return _Link(range(links[0].span.start, _next(links)), segment, is_stored)
