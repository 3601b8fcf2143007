"""A file or a request body, decompressed. Its content alone decides its format, as uploads have no name."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import BufferedIOBase, BytesIO
from os import SEEK_END, SEEK_SET, PathLike
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal, cast
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from ...api.errors import AmbiguousFile, LatentryError, UnreadableFile
from .limits import HELD_BYTES, LOCAL_ALLOWANCE, STREAMED_BYTES, Limit, OutOfMemoryGuard

Format = Literal["text", "workbook", "parquet", "arrow", "npy", "npz", "image", "folder"]

UNKNOWN_FORMAT = "is in no known format; use CSV, xlsx, Parquet, JSON Lines, Arrow, npy, npz or images"
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".webp", ".tif", ".tiff", ".bmp", ".gif"}
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_SIGNATURES: dict[Format, bytes] = {
    "parquet": rb"PAR1[\x00-\x1f]",
    "arrow": rb"ARROW1\0\0|\xff\xff\xff\xff",
    "npy": rb"\x93NUMPY",
    "workbook": _XLS_SIGNATURE,
    "image": rb"\x89PNG|\xff\xd8\xff|RIFF....WEBP|II[*+]\0|MM\0[*+]|BM....\0\0\0\0|GIF8[79]a",
}
_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_IO_ERRORS = (OSError, EOFError, BadZipFile, NotImplementedError, zlib.error, lzma.LZMAError)
_HIDDEN = re.compile(r"(^|/)(\.|__MACOSX|(?i:thumbs\.db|desktop\.ini)$)")
_UTF8_FLAG, _MADE_ON_WINDOWS = 0x800, 0  # in a zip archive's entry
_STEP_BYTES = 2**20
ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")


class SeveralSheets(AmbiguousFile):
    """A workbook or a JSON document has a table under each of the names in `sheets`."""

    def __init__(self, message: str, sheets: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.sheets = sheets


@dataclass(frozen=True)
class Source:
    """A file or a request body that can be read any number of times."""

    name: str  # what messages call it, in the middle of a sentence
    content: Path | bytes
    member: str | None = None  # the one file to read, where the content is a zip archive
    max_unpacked: Limit = STREAMED_BYTES
    allowance: int = 1  # the factor by which each limit is raised for it
    max_rows: int | None = None  # a request's limit, by which a long sheet is refused before it is loaded
    _open_files: list[IO[bytes]] = field(default_factory=list, init=False, compare=False, repr=False)

    @classmethod
    def from_path(cls, location: str | PathLike[str], allowance: int = LOCAL_ALLOWANCE) -> "Source":
        """The source at a path. A zip archive of one table stands for that table."""
        path = Path(location).expanduser()
        if not path.exists():
            raise UnreadableFile(f"There is no file or folder {str(location)!r}; check the path.")
        if not path.is_file() and not path.is_dir():
            return cls(path.name, path.read_bytes(), allowance=allowance)  # A pipe can be read only once.
        source = cls(path.name or str(path), path, allowance=allowance)
        return source.as_only_member() if path.is_file() else source

    def as_only_member(self) -> "Source":
        """The one file in it, if this is a zip archive of one table. Otherwise itself."""
        if self.format == "folder":
            with self.open() as file:
                members = members_by_path(ZipFile(file))
            paths = visible_files(list(members))
            if len(paths) == 1 and PurePosixPath(paths[0]).suffix.lower() not in IMAGE_SUFFIXES:
                return replace(self, member=members[paths[0]].filename)
        return self

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the decompressed bytes. I/O errors inside the block are reported as `UnreadableFile`."""
        content = self.content
        with (
            self.translate_errors(),
            BytesIO(content) if isinstance(content, bytes) else content.open("rb") as stored,
        ):
            file = stored if self.member is None else self.open_member(ZipFile(stored), self.member)
            start = file.read(8)
            file.seek(0)
            unpack = next((_COMPRESSIONS[magic] for magic in _COMPRESSIONS if start.startswith(magic)), None)
            with unpack(file) if unpack else file as plain:
                self._open_files.append(stored)
                try:
                    yield cast(IO[bytes], _LimitedReader(plain, self)) if unpack else plain
                finally:
                    self._open_files.remove(stored)

    @property
    def fraction_read(self) -> float:
        """How far the reading of the stored bytes has come, from 0 to 1. It is 1 if none is under way."""
        files = self._open_files
        return files[0].tell() / self.size if files and not files[0].closed else 1.0

    def open_member(self, archive: ZipFile, name: str) -> IO[bytes]:
        """Open one file of a zip archive that this source holds."""
        member = archive.getinfo(name)
        # Python unpacks the other methods, bzip2 and LZMA, with no bound on what one read gives.
        streams = member.compress_type in (ZIP_STORED, ZIP_DEFLATED)
        self.check(self.max_unpacked if streams else HELD_BYTES, member.file_size)
        try:
            return cast(IO[bytes], _LimitedReader(archive.open(member), self))
        except (RuntimeError, ValueError) as error:  # It has a password, or a damaged name or offset.
            raise BadZipFile(error) from None

    def check(self, limit: Limit, amount: int) -> None:
        """Refuse this source if it unpacks to an `amount` that is past `limit`."""
        if amount > limit.base:
            limit.times(self.allowance).check(amount, self.subject, self.size)

    @property
    def subject(self) -> str:
        """What messages call it, at the start of a sentence."""
        kind = "folder" if self.is_directory else "file"
        return "The body" if self.name == "the body" else f"The {kind} {self.name}"

    @property
    def is_directory(self) -> bool:
        return isinstance(self.content, Path) and self.content.is_dir()

    @property
    def size(self) -> int:
        """The number of bytes as it is stored, before any decompression."""
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    def read_bytes(self) -> bytes:
        """The bytes as they are stored."""
        return self.content if isinstance(self.content, bytes) else self.content.read_bytes()

    @contextmanager
    def translate_errors(self, *errors: type[Exception]) -> Iterator[None]:
        """Report I/O errors, and a library's own `errors`, as an `UnreadableFile` that names this source."""
        try:
            with OutOfMemoryGuard(self.name):
                yield
        except LatentryError:
            raise
        except (*_IO_ERRORS, *errors) as error:
            cause = (str(error) or type(error).__name__).splitlines()[0][:100].rstrip(". ")
            raise self.unreadable(f"cannot be read ({cause}); check it, or save it again") from None

    def unreadable(self, problem: str, kind: type[UnreadableFile] = UnreadableFile) -> UnreadableFile:
        """An error to raise, whose message is this source's name and then `problem`."""
        return kind(f"{self.subject} {problem}.")

    @cached_property
    def format(self) -> Format:
        """The format that its first bytes show. A zip archive of no known kind is a "folder"."""
        if self.is_directory:
            return "folder"
        if isinstance(self.content, bytes) and not self.member and not is_compressed(self.content):
            start = self.content[:16]
        else:
            with self.open() as file:
                start = file.read(16)
        if not start:
            raise self.unreadable("is empty; give a table or images")
        if start.startswith(ZIP_SIGNATURES):
            with self.open() as file, self.translate_errors(ValueError):
                return _archive_format(ZipFile(file).namelist())
        for name, magic in _SIGNATURES.items():
            if re.match(magic, start, re.DOTALL):
                return name
        return "text"


