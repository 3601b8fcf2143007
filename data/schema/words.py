"""Looking up all of a table's categories in one call, since an Arrow call costs as much as 2,000 cells."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from .arrow_arrays import pc
from .column import Column

_MOST_CODES = 2**18


class Words:
    """The words of every column that has some, and each one's code in each of those columns."""

    def __init__(self, columns: Sequence[Column]) -> None:
        worded = {at: each for at, each in enumerate(columns) if str in map(type, each.values[:1])}
        if len(worded) * sum(len(column.values) for column in worded.values()) > _MOST_CODES:
            worded = {}
        words = [None, *{word: None for column in worded.values() for word in column.values}]
        self._words = [pa.array(words, kind) for kind in (pa.string(), pa.large_string())]
        # Infinity marks another column's word and, at the end, one that no column has.
        self._codes = {
            at: np.array([*(column.codes.get(word, np.inf) for word in words), np.inf])
            for at, column in worded.items()
        }

    def read(self, table: pa.Table, kinds: Sequence[pa.DataType]) -> dict[int, np.ndarray]:
        """(rows,) codes, by position, for each column of text that holds only its own words and nulls."""
        read = {}
        for words in self._words:
            kind = words.type
            texts = [at for at in self._codes if kinds[at] == kind]
            if len(words) > len(texts) * table.num_rows:  # Each call hashes all the words anew.
                continue
            cells = pa.chunked_array([chunk for at in texts for chunk in table.column(at).chunks])
            found = pc.index_in(cells, words)
            indices = (found.fill_null(len(words)) if found.null_count else found).to_numpy()
            for at, own in zip(texts, indices.reshape(len(texts), -1), strict=True):
                if not np.isinf(codes := self._codes[at].take(own)).any():
                    read[at] = codes
        return read
