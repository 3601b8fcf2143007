"""Taking a request body out of its compression or its zip archive, within the request's budget."""

from dataclasses import replace
from io import BytesIO
from math import prod
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from ...api.errors import TooLarge
from ..files.arrays import StoredArray
from ..files.limits import Limit
from ..files.source import ZIP_SIGNATURES, Source, is_compressed
from .budget import FEWER_ROWS, RequestBudget

_HELD_TEXT_BYTES = 2**26  # Text that unpacks to more is read as it unpacks, and never held whole.
_ENTRY_SIGNATURE = b"PK\x01\x02"
_ENTRY_BYTES = 200  # allowed for each entry of a zip's directory, on average
_LISTED_ENTRY_BYTES = 600  # what Python takes for one, apart from its name
_SPARE_ENTRIES = 5000  # for folders, and a workbook's parts


def open_body(body: bytes, name: str, budget: RequestBudget) -> Source:
    """The file that a body holds, unpacked. Only long text stays packed, and is unpacked as it is read."""
    source = Source(name, body, max_unpacked=Limit(32 * budget.max_cells, 0, "bytes", FEWER_ROWS))
    budget.subject = source.subject
    if is_compressed(body):
        source = _unpack(source, budget)
    if source.read_bytes().startswith(ZIP_SIGNATURES):
        _check_archive(source, budget)
        if (source := source.as_only_member()).member:
            source = _unpack(source, budget)
            if not source.member and source.read_bytes().startswith(ZIP_SIGNATURES):
                _check_archive(source, budget)
    return source


def charge_array(array: StoredArray, budget: RequestBudget, *, limits_rows: bool = True) -> None:
    """Check a stored array by its header, before any of it is read."""
    budget.check_table(prod(array.shape[:1]) if limits_rows else 0, prod(array.shape))
    budget.unpack(array.nbytes)


def _unpack(source: Source, budget: RequestBudget) -> Source:
    with source.open() as file:
        piece = file.read(_HELD_TEXT_BYTES)
        if is_compressed(piece):
            raise source.unreadable("is compressed twice; compress it once")
        if len(piece) < _HELD_TEXT_BYTES:
            budget.hold(len(piece))
            return replace(source, content=piece, member=None)
        if not piece.startswith(ZIP_SIGNATURES) and source.format == "text":
            return source
        content = BytesIO()
        while piece:
            budget.unpack(len(piece))
            content.write(piece)
            piece = file.read(_HELD_TEXT_BYTES // 16)
    return replace(source, content=content.getvalue(), member=None)


def _check_archive(source: Source, budget: RequestBudget) -> None:
    """Refuse a zip archive that would take seconds to list, or that cannot be unpacked a step at a time."""
    with source.translate_errors(ValueError):
        members = ZipFile(_DirectoryGuard(source, budget)).infolist()
    # Python unpacks bzip2 and LZMA with no bound on what one read gives, whatever size is declared.
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
        raise source.unreadable("is zipped by an unusual method; zip it again with Deflate, the usual one")


class _DirectoryGuard(BytesIO):
    """A zip archive that checks its directory when `ZipFile` reads it, which it does in one go."""

    def __init__(self, source: Source, budget: RequestBudget) -> None:
        super().__init__(source.read_bytes())
        self._budget = budget

    def read(self, size: int | None = -1) -> bytes:
        content, rows = super().read(size), self._budget.max_rows or self._budget.max_cells
        limit = 2 * rows + _SPARE_ENTRIES  # macOS adds a hidden file for each
        if len(content) > _ENTRY_BYTES * limit or (entries := content.count(_ENTRY_SIGNATURE)) > limit:
            raise TooLarge(f"{self._budget.subject} lists too many files; send at most {rows:,} at a time.")
        self._budget.hold(len(content) + _LISTED_ENTRY_BYTES * entries)
        return content
