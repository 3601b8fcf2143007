"""Text for a terminal."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import orjson


def print_json(document: Any) -> None:
    print(orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY).decode())


def print_table(rows: Iterable[Sequence[Any]], indent: str = "") -> None:
    lines = [[shown(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print(
            indent + "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()
        )


def warn(text: str) -> None:
    print(f"latentry: {text}", file=sys.stderr)


def shown(value: Any) -> str:
    """A value on one line. Control characters in a user's text are spelled out, never obeyed."""
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    if isinstance(value, list | tuple):
        return ", ".join(map(shown, value))
    text = "-" if value is None else str(value)
    return text if text.isprintable() else repr(text)[1:-1]


def scalars(metrics: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested metrics as flat pairs, without the curves and other lists."""
    for name, value in metrics.items():
        if isinstance(value, Mapping):
            yield from scalars(value, f"{prefix}{name} ")
        elif not isinstance(value, list):
            yield f"{prefix}{name}".replace("_", " "), value
