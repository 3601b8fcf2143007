"""The index steps of a run: check the rows' ids before the fit, and store their codes with the version."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

import numpy as np

from ..api.errors import BrokenBundle, InvalidOption, quoted
from ..api.operations import SIMILAR
from ..data.readers.options import ReadOptions
from ..data.schema import Schema
from ..models.engine import Engine
from ..models.index import Index
from ..models.index.rows import NoIdColumn, RowReader
from ..models.index.segment import CodedRows, Counts, Segment, is_among
from ..models.manifest import INDEX, IndexSpec, Manifest
from ..models.runtime import Runtime
from ..models.store import Store
from .progress import Progress


@contextmanager
def explaining_inherited_id(id: str | None, earlier: Manifest | None) -> Iterator[None]:
    """If the data lacks the column `id`, which the user did not name, say where that name is from."""
    try:
        yield
    except (InvalidOption, NoIdColumn) as error:
        if not (
            earlier and id and (isinstance(error, NoIdColumn) or f"no column {quoted(id)}" in str(error))
        ):
            raise
        raise InvalidOption(
            f"The data has no column {quoted(id)}, from which the index of {earlier.reference} takes its "
            "ids; add it, name another with --id, or pass --no-index."
        ) from None


def check_added_rows(store: Store, earlier: Manifest | None) -> None:
    """Raise `BrokenBundle` now, and not after the fit, if rows that the run must keep are damaged."""
    if earlier:
        deque(store.index_files(earlier).additions(), maxlen=0)


def open_rows(data: Any, schema: Schema, options: ReadOptions, id: str | None) -> RowReader:
    """A reader of every row of the training data, including any that training leaves out.

    A bad id is refused now, and not after the fit. File names need no check, and are slow to read twice.
    """
    reader = RowReader(data, schema, options, id)
    if id:
        reader.check_ids()
    return reader


def with_index(
    draft: Manifest,
    files: dict[str, bytes],
    reader: RowReader,
    began: datetime,
    earlier: IndexSpec | None,
    progress: Progress,
) -> tuple[Manifest, dict[str, bytes]]:
    """The version with the codes of all the reader's rows. `earlier` is the index of the version before."""
    progress.update("index", 0.0, None)
    index = Engine(None, draft, _runtime(draft), files).index
    codes = np.concatenate([index.encode(chunk.rows.values) for chunk in reader.chunks()])
    segment = Segment.of([CodedRows.exactly(reader.distinct_ids(), codes)], Counts(reader.id))
    # Added rows keep their numbers for as long as no training file reaches them.
    first_added = 0 if reader.id else max(len(codes), earlier.first_added if earlier else 0)
    spec = IndexSpec(rows=len(codes), id=reader.id, read=began, first_added=first_added)
    changes = {"index": spec, "operations": (*draft.operations, SIMILAR.name)}
    return draft.model_copy(update=changes), files | {INDEX: segment.serialise()}


def index_added_rows(store: Store, manifest: Manifest, earlier: Manifest | None, progress: Progress) -> None:
    """Store the new version's codes of the rows that were added before it, and say what its index holds."""
    own, before = manifest.index, earlier and earlier.index
    has_added = store.index_files(manifest).has(1)
    if not (own or has_added):
        return
    if own:
        named = f"by {quoted(own.id)}" if own.id else "by their numbers from 0"
        replacing = ", in place of the earlier file's" if before else ""
        progress.note(f"Indexed the file's {own.rows:,} rows, {named}{replacing}.")
    index = Engine(store, manifest, _runtime(manifest)).index
    if own and earlier and (dropped := _count_dropped(store, earlier, index)):
        progress.note(
            f"The index no longer has {dropped:,} training rows of version {earlier.version}; rows that "
            "`latentry index` adds are kept by every retrain."
        )
    if not has_added:
        return
    saved = index.save()
    progress.note(f"With the rows that `latentry index` added, the index has {saved.rows:,}.")
    if index.displaced:
        progress.note(
            f"{index.displaced:,} of the added rows differ from the file's rows of the same ids, which are "
            "found in their place."
        )
    is_numbered = own and not own.id and saved.rows > own.rows
    if own and is_numbered and (moved := own.first_added - (before.first_added if before else 0)):
        progress.note(
            f"Their numbers rise by {moved:,}, to follow the file's; --id gives ids that never change."
        )
    if own and before and own.id and before.id and own.id != before.id:
        progress.note(f"The added rows keep the ids that they had from {quoted(before.id)}.")
    for warning in saved.warnings:
        progress.note(warning)


def _count_dropped(store: Store, earlier: Manifest, index: Index) -> int:
    """How many of the earlier version's training rows the new `index` lacks, as far as ids can tell."""
    if earlier.index and earlier.index.id and earlier.index.id == index.id:
        with suppress(BrokenBundle):  # the new version needs nothing from that file
            ids = Segment.parse(store.read(earlier, INDEX)).ids
            return int((~is_among(ids, index.searcher().ids)).sum())
    return 0


def _runtime(manifest: Manifest) -> Runtime:
    """On the GPU if the fit was, and if ONNX Runtime can use it too."""
    return Runtime("cpu" if manifest.recipe.device == "cpu" else "auto")
