"""Results as JSON: one object of fields, or one line for each row."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import Any

import numpy as np
import orjson

from ...api import targets
from ...api.answers import MAX_WARNINGS
from ...api.serialisation import dumps, json_objects
from ..result import Result
from .waiting import Waiting


def collect_warnings(results: Sequence[Result]) -> list[str]:
    distinct = dict.fromkeys(warning for result in results for warning in result.rows.warnings)
    return list(distinct)[:MAX_WARNINGS]


def write_json(results: Iterable[Result]) -> Iterator[bytes]:
    first = next(results := iter(results))
    if (second := next(results, None)) is None:
        yield dumps(_entries(first, _about(first)))
    else:
        yield from _write_in_pieces(first, chain([second], results))


def _write_in_pieces(first: Result, later: Iterable[Result]) -> Iterator[bytes]:
    """The first field goes out as it comes. The others, and the warnings, wait for its end."""
    leading, *others = *first.fields, *first.rows.kept
    warnings = dict.fromkeys(first.rows.warnings)
    about = {"model": first.manifest.name, "version": first.manifest.version}
    yield dumps(about | {leading: field_entries(first, leading)})[:-2]
    with ExitStack() as stack:
        waiting = {name: stack.enter_context(Waiting()) for name in others}
        for name, pieces in waiting.items():
            pieces.add(b"],%b:%b" % (dumps(name), dumps(field_entries(first, name))[:-1]))
        for result in later:
            yield _continued(result, leading)
            for name, pieces in waiting.items():
                pieces.add(_continued(result, name))
            warnings |= dict.fromkeys(result.rows.warnings if len(warnings) < MAX_WARNINGS else ())
        yield from chain.from_iterable(waiting.values())
    yield b'],"warnings":%b}' % dumps(list(warnings)[:MAX_WARNINGS])


def _continued(result: Result, name: str) -> bytes:
    return b"," + memoryview(dumps(field_entries(result, name)))[1:-1]


def write_json_per_request(result: Result, rows: int) -> list[bytes]:
    """What `write_json` would give each of the requests, of `rows` rows, that made up `result`."""
    if len(result) == rows:
        return [dumps(_entries(result, _about(result)))]
    about, document, starts = _about(result), _entries(result, {}), range(0, len(result), rows)
    template = b"%b,%b}" % (dumps(about)[:-1], _holes(document))
    fields = ([dumps(entries[start : start + rows]) for start in starts] for entries in document.values())
    return [template % share for share in zip(*fields, strict=True)]


def _about(result: Result) -> dict[str, Any]:
    return {
        "model": result.manifest.name,
        "version": result.manifest.version,
        "warnings": result.rows.warnings,
    }


def write_json_lines(results: Iterable[Result]) -> Iterator[bytes]:
    """A line for each row. Named outputs that stand alone are the line itself, so the file is a table."""
    for result in results:
        entries = _entries(result, {})
        bare = list(entries) == ["outputs"] and result.rows.form == "objects"
        line = b"%b\n" if bare else b"{%b}\n" % _holes(entries)
        yield b"".join(map(line.__mod__, zip(*map(json_by_row, entries.values()), strict=True)))


def _holes(names: Iterable[str]) -> bytes:
    """The members of an object, with `%b` for each value."""
    return b",".join(orjson.dumps(name).replace(b"%", b"%%") + b":%b" for name in names)


def json_by_row(entries: Any) -> list[bytes]:
    """The JSON of each row's entry."""
    if not isinstance(entries, np.ndarray):
        return list(map(dumps, entries))
    closing, opening = b"]" * (entries.ndim - 1), b"[" * (entries.ndim - 1)
    return dumps(entries)[1:-1].replace(closing + b"," + opening, closing + b"\n" + opening).split(b"\n")


def _entries(result: Result, document: dict[str, Any]) -> dict[str, Any]:
    """Add the kept columns and the fields to `document`."""
    if result.rows.kept:
        document |= result.rows.kept
    for name in result.fields:
        document[name] = field_entries(result, name)
    return document


def field_entries(result: Result, name: str) -> Any:
    """A field or a kept column, with an entry for each row, for `dumps`."""
    values, rows = result.fields.get(name), result.rows
    if values is None:
        return rows.kept[name]
    if name in targets.FIELDS:
        return targets.json_rows(result.manifest.targets, name, values)
    if name not in ("outputs", "column_errors"):
        return values
    schema = result.manifest.data_schema
    if schema.kind == "image":
        return schema.to_json(values, "nested" if name != "outputs" and rows.form == "files" else rows.form)
    if name == "outputs" and schema.kind == "table" and schema.kinds != {"number"}:
        return schema.to_json(values, "arrays" if rows.form == "arrays" else "objects", rows.unknown)
    return np.ascontiguousarray(values) if rows.form == "arrays" else json_objects(schema.names, values)
