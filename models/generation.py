"""Plans `generate`: which graph to run, and its inputs for each chunk of new rows.

The randomness is drawn here, and passed to the graph as an input.
"""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ..api.errors import InvalidInput, InvalidOption, quoted, suggest
from ..api.operations import GenerateOptions
from ..data.result import Fields
from ..data.schema import RowForm, Rows
from ..data.schema.given import GivenCells
from ..data.schema.identifiers import identifier_reason
from .manifest import Manifest

_ANY_CLASS = -1
_LARGEST_CODE = 1e9
_LABEL_SEEDS = 2**63  # past any seed that a caller can give, so that labels have noise of their own


class GenerationChunk(NamedTuple):
    """A chunk of `generate`: a graph, its inputs, and how the new rows go into the reply."""

    graph: str
    feeds: Fields
    form: RowForm
    warnings: list[str]
    given: GivenCells | None = None  # the cells of the option `given`, in every row


def generation_graph(options: GenerateOptions, *, inputs: bool, codes: bool) -> str:
    """The graph that makes the rows. A flag says that the request has those."""
    options.check_sources(inputs=inputs, codes=codes)
    return "decode" if codes else "given" if options.given else "vary" if inputs else "generate"


def first_rows(parts: Sequence[Rows], count: int | None, dtype: np.dtype) -> np.ndarray:
    """Join only the first `count` rows, since a service estimates a request's cost from `count`."""
    *starts, total = accumulate((len(rows.values) for rows in parts), initial=0)
    count, placed = count or total, zip(parts, starts, strict=True)
    used = [rows.values[: count - start] for rows, start in placed if start < count]
    return np.concatenate(used, dtype=dtype)  # the service reads pixels from JSON as float64


def plan_generation(
    manifest: Manifest,
    graph: str,
    options: GenerateOptions,
    like: np.ndarray | None,
    codes: Any,
    chunk_rows: int,
) -> Iterator[Fields]:
    """Yield the inputs of `graph` for each chunk. `like`, `(rows, width)`, has examples or given cells."""
    if codes is not None:
        codes = _checked_codes(codes, manifest.graphs["decode"].inputs[0].shape[0])
        if options.count not in (None, len(codes)):
            raise InvalidOption("Each code gives one row; give 'codes' without 'count'.")
        for start in range(0, len(codes), chunk_rows):
            yield {"codes": codes[start : start + chunk_rows]}
        return

    shapes = {tensor.name: tensor.shape for tensor in manifest.graphs[graph].inputs}
    condition = _class_index(manifest, options.condition)
    count = options.count or (1 if like is None else len(like))
    for start in range(0, count, chunk_rows):
        size = min(chunk_rows, count - start)
        feeds = {"noise": _noise(options.seed, options.skip + start, size, shapes["noise"], chunk_rows)}
        if like is not None:
            feeds["inputs"] = like[np.arange(start, start + size) % len(like)]
        if "condition" in shapes:
            feeds["condition"] = np.full(size, condition, dtype=np.int64)
        yield feeds


def label_feeds(
    manifest: Manifest, options: GenerateOptions, rows: np.ndarray, first: int, chunk_rows: int
) -> Fields:
    """The inputs of the graph `labels`, for new `rows` that follow `first` earlier ones."""
    shapes = {tensor.name: tensor.shape for tensor in manifest.graphs["labels"].inputs}
    seed = None if options.seed is None else options.seed + _LABEL_SEEDS
    feeds = {"inputs": rows, "noise": _noise(seed, first, len(rows), shapes["noise"], chunk_rows)}
    if "condition" in shapes:
        feeds["condition"] = np.full(len(rows), _class_index(manifest, options.condition), dtype=np.int64)
    return feeds


def _noise(seed: int | None, first: int, size: int, shape: tuple[int, ...], block_rows: int) -> np.ndarray:
    """`size` rows of a seed's noise, from `first`. Each block has its own stream, so skipping is free."""
    if seed is None:
        return _unseeded_generator(os.getpid()).standard_normal((size, *shape), dtype=np.float32)
    parts = []
    for start in range(first - first % block_rows, first + size, block_rows):
        random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(start,) if start else ()))
        block = random.standard_normal((min(block_rows, first + size - start), *shape), dtype=np.float32)
        parts.append(block[max(first - start, 0) :])
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


@cache
def _unseeded_generator(process: int) -> np.random.Generator:
    """A process's own generator. It is cached as it is slow to make, and by pid so that no fork shares it."""
    return np.random.default_rng()


def _class_index(manifest: Manifest, wanted: object) -> int:
    if wanted is None:
        return _ANY_CLASS
    if manifest.condition is None:
        raise InvalidOption(
            f"The model {manifest.reference} is not conditional; train it with --set condition=COLUMN."
        )
    # A query string carries only text, so "3" must find the class 3, and "true" the class True.
    classes = [_class_text(value) for value in manifest.condition.values]
    if _class_text(wanted) not in classes:
        column = manifest.condition.column
        is_private = identifier_reason(column, classes, lambda: True)
        hint = (
            "its classes are identifiers, and are not listed."
            if is_private
            else suggest(str(wanted), classes)
        )
        raise InvalidOption(f"The column {quoted(column)} has no class {quoted(wanted)}; {hint}")
    return classes.index(_class_text(wanted))


def _class_text(value: object) -> str:
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return text.lower() if text.lower() in ("true", "false") else text


def _checked_codes(given: Any, width: int) -> np.ndarray:
    fix = f"give 'codes' as rows of {width} numbers, as encode returns them"
    try:
        codes = np.asarray(given)
    except ValueError:
        raise InvalidInput(f"The rows of 'codes' differ in length; {fix}.") from None
    if codes.dtype.kind not in "iuf":
        raise InvalidInput(f"'codes' holds something that is not a number; {fix}.")
    if codes.ndim != 2 or codes.shape[1] != width or not len(codes):
        raise InvalidInput(f"'codes' has the shape {codes.shape}; {fix}.")
    if not (valid := np.abs(codes) < _LARGEST_CODE).all():
        row, column = np.argwhere(~valid)[0]
        raise InvalidInput(f"Row {row}, column {column} of 'codes' is {codes[row, column]}; {fix}.")
    return np.ascontiguousarray(codes, dtype=np.float32)
