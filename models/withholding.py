"""Finds the identifiers that a version of format 1 has learned, so that they are never given out.

Release 0.1.0 kept an identifier if it repeated. Its versions stay as they are, and are judged when opened.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

import numpy as np
import orjson

from ..api.errors import BrokenBundle
from ..api.names import column_key
from ..data.schema import Column
from ..data.schema.identifiers import identifier_reason, may_be_identifier
from .drift import BASELINE
from .manifest import HELD_OUT, Manifest


def withhold_identifiers(manifest: Manifest, read: Callable[[Manifest, str], bytes]) -> Manifest:
    """`manifest` with its identifiers in the schema's `withheld`. `read` gives a file of its bundle."""
    schema = manifest.data_schema
    if manifest.format > 1 or schema.kind != "table":
        return manifest
    samples = cache(lambda: list(_samples(manifest, read)))  # read only if some column needs them
    kept = set(map(column_key, manifest.recipe.kind))
    withheld = {
        column.name: reason
        for at, column in enumerate(schema.columns)
        if column_key(column.name) not in kept and (reason := _reason(column, at, samples))
    }
    return manifest.withholding(withheld)


def _reason(column: Column, at: int, samples: Callable[[], list[list[np.ndarray]]]) -> str | None:
    if column.kind == "category":
        return identifier_reason(column.name, list(map(str, column.values)), lambda: True)
    if column.kind != "integer" or not may_be_identifier(column.name, column.typical):
        return None
    if not samples():
        return "perhaps an identifier: the files that would tell are damaged"
    held_out, *_ = parts = [sample[at][sample[at] % 1 == 0] for sample in samples()]
    values = [str(int(number)) for number in dict.fromkeys(np.concatenate(parts).tolist())]
    return identifier_reason(column.name, values, lambda: len(np.unique(held_out)) < 0.95 * len(held_out))


def _samples(manifest: Manifest, read: Callable[[Manifest, str], bytes]) -> Iterator[list[np.ndarray]]:
    """Real values of each column: its held-out cells, and the edges of its bins, in case those are few."""
    with suppress(BrokenBundle):
        yield list(np.load(io.BytesIO(read(manifest, HELD_OUT)), allow_pickle=False).T)
    with suppress(BrokenBundle):
        yield [np.array(edges[1:]) for edges in orjson.loads(read(manifest, BASELINE))["edges"]]
