"""Two tables beside each other on one sheet, whose rows have nothing to do with one another."""

from collections.abc import Mapping
from itertools import groupby

import numpy as np
import pyarrow as pa

from ....api.errors import AmbiguousFile, quoted
from ...schema.arrow_arrays import is_text, pc
from ..options import ReadOptions
from ..tables.blocks import positional_name


def refuse_side_by_side(cells: Mapping[str, pa.Array], options: ReadOptions, name: str) -> None:
    """An empty, unnamed column is only a margin, unless the columns on one side end well before the others.

    Ignoring a side, or giving the kind of a column on the shorter one, settles it.
    """
    margins = {
        column
        for at, column in enumerate(cells)
        if column == positional_name(at) and not _filled(cells[column]).any()
    }
    if not margins:
        return
    sides = [
        kept
        for is_margin, side in groupby(cells, margins.__contains__)
        if not is_margin and len(kept := [column for column in side if column not in options.ignore]) > 1
    ]
    lengths = [max(len(np.trim_zeros(_filled(cells[column]), "b")) for column in side) for side in sides]
    for side, length in zip(sides, lengths, strict=True):
        if 0 < length < min(max(lengths) - 1, 0.95 * max(lengths)) and not options.kind.keys() & side:
            raise AmbiguousFile(
                f"There seem to be two tables side by side in {name}, as the columns {quoted(side[0])} to "
                f"{quoted(side[-1])} end after {length} of {max(lengths)} rows; pass --ignore for each "
                "column of the one to leave out, or --kind for one of these if it is all one table."
            )


def _filled(cells: pa.Array) -> np.ndarray:
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if is_text(kind) and isinstance(cells, pa.DictionaryArray):
        filled = pc.not_equal(cells.dictionary, "").take(cells.indices).fill_null(False)
    else:
        filled = pc.not_equal(cells, "").fill_null(False) if is_text(kind) else cells.is_valid()
    return filled.to_numpy(zero_copy_only=False)
