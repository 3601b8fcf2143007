"""Turns a `generate` request into graph inputs. Randomness is drawn here, never inside a graph."""

import os
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from ..api.errors import InvalidInput, InvalidOption, quoted, suggest
from ..api.operations import GenerateOptions
from .manifest import Manifest

_ANY_CLASS = -1
_LARGEST_CODE = 1e9


def plan_generation(
    manifest: Manifest, options: GenerateOptions, like: np.ndarray | None, codes: Any, chunk_rows: int
) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """Yield a graph's name and its inputs for each chunk. `like` is encoded rows, `(rows, width)`."""
    options.check_sources(inputs=like is not None, codes=codes is not None)
    if codes is not None:
        codes = _checked_codes(codes, manifest.graphs["decode"].inputs[0].shape[0])
        if options.count not in (None, len(codes)):
            raise InvalidOption("Each code gives one row; give 'codes' without 'count'.")
        for start in range(0, len(codes), chunk_rows):
            yield "decode", {"codes": codes[start : start + chunk_rows]}
        return

    graph = "generate" if like is None else "vary"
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
        yield graph, feeds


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
    """One generator a process: making one takes longer than a row does, and a fork must not share it."""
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
        raise InvalidOption(
            f"The column {quoted(manifest.condition.column)} has no class {quoted(wanted)}; "
            f"{suggest(str(wanted), classes)}"
        )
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
