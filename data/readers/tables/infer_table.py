"""Encoding a whole table as a training set, under a schema that is inferred from it or under a model's."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....api.errors import InvalidInput, quoted
from ...files.limits import MAX_TABLE_CELLS, check_training_size
from ...schema import Column, LeftOut, TableSchema
from ...schema.arrow_arrays import is_text, pc
from ...schema.column import CHOICE_KINDS, UNKNOWN
from ...schema.dates import DAY, MONTH
from ...schema.from_arrow import encode_arrow_column, with_arrow_ngrams
from ...schema.literals import fold_text
from ...schema.ngrams import TEXT_FEATURES
from ...schema.table import EMPTY, IGNORED, Content
from ..dataset import Dataset, text_advice
from ..options import ReadOptions
from .blocks import TableStream, positional_name
from .collect import collect_columns, release_memory
from .column_sample import ColumnSample
from .holders import find_content, is_identifier, number_holders, shows_identifier
from .infer_column import MAX_VALUES, infer_input, new_categories, read_label, withheld_column
from .infer_dates import find_step
from .locale_formats import FileLocale
from .opening import check_names, match_names
from .questions import Questions, format_flag
from .rereading import table_origin

_PART_CELLS, _LARGE_CELLS = 2**22, 2**25
_FEWER_TEXTS = f"a text cell counts as {TEXT_FEATURES}, so train on a sample of the rows"
_NO_CELLS = ColumnSample(pa.nulls(0), [])  # for an ignored column, which is not sampled


def load_table(stream: TableStream, schema: TableSchema | None, grow: bool) -> Dataset:
    """Read and encode the whole table. With no `schema`, one is inferred."""
    options = stream.options
    cells, lines = collect_columns(stream)
    place, given = stream.place_of(lines), list(cells)
    own_names = dict(zip(match_names(stream, given, schema) if schema else given, given, strict=True))
    cells = {name: cells[own] for name, own in own_names.items()}
    check_names(cells, options.label if schema else [*options.label, *options.ignore, *options.kind])
    short_sides = _short_sides(cells, options) if not schema and stream.unit == "Line" else []

    names, label_names = list(cells), dict.fromkeys(options.label or (schema.labels if schema else []))
    wanted = set(schema.names if schema else cells.keys() - options.ignore).union(label_names)
    locale = FileLocale(stream)
    locale.sample({name: cells[name] for name in names if name in wanted}, place)
    holders = list(_unread_holders(cells, wanted, schema, options.na))
    kinds = {each.name: each.kind for each in schema.columns} if schema else options.kind
    texts = {name: own for name, own in cells.items() if kinds.get(name) == "text"}
    ignored: dict[str, Content] = (
        {}
        if schema
        else {name: find_content(name, cells[name], IGNORED, options.na) for name in options.ignore}
    )
    del cells  # From here each column's text is freed as soon as it is encoded.
    questions, labels, label_columns = Questions(options.na, place), {}, []
    for name in filter(names.__contains__, label_names):
        with questions.collecting(locale.samples[name], trained=False):
            column, labels[name] = read_label(name, locale)
            label_columns += [column] * (column.kind != "text")
    if schema:
        encoded, left_out = _encode_trained_columns(schema, locale, questions, grow), schema.left_out
    else:
        inputs = [name for name in names if name not in label_names]
        encoded, left_out = _infer_columns(inputs, locale, questions, stream, holders, ignored)
    columns = [column for column, _ in encoded]
    for side in short_sides:
        questions.add(side.question(stream.name, columns))
    questions.ask()
    if not encoded:
        reasons = "; ".join(f"{column.name} is {column.reason}" for column in left_out[:5])
        raise InvalidInput(
            f"No column of {stream.name} can be learned from ({reasons or 'all are labels'}); "
            "add measurements or categories, or keep a column with --kind."
            + "".join(f" {advice}" for advice in text_advice(left_out))
        )

    notes = stream.notes.take() + locale.take_notes([*(column.name for column in columns), *labels])
    notes += [note for pair in encoded for note in _category_notes(*pair, is_retrain=bool(schema) and grow)]
    fitted = TableSchema(
        columns=columns,
        labels=list(labels),
        label_columns=label_columns,
        left_out=left_out,
        withheld=schema.withheld if schema else {},
        file_order=names if stream.named or not schema else schema.file_order,
        header_digests=stream.header_digests,
    )
    by_column = [values for _, values in encoded]
    del encoded
    values = _stack(by_column)
    fitted.check(values, place=place)
    if fitted.text_at:
        check_training_size(stream.name, len(values) * fitted.input_width, MAX_TABLE_CELLS, _FEWER_TEXTS)
        values = with_arrow_ngrams(fitted, values, (texts[fitted.names[at]] for at in fitted.text_at))
    holders, kept = [numbers for numbers in holders if numbers is not None], None
    if options.ignore and not schema and (blank := np.isnan(values).all(axis=1)).any():
        # Lines that only ignored columns fill, as below the end of the shorter of two tables.
        kept = np.flatnonzero(~blank)
        values, labels = values[kept], {name: cells[kept] for name, cells in labels.items()}
        holders = [numbers[kept] for numbers in holders]
    if not schema and not (np.fmax.reduce(values) > np.fmin.reduce(values)).any():
        others = "".join(f", and {column.name} is {column.reason}" for column in left_out[:3])
        problem = f"every column is constant{others}"
        raise InvalidInput(f"There is nothing to learn from {stream.name}: {problem}; give rows that differ.")
    held_by = np.stack(holders, 1) if holders else None
    origin = table_origin(stream, lines, own_names, kept)
    return Dataset(fitted, values, labels, notes, holders=held_by, origin=origin)


def _unread_holders(
    cells: Mapping[str, pa.Array], read: set[str], schema: TableSchema | None, missing_tokens: list[str]
) -> Iterator[np.ndarray | None]:
    """The holders of each identifier that is withheld, or is not among the columns that are `read`."""
    known = set(schema.withheld if schema else ())
    known.update(
        column.name for column in (schema.left_out if schema else ()) if shows_identifier(column.reason)
    )
    for name, own in cells.items():
        if name in known or (name not in read and is_identifier(name, own, missing_tokens)):
            yield number_holders(own, missing_tokens)


def _infer_columns(
    names: list[str],
    locale: FileLocale,
    questions: Questions,
    stream: TableStream,
    holders: list[np.ndarray | None],
    ignored: Mapping[str, Content],
) -> tuple[list[tuple[Column, np.ndarray]], list[LeftOut]]:
    """The columns to learn from and those left out. An identifier among these adds to `holders`."""
    encoded, left_out = [], []
    unnamed = set(map(positional_name, range(len(names) + len(locale.options.label))))
    rows = max((len(sample.cells) for sample in locale.samples.values()), default=0)
    for index, name in enumerate(names):
        sample = locale.samples.get(name, _NO_CELLS)
        with questions.collecting(sample, trained=False):
            cells = sample.cells  # which inference releases
            # Callers send an array's rows at their full width, so its numbers all stay.
            result = infer_input(name, locale, may_be_id=stream.named or bool(stream.separator))
            if not isinstance(result, str):
                encoded.append(result)
            elif result != EMPTY or name not in unnamed or not stream.named:
                content = ignored.get(name) or find_content(name, cells, result, locale.options.na)
                left_out.append(LeftOut(name=name, reason=result, content=content))
                if shows_identifier(result):
                    holders.append(number_holders(cells, locale.options.na))
        release_memory(index, rows)
    return encoded, left_out


def _encode_trained_columns(
    schema: TableSchema, locale: FileLocale, questions: Questions, grow: bool
) -> list[tuple[Column, np.ndarray]]:
    encoded = []
    for column in schema.columns:
        with questions.collecting(locale.samples[column.name], trained=True):
            is_withheld = column.name in schema.withheld
            encoded.append(
                withheld_column(column, locale) if is_withheld else _encode_trained(column, locale, grow)
            )
    return encoded


def _encode_trained(column: Column, locale: FileLocale, grow: bool) -> tuple[Column, np.ndarray]:
    """A model's column, with new categories or days if it may `grow`, and its (rows,) encoded values."""
    sample = locale.samples[column.name]
    in_file = locale.adapt(locale.with_missing_tokens(column), sample, trained=True)
    values = encode_arrow_column(in_file, sample.cells)
    may_grow = column.kind == "category" or column.values == [0, 1]  # as a count does that reaches 2
    unknown = sample.cells.filter(values == UNKNOWN) if grow and may_grow else ()
    if len(unknown) and (added := new_categories(in_file, unknown)):
        grown: dict[str, object] = {"kind": "category", "values": [*column.values, *added]}
        if not column.is_text and column.kind == "category":
            padded = (len(text) for text in sample.counts if text.isdigit() and text[0] == "0" != text)
            grown["digits"] = min(padded, default=column.digits)
        column = column.model_copy(update=grown)
        values = encode_arrow_column(in_file.model_copy(update=grown), sample.cells)
    is_monthly = column.kind == "datetime" and column.resolution >= MONTH
    if grow and is_monthly and (step := find_step(values + (column.utc_offset or 0))) < column.resolution:
        column = column.model_copy(update={"resolution": float(max(step, DAY))})
    sample.release()
    return column.model_copy(update={"missing": float(np.isnan(values).mean()), "gaps": in_file.gaps}), values


