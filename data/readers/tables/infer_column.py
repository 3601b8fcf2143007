"""Inferring one column of a training table: whether to use it, its vocabulary and its statistics."""

from collections.abc import Iterable
from functools import partial
from itertools import filterfalse
from math import floor, log10
from typing import Any

import numpy as np
import pyarrow as pa

from ....api.errors import InvalidInput
from ...schema.arrow_arrays import distinct_cells, is_number, is_text
from ...schema.column import MIN_ROWS, UNKNOWN, CellError, Column
from ...schema.column_names import ID, plain_words, says
from ...schema.dates import DAY
from ...schema.identifiers import SOME_EMAILS, holds_email, holds_identifier, identifier_reason
from ...schema.literals import as_id, category_text, int_if_whole
from ...schema.table import EMPTY, IGNORED, NESTED
from .codes import are_integer_codes, is_place_code, is_product_code
from .column_sample import ColumnSample
from .infer_kind import as_numeric_category, infer_kind
from .left_out import MAX_VALUES, integer_reason, text_reason
from .locale_formats import FileLocale

_SAMPLED_NUMBERS = 400


def infer_input(name: str, locale: FileLocale, *, may_be_id: bool) -> tuple[Column, np.ndarray] | str:
    """An input column with its (rows,) encoded values, or the reason to leave it out.

    Unless it `may_be_id`, a column of numbers is never taken for an identifier.
    """
    if name in locale.options.ignore:
        return IGNORED
    sample, asked = locale.samples[name], locale.options.kind.get(name)
    if pa.types.is_nested(sample.cells.type):
        return NESTED
    is_taken = asked or (is_number(sample.cells.type) and not may_be_id)
    inferred = infer_kind(name, locale, asked) if is_taken else _infer_or_leave_out(name, locale)
    sample.release()
    if isinstance(inferred, str):
        return inferred
    if np.isnan(inferred[1]).all():
        return EMPTY
    column, values = _limit_vocabulary(*inferred)
    if not is_taken and column.is_text and any(holds_email(str(value)) for value in column.values):
        return SOME_EMAILS  # too rare for the sample
    return with_statistics(column, values), values


def repeated_identifier_reason(name: str, sample: ColumnSample) -> str | None:
    """Why a column is an identifier however often its values repeat, if it is one."""
    return identifier_reason(name, _distinct_values(sample), partial(_repeats, sample.cells))


def _infer_or_leave_out(name: str, locale: FileLocale) -> tuple[Column, np.ndarray] | str:
    """Infer a column whose kind was not given, or say why it is left out."""
    sample, words = locale.samples[name], plain_words(name)
    distinct, repeats = _distinct_values(sample), partial(_repeats, sample.cells)
    # Before parsing, since an identifier or a code may pass for a number or a date, or fail as one.
    if reason := identifier_reason(name, distinct, repeats):
        return reason
    if is_place_code(words, distinct, repeats):
        return infer_kind(name, locale, "category")
    if is_product_code(words, distinct):
        column, values = infer_kind(name, locale, "category")
    else:
        column, values = _infer_or_text(name, locale) if says(words, ID) else infer_kind(name, locale, None)

    if column.kind == "category" and column.values:
        return text_reason(column, values, words) or (column, values)
    if column.kind == "integer" and len(given := values[~np.isnan(values)]):
        if reason := integer_reason(words, given):
            return reason
        if are_integer_codes(words, given):
            return as_numeric_category(column, values)
    return column, values


def _infer_or_text(name: str, locale: FileLocale) -> tuple[Column, np.ndarray]:
    """Infer a column in which a word among numbers is no fault, but makes a category of it."""
    try:
        return infer_kind(name, locale, None)
    except (CellError, InvalidInput):
        return infer_kind(name, locale, "category")


def read_label(name: str, locale: FileLocale) -> tuple[Column, np.ndarray]:
    """A label's column as it may be stored, and its (rows,) own values."""
    asked = locale.options.kind.get(name)
    column, values = infer_kind(name, locale, asked) if asked else _infer_or_text(name, locale)
    own = _own_values(column, values)
    if column.kind == "category":
        counts = np.bincount(values[values >= 0].astype(np.intp), minlength=len(column.values))
        common = np.sort(np.argsort(-counts, kind="stable")[: min(MAX_VALUES, (counts >= MIN_ROWS).sum())])
        column = column.model_copy(update={"values": [column.values[at] for at in common]})
    if repeated_identifier_reason(name, locale.samples[name]) or (
        column.kind == "category" and not column.values
    ):
        column = Column(name=name, kind="text")  # which is never generated
    return column, own


