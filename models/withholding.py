"""Finds the identifiers that a version of format 1 has learned, so that they are never given out.

Release 0.1.0 kept an identifier if it repeated. Its versions stay as they are, and are judged when opened.
"""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import chain

import numpy as np
import orjson

from ..api.errors import BrokenBundle
from ..api.names import column_key
from ..data.schema import Column
from ..data.schema.identifiers import identifier_reason, may_be_identifier
from .manifest import BASELINE, HELD_OUT, Manifest

_Samples = dict[str, list[np.ndarray]]  # real values of each column, by the file that they are from


def withhold_identifiers(manifest: Manifest, read: Callable[[Manifest, str], bytes]) -> Manifest:
    """`manifest` with its identifiers in the schema's `withheld`. `read` gives a file of its bundle."""
    schema = manifest.data_schema
    if manifest.format > 1 or schema.kind != "table":
        return manifest
    samples = cache(lambda: _read_samples(manifest, read))  # read only if some column needs them
    kept = set(map(column_key, manifest.recipe.kind))
    withheld = {
        column.name: reason
        for at, column in enumerate(schema.columns)
        if column_key(column.name) not in kept and (reason := _reason(column, at, samples))
    }
    return manifest.withholding(withheld)


def _reason(column: Column, at: int, samples: Callable[[], _Samples]) -> str | None:
    if column.kind == "category":
        return identifier_reason(column.name, list(map(str, column.values)), lambda: True)
    if column.kind != "integer" or not may_be_identifier(column.name, column.typical):
        return None
    if not samples():
        return "perhaps an identifier: the files that would tell are damaged"
    cells = {file: columns[at][columns[at] % 1 == 0].tolist() for file, columns in samples().items()}
    values = [str(int(number)) for number in dict.fromkeys(chain(*cells.values()))]
    held_out = cells.get(HELD_OUT, [])  # a small part of the rows, in which even a few repeats tell
    return identifier_reason(column.name, values, lambda: len(set(held_out)) <= 0.95 * len(held_out))


def _read_samples(manifest: Manifest, read: Callable[[Manifest, str], bytes]) -> _Samples:
    """Each column's held-out cells and, in case those are few, the edges of its bins."""
    samples = {}
    with suppress(BrokenBundle):
        samples[HELD_OUT] = list(np.load(io.BytesIO(read(manifest, HELD_OUT)), allow_pickle=False).T)
    with suppress(BrokenBundle):
        samples[BASELINE] = [np.array(edges[1:]) for edges in orjson.loads(read(manifest, BASELINE))["edges"]]
    return samples
