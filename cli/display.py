"""Formats and prints tables, JSON and warnings for a terminal."""

import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .flags import default_store


def print_json(document: Any) -> None:
    """Print a document as indented JSON."""
    import orjson

    print(orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY).decode())


def print_table(rows: Iterable[Sequence[Any]], indent: str = "") -> None:
    """Print rows in aligned columns."""
    lines = [[format_value(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print(indent + "  ".join(map(str.ljust, line, widths)).rstrip())


def warn(text: str) -> None:
    """Print one line to stderr."""
    print(f"latentry: {text}", file=sys.stderr)


def format_value(value: Any) -> str:
    """Format a value on one line, with any control characters escaped."""
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    if isinstance(value, list | tuple):
        return ", ".join(map(format_value, value))
    text = "-" if value is None else str(value)
    return text if text.isprintable() else repr(text)[1:-1]


def format_time(time: str | None) -> str:
    """Format an ISO 8601 time in UTC, to the minute. None gives an empty text."""
    return f"{time[:10]} {time[11:16]} UTC" if time else ""


def command_line(*words: str, store: str) -> str:
    """A `latentry` command to suggest, quoted for a shell and with --store where it is needed."""
    return shlex.join(["latentry", *words, *(["--store", store] if store != default_store() else [])])


def flatten_metrics(metrics: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Flatten nested metrics into (name, value) pairs, without the curves and other lists."""
    for name, value in metrics.items():
        if isinstance(value, Mapping):
            yield from flatten_metrics(value, f"{prefix}{name} ")
        elif not isinstance(value, list):
            yield f"{prefix}{name}".replace("_", " "), value
