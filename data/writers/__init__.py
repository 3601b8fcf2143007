"""Results as bytes, in each format that a reply or an output file can have.

A writer takes the results of consecutive chunks and yields the bytes in parts, so that a long reply is
never in memory twice.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from ...api import layout, output_files
from ...api.answers import MEDIA_TYPES
from ..result import Result
from .answer import write_answer
from .arrays import write_npy, write_png
from .arrow import write_arrow
from .csv import write_csv, write_csv_with_bom
from .image_archive import write_zip
from .json import collect_warnings, write_json, write_json_lines
from .xlsx import write_xlsx

__all__ = [
    "ANSWERS",
    "CSV",
    "FORMATS",
    "FORMATS_BY_MEDIA_TYPE",
    "JSON",
    "NPY",
    "XLSX",
    "ReplyFormat",
    "collect_warnings",
]


class ReplyFormat(NamedTuple):
    """A format of replies and output files: its media type and its writer."""

    media_type: str
    write: Callable[[Iterable[Result]], Iterator[bytes]]


JSON = ReplyFormat(layout.JSON, write_json)
NPY = ReplyFormat(layout.NPY, write_npy)
CSV = ReplyFormat(output_files.CSV, write_csv)
XLSX = ReplyFormat(output_files.XLSX, write_xlsx)
FORMATS = (
    JSON,
    NPY,
    CSV,
    ReplyFormat(layout.ARROW, partial(write_arrow, "stream")),
    ReplyFormat(output_files.ARROW_FILE, partial(write_arrow, "file")),
    ReplyFormat(output_files.PARQUET, partial(write_arrow, "parquet")),
    ReplyFormat(output_files.JSON_LINES, write_json_lines),
    XLSX,
    ReplyFormat(output_files.PNG, write_png),
    ReplyFormat(output_files.ZIP, write_zip),
)
FORMATS_BY_MEDIA_TYPE = {format.media_type: format for format in FORMATS}
FORMATS_BY_MEDIA_TYPE[output_files.CSV_WITH_BOM] = CSV._replace(write=write_csv_with_bom)
# The Python client's own formats, which have no file suffix.
ANSWERS = {
    form: ReplyFormat(media_type, partial(write_answer, form)) for form, media_type in MEDIA_TYPES.items()
}
