"""Results as bytes, in each format that a reply or an output file can have.

A writer takes the results of consecutive chunks and yields the bytes in parts, so that a long reply is
never in memory twice.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from ...api import layout
from ...api.answers import MEDIA_TYPES
from ..result import Result
from .answer import write_answer
from .arrays import write_npy, write_png
from .arrow import write_arrow
from .csv import write_csv
from .json import collect_warnings, write_json, write_json_lines
from .xlsx import write_xlsx

__all__ = ["ANSWERS", "CSV", "FORMATS", "JSON", "NPY", "XLSX", "ReplyFormat", "collect_warnings"]


class ReplyFormat(NamedTuple):
    """A format of replies and output files: its media type, its file suffixes and its writer."""

    media_type: str
    suffixes: tuple[str, ...]
    write: Callable[[Iterable[Result]], Iterator[bytes]]


JSON = ReplyFormat(layout.JSON, (".json",), write_json)
NPY = ReplyFormat(layout.NPY, (".npy",), write_npy)
CSV = ReplyFormat("text/csv", (".csv",), write_csv)
XLSX = ReplyFormat(
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", (".xlsx",), write_xlsx
)
FORMATS = (
    JSON,
    NPY,
    CSV,
    ReplyFormat(layout.ARROW, (".arrows",), partial(write_arrow, "stream")),
    ReplyFormat("application/vnd.apache.arrow.file", (".arrow", ".feather"), partial(write_arrow, "file")),
    ReplyFormat("application/vnd.apache.parquet", (".parquet",), partial(write_arrow, "parquet")),
    ReplyFormat("application/x-ndjson", (".jsonl", ".ndjson"), write_json_lines),
    XLSX,
    ReplyFormat("image/png", (".png",), write_png),
)
# The Python client's own formats, which have no file suffix.
ANSWERS = {
    form: ReplyFormat(media_type, (), partial(write_answer, form)) for form, media_type in MEDIA_TYPES.items()
}