def _category_notes(column: Column, values: np.ndarray, *, is_retrain: bool) -> Iterator[str]:
    """Notes on values that differ only in letter case, width or a final full stop, and on unknown cells."""
    if column.kind not in CHOICE_KINDS:
        return
    subject, seen = f"Column {quoted(column.name)}", {}
    for word in (word for word in column.values if isinstance(word, str) and len(word) > 2):
        if (other := seen.setdefault(fold_text(word), word)) != word:
            yield f"{subject} has both {quoted(other)} and {quoted(word)}, which count as two categories."
            break
    if unknown := int((values == UNKNOWN).sum()):
        is_full = len(column.values) >= MAX_VALUES
        known = f"its {MAX_VALUES} commonest values" if is_full else "the model's values"
        # A retrain adds values only to a category, but one that changes a kind works the columns out anew.
        flag = format_flag("kind", f"{column.name}=category")
        fix = f" To learn them, pass {flag}." if is_retrain and column.kind == "boolean" else ""
        yield f"{subject} has {unknown:,} cells outside {known}; they count as unknown.{fix}"


def _stack(columns: list[np.ndarray]) -> np.ndarray:
    """Stack columns as (rows, columns). A large table is freed as it is copied, which empties `columns`."""
    pa.default_memory_pool().release_unused()
    rows, width = len(columns[0]), len(columns)
    parts: list[list[np.ndarray] | np.ndarray] = [columns]
    if rows * width > _LARGE_CELLS:  # Only a whole array can be freed, so the rows are regrouped first.
        step = _PART_CELLS // width + 1
        parts = [np.empty((width, min(step, rows - start))) for start in range(0, rows, step)]
        while columns:
            cells = columns.pop()
            for at in range(len(parts)):
                parts[at][len(columns)] = cells[at * step : (at + 1) * step]
            del cells
            release_memory(len(columns), rows)
    values, done = np.empty((rows, width)), 0
    while parts:
        part = parts.pop(0)
        for start in range(0, len(part[0]), 8192):  # In bands, so that the scattered writes stay in cache.
            band = [cells[start : start + 8192] for cells in part]
            np.stack(band, axis=1, out=values[done : (done := done + len(band[0]))])
    return values


