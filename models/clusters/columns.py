"""The columns by which clusters are described: a table's own, or measures of each image or user."""

import numpy as np

from ...data.schema import Column, ImageSchema, RatingsSchema, Schema

_MAX_ITEMS = 200  # the most rated
_MIN_SIDE = 3  # pixels, for an image to have a top, a centre and a bottom
_COLOURS = ("red", "green", "blue")


def trait_columns(schema: Schema, rows: np.ndarray) -> tuple[dict[int, Column], np.ndarray]:
    """Return the columns that may be traits, by their positions in the matrix that is returned with them."""
    if schema.kind == "table":
        hidden = {*schema.withheld_at, *(at for at, own in enumerate(schema.columns) if own.kind == "text")}
        return {at: column for at, column in enumerate(schema.columns) if at not in hidden}, rows
    numbers = _image_measures(schema, rows) if schema.kind == "image" else schema.summary_stats(rows)
    columns, cells = [Column(name=name, kind="number") for name in numbers], list(numbers.values())
    if schema.kind == "ratings":
        columns += _item_columns(schema)
        cells += list(~np.isnan(rows[:, :_MAX_ITEMS].T))
    return dict(enumerate(columns)), np.array(cells, np.float64).T


def _item_columns(schema: RatingsSchema) -> list[Column]:
    names = (f"{schema.item} {item}" for item in schema.items[:_MAX_ITEMS])
    return [Column(name=name, kind="category", values=["not rated", "rated"]) for name in names]


def _image_measures(schema: ImageSchema, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Each image's brightness, overall and by region, its contrast and its colour cast, in pixel values."""
    pixels = np.nan_to_num(rows).reshape(len(rows), schema.height, schema.image_width, schema.channels)
    grey = pixels @ np.full(schema.channels, 1 / schema.channels, pixels.dtype)
    brightness = grey.mean((1, 2))
    measures = {"brightness": brightness, "contrast": grey.std((1, 2))}
    if min(grey.shape[1:]) >= _MIN_SIDE:
        down, across = schema.height // 3, schema.image_width // 3
        regions = {
            "top": grey[:, :down],
            "bottom": grey[:, -down:],
            "left": grey[:, :, :across],
            "right": grey[:, :, -across:],
            "centre": grey[:, down:-down, across:-across],
        }
        measures |= {f"{name} brightness": region.mean((1, 2)) for name, region in regions.items()}
    if schema.channels == len(_COLOURS):
        for at, name in enumerate(_COLOURS):
            measures[f"{name} tint"] = pixels[..., at].mean((1, 2)) - brightness
    return measures
