"""Small files that unpack to a great deal, for the tests of the readers' limits."""

import gzip
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa
import pyarrow.parquet

NOTE = "a long note " * 500


def gzipped(head, unit, count):
    """`head`, and then about `count` copies of `unit`, compressed."""
    step = max(2**20 // len(unit), 1)
    return gzip.compress(head) + gzip.compress(unit * step) * (count // step)


def zipped(members):
    """A zip archive of these members, by name."""
    with ZipFile(file := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def peak_of_arrow(work):
    """The result, and the most bytes that Arrow held meanwhile."""
    default = pa.default_memory_pool()
    pa.set_memory_pool(pool := pa.proxy_memory_pool(default))
    POOLS.append(pool)  # Buffers may outlive the call, and need their pool to be freed.
    try:
        return work(), pool.max_memory()
    finally:
        pa.set_memory_pool(default)


POOLS = []
