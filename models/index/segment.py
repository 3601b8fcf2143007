"""A segment: some rows' ids and codes, which never change once they are put together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import orjson
import pyarrow as pa
import safetensors.numpy

from ...data.schema.arrow_arrays import pc
from .neighbours import Neighbours

_ROUNDING = 1e-5  # of a code's length: how far another batch or machine may move it


@dataclass(frozen=True, eq=False)
class CodedRows:
    """Rows on their way into a segment."""

    ids: pa.Array  # int64 or large_string
    codes: np.ndarray  # (rows, size) float32
    inexact: np.ndarray  # (rows,): whether the row was stored without some of what the version takes

    @classmethod
    def exactly(cls, ids: pa.Array, codes: np.ndarray) -> "CodedRows":
        """Rows that were encoded whole."""
        return cls(ids, codes, np.zeros(len(codes), bool))

    @classmethod
    def join(cls, parts: Sequence["CodedRows"]) -> "CodedRows":
        """The rows of all `parts`, where a row replaces an earlier one of its id."""
        if len(parts) == 1:
            return parts[0]
        ids = pa.concat_arrays(with_one_type([part.ids for part in parts]))
        codes = np.concatenate([part.codes for part in parts])
        return cls(ids, codes, np.concatenate([part.inexact for part in parts])).only(_is_last(ids))

    def only(self, wanted: np.ndarray) -> "CodedRows":
        """The rows that a mask selects."""
        return CodedRows(self.ids.filter(wanted), self.codes[wanted], self.inexact[wanted])

    def find(self, ids: pa.Array, codes: np.ndarray) -> np.ndarray:
        """Which of these rows has each of `ids` with the same code, or -1."""
        known, ids = with_one_type([self.ids, ids])
        at = pc.index_in(ids, known).fill_null(-1).to_numpy()
        return np.where(is_same_code(np.linalg.norm(self.codes[at] - codes, axis=1), codes), at, -1)


class Counts(NamedTuple):
    """What a segment was made from."""

    id: str | None  # the column of its ids, or None if its rows are numbered
    read: int = 0  # added rows, including those that were replaced since
    skipped: int = 0  # those of them that the version cannot take
    displaced: int = 0  # those that gave way to a different training row of the same id

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        """That of consecutive segments together."""
        return cls(parts[0].id, *map(sum, zip(*(part[1:] for part in parts), strict=True)))


@dataclass(frozen=True, eq=False)
class Segment:
    """Rows with distinct ids. Equal codes are held once, since many of one code would trap a graph search."""

    ids: pa.Array
    positions: np.ndarray  # (rows,): each row's code in `neighbours`, which has them in order of first use
    inexact: np.ndarray
    neighbours: Neighbours
    counts: Counts

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def of(cls, parts: Sequence[CodedRows], counts: Counts, *, quick: bool = False) -> Self:
        """Join `parts`. If `quick`, no graph is built."""
        rows = CodedRows.join(parts)
        distinct, positions = _distinct(rows.codes)
        neighbours = Neighbours.exact(distinct) if quick else Neighbours.build(distinct)
        return cls(rows.ids, positions, rows.inexact, neighbours, counts)

    @classmethod
    def parse(cls, content: bytes) -> Self:
        """Read what `serialise` gave."""
        arrays = safetensors.numpy.load(content)
        header = orjson.loads(arrays["header"].data)
        ids = pa.ipc.open_stream(pa.py_buffer(arrays["ids"])).read_next_batch()["id"]
        neighbours = Neighbours.parse(arrays["codes"], header.pop("breadth"))
        return cls(ids, arrays["positions"], arrays["inexact"], neighbours, Counts(**header))

    def serialise(self) -> bytes:
        """The segment's file."""
        ids, batch = pa.BufferOutputStream(), pa.record_batch({"id": self.ids})
        with pa.ipc.new_stream(ids, batch.schema) as writer:
            writer.write(batch)
        header = orjson.dumps({"breadth": self.neighbours.breadth, **self.counts._asdict()})
        arrays = {
            "header": np.frombuffer(header, np.uint8),
            "ids": np.frombuffer(ids.getvalue(), np.uint8),
            "positions": self.positions,
            "inexact": self.inexact,
            "codes": self.neighbours.serialise(),
        }
        return safetensors.numpy.save(arrays)

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return self.ids.nbytes + self.positions.nbytes + self.inexact.nbytes + self.neighbours.nbytes

    def rows(self) -> CodedRows:
        """Its rows, each with its own copy of its code."""
        return CodedRows(self.ids, self.neighbours.codes(self.positions), self.inexact)


def with_one_type(ids: Sequence[pa.Array]) -> list[pa.Array]:
    """The ids as numbers, if the first are numbers and any text among the rest is a plain number's.

    So 7 from a Parquet file and "7" from a CSV file are one id, and "007" is another.
    """
    given = [each for each in ids if len(each)]
    as_numbers = not given or (given[0].type == pa.int64() and all(map(_are_numbers, given)))
    return [each.cast(pa.int64() if as_numbers else pa.large_string()) for each in ids]


def is_among(ids: pa.Array, others: pa.Array) -> np.ndarray:
    """Whether each of `ids` is one of `others`."""
    ids, others = with_one_type([ids, others])
    if len(others) > len(ids):  # a table is built of the second argument, and looking one up is far quicker
        others = others.filter(pc.is_in(others, ids))
    return pc.is_in(ids, others).to_numpy(zero_copy_only=False)


def is_same_code(distances: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Whether these distances from `codes` are no more than rounding."""
    return distances <= _ROUNDING * np.linalg.norm(codes, axis=-1)


def _are_numbers(ids: pa.Array) -> bool:
    return ids.type == pa.int64() or pc.all(pc.match_substring_regex(ids, r"^(0|-?[1-9]\d{0,17})$")).as_py()


def _is_last(ids: pa.Array) -> np.ndarray:
    """Whether each row is the last one with its id."""
    numbers = ids.dictionary_encode().indices.to_numpy()
    last, rows = np.zeros(len(ids), np.intp), np.arange(len(ids))
    np.maximum.at(last, numbers, rows)
    return last[numbers] == rows


def _distinct(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct codes in order of first use, and each row's position among them."""
    codes = np.ascontiguousarray(codes + np.float32(0))  # which turns -0.0 into 0.0
    as_bytes = pa.Array.from_buffers(pa.binary(4 * codes.shape[1]), len(codes), [None, pa.py_buffer(codes)])
    # A dictionary of fixed-size values holds at most 2 GB.
    positions = as_bytes.cast(pa.large_binary()).dictionary_encode().indices.to_numpy()
    return codes[np.unique(positions, return_index=True)[1]], positions
