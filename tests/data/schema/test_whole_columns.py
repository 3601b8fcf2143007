"""The vectorised encoders agree with the rule for a single cell."""

import random
from decimal import Decimal

import numpy as np
import orjson
import pyarrow as pa
import pytest

from latentry.api.errors import InvalidInput
from latentry.data.readers.body import read_body
from latentry.data.schema import Column, TableSchema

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
AWKWARD_NUMBERS = [None, 0, 1, 1.0, True, False, "2", "x", Decimal("1.5"), 10**400, 1e39, np.True_, [1]]
AWKWARD_TEXTS = [
    None,
    "",
    "Oslo",
    " small",
    "none",
    "Rome",
    "yes",
    "today",
    "NaT",
    "1900-01-01",
    "2023-02-29",
]
AWKWARD_TEXTS += [
    "0000-01-01",
    "0999-01-01",
    "2024-01-01\n",
    "2024-01-01 24:00:00",
    "2024T01-01",
    "x2024-01-01",
]
AWKWARD_TEXTS += ["2024-01-05T14", "2024-01-05 14:30"]


def sample(schema, awkward, seed):
    """Ordinary rows, in which up to two cells are drawn from `awkward`."""
    draw = random.Random(seed)

    def cell(column):
        """A random valid cell."""
        if column.kind == "datetime":
            return column.format_value(draw.randrange(-(10**9), 4 * 10**9))
        return draw.choice(column.values) if column.values else draw.uniform(-5, 5)

    rows = [{column.name: cell(column) for column in schema.columns} for _ in range(ROWS)]
    name = draw.choice(schema.names)
    for _ in range(seed % 3):
        draw.choice(rows)[name] = draw.choice(awkward)
    return rows


def as_text(rows):
    """The rows as an Arrow table of strings."""
    return pa.table({name: [row[name] and str(row[name]) for row in rows] for name in rows[0]})


def outcome(encode):
    """The values that `encode` gives, or that it refused."""
    try:
        parts = encode()
    except InvalidInput:
        return "refused"
    values = np.concatenate([part.values for part in parts])
    return values.astype(str).tolist()


@pytest.mark.parametrize(
    ("schema", "awkward", "form"),
    [
        (NUMBERS, AWKWARD_NUMBERS, list),
        (TEXTS, AWKWARD_TEXTS, list),
        (NUMBERS, ["nan(1)", "-NaN()", "nan", "", "(3)", None], as_text),
        (TEXTS, AWKWARD_TEXTS, pa.Table.from_pylist),
    ],
)
def test_many_rows_are_read_as_each_alone_is(schema, awkward, form):
    for seed in range(120):
        rows = sample(schema, awkward, seed)
        alone = outcome(lambda rows=rows: [schema.encode([row]) for row in rows])
        assert outcome(lambda rows=rows: [schema.encode(form(rows))]) == alone, seed


@pytest.mark.parametrize("text", ["2024-01-05T14", "2024-01-05 14", "0000-01-01"])
@pytest.mark.parametrize("at", [0, ROWS - 1])
def test_a_date_that_only_arrow_would_take_is_refused_among_many(text, at):
    cells = ["2024-01-05"] * ROWS
    cells[at] = text
    with pytest.raises(InvalidInput, match=f"Row {at}, .* is not a date"):
        TableSchema(columns=[Column(name="day", kind="datetime")]).encode(pa.table({"day": cells}))


def test_a_missing_value_that_only_arrow_would_take_is_refused_in_a_long_csv_body():
    with pytest.raises(InvalidInput, match="is not a number"):
        read_body(b"a,b,c\n" + b"1,2,3\n" * 300 + b"1,nan(1),3\n" + b"1,2,3\n" * 300, "text/csv", NUMBERS)


def test_kept_cells_of_json_lines_keep_their_types_in_either_reader():
    ids = [7, "seven", 7.5, None, True]
    body = b"\n".join(orjson.dumps({"a": 1, "b": 2, "c": 3, "id": cell}) for cell in ids)
    for content in (body, b"# a comment, which the short way leaves to the general reader\n" + body):
        assert repr(read_body(content, "application/x-ndjson", NUMBERS, keep=["id"]).kept["id"]) == repr(ids)


def test_a_huge_kept_float_comes_back_from_arrow_but_is_refused_from_json():
    row = {"a": 1, "b": 2, "c": 3, "id": 2.0**64}
    assert NUMBERS.encode(pa.Table.from_pylist([row]), keep=["id"]).kept == {"id": [2.0**64]}
    with pytest.raises(InvalidInput, match="too many digits"):
        read_body(
            b'# note\n{"a":1,"b":2,"c":3,"id":%d}' % 2**64, "application/x-ndjson", NUMBERS, keep=["id"]
        )
