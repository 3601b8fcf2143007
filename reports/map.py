"""Makes the map that the console draws: a version's stored rows, laid out by their codes."""

from base64 import b64encode
from collections.abc import Iterator

import numpy as np

from ..api.answers import free_name
from ..api.operations import SCORE
from ..data.schema import ImageSchema, RatingsSchema, Schema
from ..data.schema.column import CHOICE_KINDS
from ..data.schema.literals import category_text
from ..metrics.embeddings import MAX_POINTS
from ..metrics.labels import encode_labels, is_continuous, top_indices
from ..models.code_map import CodeMap, MapColumn
from ..models.engine import Engine
from ..models.held_out import fill_missing_pixels
from ..models.manifest import Manifest
from ..models.report_rows import ReportRows, report_rows
from ..models.runtime import affordable_rows
from ..models.store import Store
from .map_layout import lay_out
from .thumbnails import image_file, thumbnail

_MIN_ROWS = 64
_MAX_TEXT_CELLS, _MAX_CELLS = 2**18, 2**23  # a table's cell is sent as text, and a pixel as a byte at most
_GRAPH_SECONDS = 3  # for each of the graphs that run on the rows
_FAVOURITES = 5


def make_map(store: Store, engine: Engine) -> CodeMap:
    """Lay out the version's rows, with each one's cluster, score and cells."""
    manifest, schema, stored = engine.manifest, engine.schema, report_rows(store, engine.manifest)
    keys, sampled = _choose_rows(manifest, stored)
    values = stored.values[keys].astype(schema.dtype)
    inputs = fill_missing_pixels(manifest, values)

    points, caption = lay_out(engine.infer("encode", ["codes"], inputs)["codes"])
    low, span = points.min(0), np.ptp(points, axis=0)
    points = np.divide(points - low, span, out=np.full(points.shape, 0.5), where=span > 0)
    scores = None if stored.scores is None else stored.scores[keys]
    if scores is None and SCORE.name in manifest.operations:
        scores = engine.anomaly_scores(inputs)
    return CodeMap(
        model=manifest.name,
        version=manifest.version,
        total=stored.total,
        held_out=stored.is_held_out,
        sampled=sampled,
        caption=caption,
        rows=keys.tolist(),
        points=points.round(5).tolist(),
        clusters=engine.infer("cluster", ["clusters"], inputs)["clusters"].tolist(),
        anomaly_scores=None if scores is None else scores.tolist(),
        images=[_as_png(schema, row) for row in values] if schema.kind == "image" else None,
        columns=_columns(schema, stored, keys),
    )


def _choose_rows(manifest: Manifest, stored: ReportRows) -> tuple[np.ndarray, int]:
    """As many rows as a browser can hold and the model has time for, and how many of those are the sample."""
    schema = manifest.data_schema
    cells = _MAX_TEXT_CELLS if schema.kind == "table" else _MAX_CELLS
    limit = max(_MIN_ROWS, min(cells // schema.width, affordable_rows(manifest.cost, _GRAPH_SECONDS)))
    sampled = min(stored.sampled, limit, MAX_POINTS)
    if stored.scores is None:
        return np.arange(sampled), sampled
    others = sampled + top_indices(stored.scores[sampled:], limit // 4)
    oddest = others[(others >= stored.sampled) | (stored.scores[others] > 1)]
    return np.r_[:sampled, oddest], sampled


def _columns(schema: Schema, stored: ReportRows, keys: np.ndarray) -> list[MapColumn]:
    """Where each row is, its id, its labels and its inputs. The user's columns keep their names."""
    columns = [_label_column(name, cells[keys]) for name, cells in stored.labels.items()]
    if schema.kind == "table":
        columns += [
            MapColumn(
                name=column.name,
                role="input",
                cells=[stored.cells[column.name][key] for key in keys],
                values=None if column.kind in CHOICE_KINDS else stored.values[keys, at].tolist(),
            )
            for at, column in enumerate(schema.columns)
            if column.name in stored.cells
        ]
    elif schema.kind == "ratings":
        columns += _rating_columns(schema, stored.values[keys])
    if stored.id_name and stored.ids and all(column.name != stored.id_name for column in columns):
        columns.insert(0, MapColumn(name=stored.id_name, role="id", cells=[stored.ids[key] for key in keys]))
    for unit, places in stored.places.items():
        name, numbers = free_name(unit, "file", {column.name for column in columns}), places[keys].tolist()
        columns.insert(0, MapColumn(name=name, role="place", cells=list(map(str, numbers)), values=numbers))
    return columns


def _label_column(name: str, labels: np.ndarray) -> MapColumn:
    values, classes = encode_labels(labels)
    texts = [*map(category_text, values), ""]  # an unlabelled row's class is -1
    numbers = np.array([*values, None])[classes].tolist() if is_continuous(values) else None
    return MapColumn(name=name, role="label", cells=[texts[at] for at in classes], values=numbers)


def _rating_columns(schema: RatingsSchema, ratings: np.ndarray) -> Iterator[MapColumn]:
    """A user has a cell for each of thousands of items, so these stand in for them."""
    counts = np.isfinite(ratings).sum(1)
    means = (np.nansum(ratings, 1, float) / counts.clip(min=1)).round(2)
    for name, numbers in (("ratings", counts.tolist()), (f"mean {schema.rating}", means.tolist())):
        yield MapColumn(name=name, role="input", cells=list(map(str, numbers)), values=numbers)
    favourites = [
        ", ".join(schema.items[at] for at in top_indices(own, min(count, _FAVOURITES)))
        for own, count in zip(ratings, counts, strict=True)
    ]
    yield MapColumn(name=f"best-rated {schema.item}", role="input", cells=favourites)


def _as_png(schema: ImageSchema, row: np.ndarray) -> str:
    return b64encode(image_file(thumbnail(schema, row), "png")).decode()