class _LimitedReader(BufferedIOBase):
    """A decompressing file that stops at its source's limits, on the whole and on any one read."""

    def __init__(self, file: IO[bytes], source: Source) -> None:
        self._file, self._source, self._position = file, source, 0

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size >= 0:
            self._source.check(HELD_BYTES, size)
            return self._counted(self._file.read(size))
        whole = BytesIO()
        while whole.write(self.read(_STEP_BYTES)):
            self._source.check(HELD_BYTES, whole.tell())
        return whole.getvalue()

    read1 = read

    def readline(self, size: int | None = -1) -> bytes:
        return self._counted(self._file.readline(-1 if size is None else size))

    def seek(self, offset: int, whence: int = SEEK_SET) -> int:
        if whence == SEEK_END:  # which unpacks everything
            while self.read(_STEP_BYTES):
                pass
        target = offset if whence == SEEK_SET else self._position + offset
        self._source.check(self._source.max_unpacked, target)
        self._position = self._file.seek(max(target, 0))
        return self._position

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def _counted(self, content: bytes) -> bytes:
        self._position += len(content)
        self._source.check(self._source.max_unpacked, self._position)
        return content


def resolve_path(data: Any) -> Any:
    """A path as a `Source`. Other data, such as an array or a frame, is returned as it is."""
    return Source.from_path(data) if isinstance(data, str | PathLike) else data


def data_name(data: Any) -> str:
    """What messages call a `Source`, or data in memory."""
    return data.name if isinstance(data, Source) else "the data"


def is_compressed(content: bytes | bytearray) -> bool:
    """Whether it starts as gzip, bzip2 or xz does."""
    return content.startswith(tuple(_COMPRESSIONS))


def is_archive(content: bytes) -> bool:
    """Whether it starts as a zip archive or a workbook does."""
    return content.startswith((*ZIP_SIGNATURES, _XLS_SIGNATURE))


def _archive_format(members: list[str]) -> Format:
    if {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}.intersection(members):
        return "workbook"
    return "npz" if members and all(name.endswith(".npy") for name in members) else "folder"


def members_by_path(archive: ZipFile) -> dict[str, ZipInfo]:
    """An archive's entries, by the paths that they had where it was made.

    macOS writes UTF-8 and does not say so, and Windows PowerShell separates folders with backslashes.
    """
    members = {}
    for member in archive.infolist():
        path = member.filename
        if not member.flag_bits & _UTF8_FLAG:
            with suppress(UnicodeError):
                path = path.encode("cp437").decode()
        members[path.replace("\\", "/") if member.create_system == _MADE_ON_WINDOWS else path] = member
    return members


def visible_files(names: list[str]) -> list[str]:
    """The relative paths that are neither folders nor hidden, nor inside a hidden folder."""
    return [name for name in names if not name.endswith("/") and not _HIDDEN.search(name)]
