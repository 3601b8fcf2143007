"""The ways that take many cells in one call must agree with the rule for a single cell."""

import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from latentry.api.errors import InvalidInput
from latentry.models.schema import Column, TableSchema

ROWS = 40
NUMBERS = TableSchema(columns=[Column(name=name, kind="number") for name in "abc"])
TEXTS = TableSchema(
    columns=[
        Column(name="size", kind="category", values=["small", "large", "none"]),
        Column(name="town", kind="category", values=["Oslo", "small"], gaps=["Rome"]),
        Column(name="paid", kind="boolean", values=["no", "yes"]),
        Column(name="day", kind="datetime", date_format="%Y-%m-%d", gaps=["1900-01-01"]),
        Column(name="moment", kind="datetime"),
    ]
)
ODD_NUMBERS = [None, 0, 1, 1.0, True, False, "2", "x", Decimal("1.5"), 10**400, 1e39, np.True_, [1]]
ODD_TEXTS = [None, "", "Oslo", " small", "none", "Rome", "yes", "today", "NaT", "1900-01-01", "2023-02-29"]
ODD_TEXTS += ["0000-01-01", "0999-01-01", "2024-01-01\n", "2024-01-01 24:00:00", "2024T01-01", "x2024-01-01"]


def sample(schema, odd, seed):
    """Ordinary rows, in which up to two cells are odd ones."""
    draw = random.Random(seed)

    def cell(column):
        if column.kind == "datetime":
            return column.spell(draw.randrange(-(10**9), 4 * 10**9))
        return draw.choice(column.values) if column.values else draw.uniform(-5, 5)

    rows = [{column.name: cell(column) for column in schema.columns} for _ in range(ROWS)]
    name = draw.choice(schema.names)
    for _ in range(seed % 3):
        draw.choice(rows)[name] = draw.choice(odd)
    return rows


def outcome(encode):
    try:
        parts = encode()
    except InvalidInput:
        return "refused"
    values = np.concatenate([part.values for part in parts])
    return values.astype(str).tolist(), [cell for part in parts for cell in part.unknown.values()]


@pytest.mark.parametrize(
    ("schema", "odd", "form"),
    [
        (NUMBERS, ODD_NUMBERS, list),
        (TEXTS, ODD_TEXTS, list),
        (TEXTS, ODD_TEXTS[:11], pa.Table.from_pylist),
    ],
)
def test_many_rows_are_read_as_each_alone_is(schema, odd, form):
    for seed in range(150):
        rows = sample(schema, odd, seed)
        alone = outcome(lambda rows=rows: [schema.encode([row]) for row in rows])
        assert outcome(lambda rows=rows: [schema.encode(form(rows))]) == alone, seed
