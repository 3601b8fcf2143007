"""Writes results as JSON, which is one object of fields, or as JSON Lines."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import orjson

from ...api.answers import MAX_WARNINGS, changed_names, free_name, prefix_clashing_names
from ...api.inputs import columns_to_dicts
from ...api.kept_columns import columns_of_rows, rows_in_place
from ...api.serialisation import dumps
from ...api.targets import PREDICTION_FIELDS, Target
from ..result import Result
from ..schema import TableSchema
from ..schema.given import GivenCells
from ..schema.rows import kept_list
from ..schema.to_python import are_floats
from .explanations import EXPLANATIONS
from .spool import Spool

_NUMBER = _BREAK = orjson.Fragment(b"\n")
"""A number's place in a template, or where to split a list. Compact JSON has no line break of its own."""


def collect_warnings(results: Sequence[Result]) -> list[str]:
    """The first `MAX_WARNINGS` distinct warnings of the results."""
    distinct = dict.fromkeys(warning for result in results for warning in result.rows.warnings)
    return list(distinct)[:MAX_WARNINGS]


def write_json(results: Iterable[Result]) -> Iterator[bytes]:
    """Write one object: the model, its version, the warnings, and a list for each field and kept column."""
    first = next(results := iter(results))
    if (second := next(results, None)) is None:
        yield dumps(_add_entries(first, _metadata(first)))
    else:
        yield from _write_streamed(first, chain([second], results))


def _write_streamed(first: Result, later: Iterable[Result]) -> Iterator[bytes]:
    """Write the first field as its chunks come. The other fields and the warnings are held until its end."""
    entries = _entries(first)
    leading = next(iter(first.fields))
    others = [name for name in dict.fromkeys([*first.fields, *entries]) if name != leading]
    warnings = dict.fromkeys(first.rows.warnings)
    metadata = {key: value for key, value in _metadata(first).items() if key != "warnings"}
    yield dumps(metadata | {leading: entries[leading]})[:-2]
    with ExitStack() as stack:
        spools = {name: stack.enter_context(Spool()) for name in others}
        for name, spool in spools.items():
            spool.add(b"],%b:%b" % (dumps(name), dumps(entries[name])[:-1]))
        for result in later:
            entries = _entries(result)
            yield _continuation(entries[leading])
            for name, spool in spools.items():
                spool.add(_continuation(entries[name]))
            warnings |= dict.fromkeys(result.rows.warnings if len(warnings) < MAX_WARNINGS else ())
        yield from chain.from_iterable(spools.values())
    yield b'],"warnings":%b}' % dumps(list(warnings)[:MAX_WARNINGS])


def _continuation(entries: Any) -> bytes:
    return b"," + memoryview(dumps(entries))[1:-1]


def write_json_per_request(result: Result, rows: int) -> list[bytes]:
    """Split a batched result into a `write_json` body for each request, where each had `rows` rows."""
    if len(result) == rows:
        return [dumps(_add_entries(result, _metadata(result)))]
    metadata, document, starts = _metadata(result), _entries(result), range(0, len(result), rows)
    template = b"%b,%b}" % (dumps(metadata)[:-1], _member_template(document))
    fields = ([dumps(entries[start : start + rows]) for start in starts] for entries in document.values())
    return [template % own for own in zip(*fields, strict=True)]


def _metadata(result: Result) -> dict[str, Any]:
    manifest = result.manifest
    metadata = {"model": manifest.name, "version": manifest.version, "warnings": result.rows.warnings}
    if result.keeps_all:  # JavaScript reorders an object's keys that look like integers
        metadata["kept_order"] = list(_kept_by_key(result))
    return metadata


def _kept_by_key(result: Result) -> dict[str, Any]:
    """The kept columns, under keys that the reply has no other use for."""
    taken = [*result.fields, "kept_order"] if result.keeps_all else result.fields
    return prefix_clashing_names(taken, result.rows.kept)


def write_json_lines(results: Iterable[Result]) -> Iterator[bytes]:
    """Write a line for each row. Named `outputs` are not nested beside `changed`, so the file is a table."""
    for result in results:
        if result.rows.is_whole:
            yield _whole_lines(result)
            continue
        names, schema = [*result.rows.kept, *result.table_fields], result.manifest.data_schema
        entries = [_json_by_row(field_entries(result, name)) for name in names]
        line = b"{%b}\n" % _member_template(names)
        if names == ["outputs"] and result.rows.form == "objects":
            line = b"%b\n"
        elif _is_denoised_table(names) and result.rows.form == "objects" and schema.kind == "table":
            entries[0] = [row[:-1] for row in entries[0]]
            line = b"%%b,%b}\n" % _member_template(
                free_name(name, "reply", schema.names) for name in names[1:]
            )
        yield b"".join(map(line.__mod__, zip(*entries, strict=True)))


def _whole_lines(result: Result) -> bytes:
    """The input's own rows, under their own keys, with the fields in place or after them."""
    columns = _kept_lists(result)
    fields = {name: field_entries(result, name) for name in result.table_fields}
    if result.is_in_place and result.rows.form == "objects":
        columns = columns_of_rows(fields.pop("outputs"))
    columns |= {free_name(name, "reply", columns): entries for name, entries in fields.items()}
    line = b"{%b}\n" % _member_template(columns)
    return b"".join(map(line.__mod__, zip(*map(_json_by_row, columns.values()), strict=True)))


