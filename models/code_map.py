"""A version's map of codes as it is served, and a selection of its rows as a result for the writers."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from ..api.errors import InvalidOption, NotAcceptable
from ..data.result import Fields, Result
from ..data.schema import Rows
from .clusters import describe_clusters
from .engine import BundleReader
from .manifest import Manifest
from .report_rows import report_rows


class MapColumn(BaseModel):
    """A column of the rows on a map. No other has its name."""

    name: str
    role: Literal["place", "id", "label", "input"] = Field(
        description="A `place` is a row's line in the file or, where there are no lines, its position from 0."
    )
    cells: list[str] = Field(description="Each row's cell as text, which is empty for a blank.")
    values: list[float | None] | None = Field(
        default=None, description="For numbers, dates and durations: a number by which each cell sorts."
    )


class CodeMap(BaseModel):
    """Some rows of the training file, laid out by their codes. The lists of rows run in parallel."""

    model: str
    version: int
    total: int = Field(description="The number of rows that these were taken from.")
    held_out: bool = Field(description="Whether those are only the held-out rows, and not the whole file.")
    sampled: int = Field(description="The first so many rows are a random sample. The rest are the oddest.")
    caption: str = Field(description="How to read the points' places.")
    rows: list[int] = Field(description="Each row's key, to name in POST /models/{name}/map/rows.")
    points: list[tuple[float, float]] = Field(description="Each row's x and y, from 0 to 1.")
    clusters: list[int]
    anomaly_scores: list[float | None] | None = Field(description="Null if the model has no score.")
    images: list[str] | None = Field(description="For a model of images, each one as a small base64 PNG.")
    columns: list[MapColumn]


def selected_rows(
    store: BundleReader, manifest: Manifest, code_map: CodeMap, keys: Sequence[int], with_images: bool
) -> Result:
    """The rows that have these `keys`, in that order: their columns, clusters and scores, or their images."""
    schema, on_map = manifest.data_schema, {key: at for at, key in enumerate(code_map.rows)}
    if unknown := [key for key in keys if key not in on_map]:
        raise InvalidOption(f"The map of {manifest.reference} has no row {unknown[0]}; send its own `rows`.")
    if with_images and schema.kind != "image":
        raise NotAcceptable(f"The rows of {manifest.reference} are not images; ask for CSV, xlsx or JSON.")
    chosen, values = [on_map[key] for key in keys], report_rows(store, manifest).values[list(keys)]
    fields: Fields = {"outputs": values.astype(schema.dtype)} if with_images else {}
    fields["clusters"] = np.array(code_map.clusters)[chosen]
    names = [cluster["name"] for cluster in describe_clusters(store, manifest)["clusters"]]
    fields["cluster_names"] = np.array(names, object)[fields["clusters"]]
    if code_map.anomaly_scores is not None:
        fields["anomaly_scores"] = np.array(code_map.anomaly_scores, np.float32)[chosen]
    kept = {column.name: [_cell(column, at) for at in chosen] for column in code_map.columns}
    is_table = schema.kind == "table"
    return Result(manifest, fields, Rows(values, "objects", kept=kept, is_whole=is_table, is_untyped=True))


def _cell(column: MapColumn, at: int) -> str | int | None:
    return int(column.cells[at]) if column.role == "place" else column.cells[at] or None
