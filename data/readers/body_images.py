"""Reading images in a request body: one file, a zip of them, or a stored array."""

from collections.abc import Iterable, Iterator, Sequence
from math import prod

from ..files.arrays import find_arrays, kept_columns
from ..files.image_folders import open_images
from ..files.source import Source
from ..schema import ImageSchema, Rows
from ..schema.image import MAX_PIXELS, decode_images, stack_images
from ..schema.rows import place_by_file
from .body_source import charge_array
from .budget import OBJECT_BYTES, RequestBudget
from .file import read_chunks


def read_image_file(
    content: bytes,
    name: str,
    schema: ImageSchema,
    keep: Sequence[str],
    budget: RequestBudget,
    max_pixels: int | None,
) -> Rows:
    """Decode one image, whose `name` may be empty."""
    kept = kept_columns({"file": [name]} if name or "file" in keep else {}, keep)
    rows = _decode([content], [name], schema, budget, max_pixels)
    rows.kept = kept
    return rows


def read_image_archive(
    source: Source, schema: ImageSchema, keep: Sequence[str], budget: RequestBudget, max_pixels: int | None
) -> Rows:
    """Decode the images of a zip archive, one at a time, so that a request takes one core."""
    with open_images(source) as files:
        budget.check_images(len(files.names), schema.width)
        kept = {name: cells.tolist() for name, cells in files.columns(keep).items()}

        def contents() -> Iterator[bytes]:
            largest = 0
            for content in map(files.read, files.names):
                budget.hold(max(len(content) - largest, 0))  # which also stops a request that has ended
                largest = max(largest, len(content))
                yield content

        rows = _decode(contents(), files.names, schema, budget, max_pixels)
    rows.kept, rows.warnings = kept, files.notes()
    return budget.echo(rows)


def read_image_array(source: Source, schema: ImageSchema, keep: Sequence[str], budget: RequestBudget) -> Rows:
    """Read an .npy or .npz file, once its headers show that it is within the budget."""
    images, others = find_arrays(source)
    budget.check_images(count := prod(images.shape[:1]), schema.width)
    charge_array(images, budget)
    kept = kept_columns(others, keep).values()
    budget.check_echo(sum(array.nbytes + OBJECT_BYTES * prod(array.shape) for array in kept))
    (rows,) = read_chunks(source, schema, keep=keep, chunk_rows=max(count, 1))
    return budget.echo(rows)


def _decode(
    contents: Iterable[bytes],
    names: Sequence[str],
    schema: ImageSchema,
    budget: RequestBudget,
    max_pixels: int | None,
) -> Rows:
    place = place_by_file(names)
    images = decode_images(schema, contents, place, max_pixels or MAX_PIXELS, budget.pixels)
    return stack_images(schema, images, place)