def _is_denoised_table(names: list[str]) -> bool:
    return names[0] == "outputs" and {"changed", "confidence"}.issuperset(names[1:])


def _member_template(names: Iterable[str]) -> bytes:
    """The members of an object, with `%b` for each value."""
    return b",".join(orjson.dumps(name).replace(b"%", b"%%") + b":%b" for name in names)


def _json_by_row(entries: Any) -> list[bytes]:
    """The JSON of each row's entry, from one call of `dumps`, since each call takes a buffer of its own."""
    if not len(entries):
        return []
    if not isinstance(entries, np.ndarray):
        spaced = [_BREAK] * (2 * len(entries) - 1)
        spaced[::2] = entries
        return dumps(spaced)[1:-1].split(b",\n,")
    closing, opening = b"]" * (entries.ndim - 1), b"[" * (entries.ndim - 1)
    return dumps(entries)[1:-1].replace(closing + b"," + opening, closing + b"\n" + opening).split(b"\n")


def _kept_lists(result: Result) -> dict[str, list[Any]]:
    return {name: kept_list(cells) for name, cells in result.rows.kept.items()}


def _entries(result: Result) -> dict[str, Any]:
    return _add_entries(result, {})


def _add_entries(result: Result, document: dict[str, Any]) -> dict[str, Any]:
    """Add the kept columns and the fields to `document`."""
    if result.rows.kept:
        document |= {key: kept_list(cells) for key, cells in _kept_by_key(result).items()}
    for name in result.fields:
        document[name] = field_entries(result, name)
    return document


def field_entries(result: Result, name: str) -> Any:
    """A field or a kept column, with an entry for each row, for `dumps`."""
    values, rows = result.fields.get(name), result.rows
    if values is None:
        return rows.kept[name]
    if name in PREDICTION_FIELDS:
        return _prediction_objects(result.manifest.targets, name, values)
    if name in EXPLANATIONS:
        return EXPLANATIONS[name](result)
    if name not in ("outputs", "column_errors", "changed"):
        return values.tolist() if values.dtype == object else values
    schema = result.manifest.data_schema
    if schema.kind == "image":
        return schema.to_json(values, "nested" if name != "outputs" and rows.form == "files" else rows.form)
    if name == "changed":
        return changed_names(schema.names, values)
    if name == "outputs" and result.is_in_place and rows.form == "objects":
        return rows_in_place(_kept_lists(result), schema.to_json(values, "objects", rows.given))
    if name == "outputs" and schema.kind == "table" and (own := _own_rows(schema, values, rows.given)):
        return own
    if name == "outputs" and schema.kind == "table" and not are_floats(schema, values, rows.given):
        return schema.to_json(values, "arrays" if rows.form == "arrays" else "objects", rows.given)
    if rows.form == "arrays":
        return np.ascontiguousarray(values)
    return _fill_template(_object_template(*schema.names), values)


def _own_rows(
    schema: TableSchema, values: np.ndarray, given: GivenCells | None
) -> list[orjson.Fragment] | None:
    """`outputs` in the request's own text, if that was held."""
    if not given or given.origin != "json" or not given.lines:
        return None

    def write(columns: np.ndarray, made: np.ndarray) -> list[str]:
        cells = zip(columns.tolist(), made.tolist(), strict=True)
        return [dumps(*schema.columns[at].to_cells([value])).decode() for at, value in cells]

    return [orjson.Fragment(f"[{line}]") for line in given.patched_lines(values, write)]


def _prediction_objects(targets: Sequence[Target], field: str, values: np.ndarray) -> list[Any]:
    """`python_rows`, but with the numbers already JSON: a Python float would show a float32's noise."""
    if field == "probabilities":
        row = {each.column: dict.fromkeys(each.class_names, _NUMBER) for each in targets if each.classes}
        return _fill_template(dumps(row), values)
    columns = [
        np.array(target.classes, object)[cells.astype(np.intp)].tolist()
        if target.classes
        else _fill_template(dumps(_NUMBER), cells[:, None])
        for target, cells in zip(targets, values.T, strict=True)
    ]
    return columns_to_dicts([target.column for target in targets], columns)


@lru_cache(maxsize=32)
def _object_template(*names: str) -> bytes:
    return dumps(dict.fromkeys(names, _NUMBER))


def _fill_template(template: bytes, numbers: np.ndarray) -> list[orjson.Fragment]:
    """Write each row of (rows, cells) numbers into `template`, which is JSON with a `_NUMBER` for each cell.

    The numbers are written as one list, whose commas are then replaced by the keys: twice as fast as dicts.
    """
    opening, *between, closing = template.split(b"\n")
    holes = dumps(numbers.ravel())[1:-1].replace(b",", b"%b")
    text = b"%%b%b%%b" % holes % (opening, *(*between, closing + b"\n" + opening) * len(numbers))
    return list(map(orjson.Fragment, text.split(b"\n")[:-1]))
