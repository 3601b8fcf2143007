"""Results as JSON: one object of fields, or one line for each row."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import orjson

from ...api import targets
from ...api.answers import MAX_WARNINGS
from ...api.json_body import dumps
from ..engine import Result


def warnings_of(results: Sequence[Result]) -> list[str]:
    distinct = dict.fromkeys(warning for result in results for warning in result.rows.warnings)
    return list(distinct)[:MAX_WARNINGS]


def write_json(chunks: Iterable[Result]) -> Iterator[bytes]:
    first, *others = chunks
    about = _about(first)
    if not others:
        yield dumps(_entries(first, about))
        return
    results = [first, *others]
    yield orjson.dumps(about | {"warnings": warnings_of(results)})[:-1]
    for name in (*first.rows.kept, *first.fields):
        lead = b",%b:[" % orjson.dumps(name)
        for result in results:
            yield lead + dumps(field_entries(result, name))[1:-1]
            lead = b","
        yield b"]"
    yield b"}"


def write_json_shares(result: Result, rows: int) -> list[bytes]:
    """What `write_json` would give each of the requests, of `rows` rows, that made up `result`."""
    if len(result) == rows:
        return [dumps(_entries(result, _about(result)))]
    about, document, starts = _about(result), _entries(result, {}), range(0, len(result), rows)
    template = dumps(about)[:-1] + b"".join(b',"%b":%%b' % name.encode() for name in document) + b"}"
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
        lines = (dict(zip(entries, row, strict=True)) for row in zip(*entries.values(), strict=True))
        if list(entries) == ["outputs"] and result.rows.form == "objects":
            lines = entries["outputs"]
        yield b"".join(dumps(line) + b"\n" for line in lines)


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
    if name == "outputs":
        return result.manifest.data_schema.to_json(values, rows.form, rows.unknown)
    if name in targets.FIELDS:
        return targets.json_rows(result.manifest.targets, name, values)
    if name == "column_errors":
        schema = result.manifest.data_schema
        if schema.kind == "image":
            return values if rows.form == "flat" else schema.to_array(values)
        if rows.form in ("objects", "lines"):
            return [dict(zip(schema.names, errors, strict=True)) for errors in values]
    return values