class _ShortSide(NamedTuple):
    """Columns that fill only `length` of a file's `rows`, and the `others` beside them."""

    names: list[str]
    others: list[str]
    length: int
    rows: int

    def question(self, file: str, columns: list[Column]) -> str:
        """Ask whether they are a table of their own. The advice keeps the kind of one of these `columns`."""
        kinds = (f"{column.name}={column.kind}" for column in columns if column.name in self.names)
        keep = format_flag("kind", next(kinds, f"{self.names[0]}=category"))
        these, others = (
            " ".join(format_flag("ignore", name) for name in side) for side in (self.names, self.others)
        )
        return (
            f"There seem to be two tables side by side in {file}, as the columns {quoted(self.names[0])} to "
            f"{quoted(self.names[-1])} end after {self.length} of {self.rows} rows; pass {these} to leave "
            f"them out, or {others} to keep only them, or {keep} if it is all one table."
        )


def _short_sides(cells: Mapping[str, pa.Array], options: ReadOptions) -> list[_ShortSide]:
    """Find tables side by side: an empty unnamed column parts them, and one ends well before another.

    Ignoring a side, or giving the kind of a column on the shorter one, settles it.
    """
    unnamed = (column for at, column in enumerate(cells) if column == positional_name(at))
    margins = {column for column in unnamed if not _filled(cells[column]).any()}
    if not margins:
        return []
    sides = [
        kept
        for is_margin, side in groupby(cells, margins.__contains__)
        if not is_margin and len(kept := [column for column in side if column not in options.ignore]) > 1
    ]
    lengths = [max(len(np.trim_zeros(_filled(cells[column]), "b")) for column in side) for side in sides]
    rows = max(lengths, default=0)
    return [
        _ShortSide(side, [name for other in sides if other != side for name in other], length, rows)
        for side, length in zip(sides, lengths, strict=True)
        if 0 < length < min(rows - 1, 0.95 * rows) and not options.kind.keys() & side
    ]


def _filled(cells: pa.Array) -> np.ndarray:
    dtype = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if is_text(dtype) and isinstance(cells, pa.DictionaryArray):
        filled = pc.not_equal(cells.dictionary, "").take(cells.indices).fill_null(False)
    else:
        filled = pc.not_equal(cells, "").fill_null(False) if is_text(dtype) else cells.is_valid()
    return filled.to_numpy(zero_copy_only=False)
