"""Columns that are known in training and never in service. They are read as labels, and then set apart."""

from dataclasses import replace
from typing import Any

import pyarrow as pa
import torch
from torch import Tensor

from ...api.errors import InvalidOption, quoted
from ...data.readers import Dataset, ReadOptions, load_dataset
from ...models.recipe import Recipe, privileged_columns
from ..features import kind_of


def without_privileged(dataset: Dataset, recipe: Recipe) -> Dataset:
    """`dataset` as callers will know it."""
    names, schema = privileged_columns(recipe.options), dataset.schema
    if names and schema.kind == "table":
        schema = schema.model_copy(update={"labels": [name for name in schema.labels if name not in names]})
    labels = {name: cells for name, cells in dataset.labels.items() if name not in names}
    return replace(dataset, schema=schema, labels=labels) if names else dataset


def privileged_features(dataset: Dataset, recipe: Recipe) -> Tensor | None:
    """`(rows, width)`, as a table's columns of any kind become features. None if the method has none."""
    if not (names := privileged_columns(recipe.options)):
        return None
    cells = pa.table({name: pa.array(dataset.labels[name], from_pandas=True) for name in names})
    kinds: dict[str, Any] = {name: kind for name, kind in recipe.kind.items() if name in names}
    table = load_dataset(cells, ReadOptions(kind=kinds))
    assert table.schema.kind == "table"
    for column in table.schema.left_out:
        raise InvalidOption(
            f"The privileged column {quoted(column.name)} is {column.reason}; drop it, or give its --kind."
        )
    kind, values = kind_of(table.schema), torch.from_numpy(table.values)
    kind.fit(values)
    features, given = kind.cells(values)
    return features if given is None or given.all() else torch.cat([features, 1 - given], 1)