def _own_values(column: Column, values: np.ndarray) -> np.ndarray:
    """Numbers where they are numbers, and otherwise objects."""
    if column.kind in ("number", "duration"):
        return values
    if column.kind == "integer" or (column.kind == "boolean" and column.values == [0, 1]):
        return values.astype(np.int64) if np.isfinite(values).all() else values
    return np.array(column.to_cells(values.tolist()), object)


def with_statistics(column: Column, values: np.ndarray) -> Column:
    """The column with its share of missing values and its typical value, from (rows,) encoded `values`."""
    finite = np.isfinite(values)
    given = values if finite.all() else values[finite]
    statistics: dict[str, Any] = {"missing": float(np.isnan(values).mean()), "typical": 0.0}
    if len(given) and column.values:
        statistics["typical"] = float(np.bincount(given.astype(np.int16)[given >= 0]).argmax())
    elif len(given) and column.is_ordered:
        middle = (len(given) - 1) // 2  # the lower of two, so that it is a cell
        median = float(np.partition(given, middle)[middle])
        summary = column.summarise(given.min(), median, given.max())
        statistics |= {"typical": median, "rounded_mean": _rounded_mean(column, given), "summary": summary}
    return column.model_copy(update=statistics)


def _rounded_mean(column: Column, given: np.ndarray) -> float:
    """The mean to three digits, or to more where only later ones vary, as in years and longitudes."""
    mean, span = float(given.mean()), float(np.ptp(given))
    if column.kind == "datetime":
        step = DAY if span > DAY else 3600
        return mean // step * step
    is_narrow = 0 < span < abs(mean) / 10
    rounded = round(mean, 1 - floor(log10(span))) if is_narrow else float(f"{mean:.3g}")
    return float(round(rounded)) if column.kind == "integer" else rounded


def _limit_vocabulary(column: Column, values: np.ndarray) -> tuple[Column, np.ndarray]:
    """Keep a category's commonest `MAX_VALUES` values."""
    if len(column.values) <= MAX_VALUES:
        return column, values
    given = ~np.isnan(values)
    indices = values[given].astype(np.intp)
    kept = np.sort(np.argsort(-np.bincount(indices), kind="stable")[:MAX_VALUES])
    renumbered = np.full(len(column.values), UNKNOWN)
    renumbered[kept] = np.arange(MAX_VALUES)
    values = values.copy()
    values[given] = renumbered[indices]
    return column.model_copy(update={"values": [column.values[at] for at in kept]}), values


def new_categories(column: Column, unknown: pa.Array) -> list[Any]:
    """The commonest of these unknown cells, as many as the vocabulary has room for."""
    distinct, indices = distinct_cells(unknown)
    ranked = [distinct[at] for at in np.argsort(-np.bincount(indices), kind="stable")[: 4 * MAX_VALUES]]
    if column.is_text:
        values: Iterable[Any] = map(category_text, ranked)
        if not any(holds_identifier(str(value)) for value in column.values):  # as it may, with --kind
            values = filterfalse(holds_identifier, values)
    else:
        numbers = map(column.as_number, ranked)
        values = (int_if_whole(float(number)) for number in numbers if number is not None)
    return sorted(list(dict.fromkeys(values))[: max(MAX_VALUES - len(column.values), 0)])


def withheld_column(column: Column, locale: FileLocale) -> tuple[Column, np.ndarray]:
    """A withheld column as a new version has it, and its (rows,) values, which are all missing.

    Its vocabulary becomes one of placeholders, since the earlier version's weights fix the size.
    """
    sample = locale.samples[column.name]
    values = np.full(len(sample.cells), np.nan)
    sample.release()
    placeholders = [f"#{at}" if column.is_text else at for at in range(len(column.values))]
    return column.model_copy(update={"values": placeholders, "missing": 1.0, "typical": 0.0}), values


def _distinct_values(sample: ColumnSample) -> list[str]:
    """Some of a column's distinct values as text, in order of appearance. Fractions and dates give none."""
    if is_text(sample.cells.type):
        return [as_id(text) if text.endswith(".0") else text for text in sample.counts]
    if not is_number(sample.cells.type) or pa.types.is_duration(sample.cells.type):
        return []
    given = sample.cells.drop_null().to_numpy(zero_copy_only=False)
    if len(given) > _SAMPLED_NUMBERS:  # Random, because a stride can land on the same few people.
        given = given[np.sort(np.random.default_rng(0).integers(len(given), size=_SAMPLED_NUMBERS))]
    cells = dict.fromkeys(given[given == given].tolist())
    return [] if any(cell % 1 for cell in cells) else list(map(str, map(int, cells)))


def _repeats(cells: pa.Array) -> bool:
    """Whether a column's values fill one and a half rows each, but for the commonest, which may be blank."""
    counts = np.sort(cells.drop_null().value_counts().field("counts").to_numpy())[:-1]
    return bool(counts.sum() >= 1.5 * len(counts))
