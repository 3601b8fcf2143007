"""Text for a terminal."""

import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .flags import default_store


def print_json(document: Any) -> None:
    import orjson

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


def minute(time: str) -> str:
    """A time in UTC, from its ISO form."""
    return f"{time[:10]} {time[11:16]} UTC"


def command_line(*words: str, store: str) -> str:
    """A command to suggest, which can be pasted as it is."""
    return shlex.join(["latentry", *words, *(["--store", store] if store != default_store() else [])])


def scalars(metrics: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested metrics as flat pairs, without the curves and other lists."""
    for name, value in metrics.items():
        if isinstance(value, Mapping):
            yield from scalars(value, f"{prefix}{name} ")
        elif not isinstance(value, list):
            yield f"{prefix}{name}".replace("_", " "), value
