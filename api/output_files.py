"""The files that results are saved in: the format that a name asks for, and writing one atomically."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

from .errors import InvalidOption
from .layout import ARROW, JSON, NPY

StrPath: TypeAlias = str | os.PathLike[str]

CSV = "text/csv"
CSV_WITH_BOM = "text/csv; charset=utf-8-sig"
"""CSV that starts with a byte-order mark, without which Excel does not take it for UTF-8."""
JSON_LINES = "application/x-ndjson"
ARROW_FILE = "application/vnd.apache.arrow.file"
PARQUET = "application/vnd.apache.parquet"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
PNG = "image/png"
ZIP = "application/zip"
FOLDER = "inode/directory"
"""The files of `ZIP`, unpacked."""

MEDIA_TYPES_BY_SUFFIX = {
    "json": JSON,
    "npy": NPY,
    "csv": CSV,
    "arrows": ARROW,
    "arrow": ARROW_FILE,
    "feather": ARROW_FILE,
    "parquet": PARQUET,
    "jsonl": JSON_LINES,
    "ndjson": JSON_LINES,
    "xlsx": XLSX,
    "png": PNG,
    "zip": ZIP,
}


def named_media_type(output: StrPath, format: str | None = None) -> str | None:
    """The media type that `format` names, or else the output's suffix."""
    return MEDIA_TYPES_BY_SUFFIX.get(format or Path(output).suffix.lower()[1:])


def output_media_type(output: StrPath, format: str | None = None, *, other_advice: str = "") -> str:
    """`named_media_type`, or `FOLDER` for a new or empty folder. Any other output is refused."""
    path = Path(output).expanduser()
    if os.fspath(output).endswith("/") or path.is_dir():
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InvalidOption(f"{path} is there and not empty; name a new folder for images, or a file.")
        return FOLDER
    if media_type := named_media_type(output, format):
        return media_type
    raise InvalidOption(
        f"The format of {output} is unknown; end it in .{', .'.join(MEDIA_TYPES_BY_SUFFIX)}, or in / for a "
        f"folder of images{other_advice}."
    )


@contextmanager
def atomic_output(output: StrPath, *inputs: StrPath | None) -> Iterator[Path]:
    """Yield a temporary path for a file or a folder, and rename it to `output` if the block succeeds.

    So a failure leaves an existing `output` intact. An output that is one of the `inputs` is refused.
    """
    path = Path(output).expanduser()
    if path.is_fifo() or path.is_char_device():
        yield path
        return
    path = path.resolve()
    if path.is_file():
        inputs += ("/dev/stdin",)  # resolves to the file that a shell redirected with `<`
        _check_replaceable(path, [Path(each).expanduser().resolve() for each in inputs if each])
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".latentry-") as scratch:
        yield (temporary := Path(scratch, path.name))
        if path.exists():  # a private file stays private
            shutil.copymode(path, temporary)
        temporary.replace(path)


def _check_replaceable(file: Path, inputs: list[Path]) -> None:
    if any(file.is_relative_to(each) or (each.exists() and file.samefile(each)) for each in inputs):
        raise InvalidOption(f"The output {file} is also the input, which would be lost; give it a new name.")
    if not os.access(file, os.W_OK):
        raise InvalidOption(f"The file {file} is read-only; give the output a new name, or remove it first.")
