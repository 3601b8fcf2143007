"""`Dataset`: a whole training set in memory, and its description for the user."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256

import numpy as np

from ..schema import Column, Schema
from ..schema.number_format import PLAIN
from ..schema.table import FINAL_REASONS, LeftOut
from .origin import RowOrigin

_LISTED_COLUMNS = 60
_PART_CELLS = 2**20
_MANY_HOLDERS = 10


@dataclass
class Dataset:
    """Encoded rows and their labels, with their schema and notes on how they were read."""

    schema: Schema
    values: np.ndarray
    """(rows, input_width), encoded. Too rare a category is -1. Images may be uint8, and ratings float16."""
    labels: dict[str, np.ndarray] = field(default_factory=dict)
    """(rows,) for each label: numbers with NaN, or objects with None, where a row is unlabelled."""
    notes: list[str] = field(default_factory=list)
    user_hashes: np.ndarray | None = None
    """For ratings, (rows,) hashes of the users' ids, by which the same users are held out of any file."""
    holders: np.ndarray | None = None
    """For a table, (rows, identifiers) integers: a number for each value of each identifier that repeats."""
    origin: RowOrigin = field(default_factory=RowOrigin)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the rows, which is the same however the file was saved."""
        schema = self.schema
        if schema.kind == "table":
            layout = [(c.name, c.kind, c.choices) for c in schema.columns]
        else:
            layout = schema.shape if schema.kind == "image" else schema.items
        digest = sha256(repr(layout).encode())
        for part in self._parts():
            # NaN and zero each have more than one bit pattern.
            canonical = np.where(np.isnan(part), np.nan, part + 0.0) if part.dtype.kind == "f" else part
            digest.update(canonical.data)
        return digest.hexdigest()

    def _parts(self) -> Iterator[np.ndarray]:
        step = max(1, _PART_CELLS // self.schema.input_width)
        return (np.ascontiguousarray(self.values[at : at + step]) for at in range(0, len(self.values), step))

    def describe(self) -> str:
        """What was understood, for the user to check."""
        schema, rows = self.schema, len(self.values)
        if schema.kind == "image":
            low, high = schema.pixel_range
            size = f"{schema.height}x{schema.image_width}, {_plural(schema.channels, 'channel')}"
            lines = [f"{_plural(rows, 'image')} of {size}, with pixels from {low:g} to {high:g}"]
        elif schema.kind == "ratings":
            count, (low, high) = sum(np.count_nonzero(part == part) for part in self._parts()), schema.scale
            lines = [
                f"{_plural(int(count), 'rating')} from {low:g} to {high:g} (column {schema.rating}), by "
                f"{_plural(rows, 'user')} ({schema.user}) "
                f"of {_plural(schema.width, 'item')} ({schema.item})"
            ]
        else:
            listed = schema.columns[:_LISTED_COLUMNS]
            pad = max(len(column.name) for column in listed)
            lines = [f"{_plural(rows, 'row')}, {_plural(schema.width, 'column')}"]
            for column in listed:
                reason = schema.withheld.get(column.name)
                details = f"withheld: {reason}" if reason else _details(column, rows)
                lines.append(f"  {column.name:{pad}}  {column.kind:8}  {details}".rstrip())
            if schema.width > len(listed):
                lines.append(f"  and {schema.width - len(listed):,} more")
            lines += [f"Left out {column.name}: {column.reason}." for column in schema.left_out]
            if any(column.reason not in FINAL_REASONS for column in schema.left_out):
                lines.append("To keep one, pass --kind COL=category.")
            lines += text_advice(schema.left_out)
        if self.labels:
            lines.append(f"Labels, never used as inputs: {', '.join(self.labels)}.")
        return "\n".join(lines + self.notes)


def has_many_holders(holders: np.ndarray) -> np.ndarray:
    """`(identifiers,)`: whether each has so many holders that a range of values can be asked to mix several.

    A few machines or shops may each have a range of their own, and pooling those leaves nothing to learn.
    """
    return holders.max(0, initial=0) >= _MANY_HOLDERS - 1  # they are numbered from 0


def text_advice(left_out: Iterable[LeftOut]) -> list[str]:
    """A sentence on how to learn from those of these columns that hold words, if any does."""
    flags = [shlex.quote(f"{column.name}=text") for column in left_out if column.content == "words"]
    return [f"To learn from the words, pass --kind {' --kind '.join(flags[:5])}."] if flags else []


def _details(column: Column, rows: int) -> str:
    details, style = [], column.number_format or PLAIN
    if column.is_tick_box:
        details.append(f"{str(column.values[1])[:24]}, or blank for no")
    elif column.values:
        shown = ", ".join(str(value)[:24] for value in column.values[:4])
        details.append(shown if len(column.values) <= 4 else f"{len(column.values)} values: {shown}, ...")
    elif column.kind == "duration":
        details.append(f"written like {column.sample_text}, which is {column.sample_value:,g} seconds")
    elif style.abbreviations:
        details.append(f"written like {column.sample_text}, which is {column.sample_value:,.0f}")
    elif column.kind == "datetime" or column.unit or column.decimal == "," or style.thousands:
        details.append(f"written like {column.sample_text}")
    if column.missing:
        details.append(f"{_plural(round(column.missing * rows), 'gap')} ({column.missing:.1%})")
    return "; ".join(details)


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
