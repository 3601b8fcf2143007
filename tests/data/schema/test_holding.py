"""Which given cells are held, and the style of the cells that are filled in between them."""

import csv
import io
from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.data.readers.body import read_body
from latentry.data.readers.budget import RequestBudget
from latentry.data.result import Result
from latentry.data.schema import Column, TableSchema
from latentry.data.schema.duration_columns import format_durations
from latentry.data.schema.durations import DurationFormat
from latentry.data.schema.number_columns import format_numbers
from latentry.data.schema.number_format import NumberFormat
from latentry.data.writers.csv import write_csv

NUMBER_FORMATS = st.builds(
    NumberFormat,
    decimals=st.integers(0, 4),
    thousands=st.sampled_from(["", ",", ".", " ", "'"]),
    unit_first=st.sampled_from([None, True, False]),
    unit_space=st.booleans(),
    plus=st.booleans(),
    parentheses=st.booleans(),
)
DAYS = st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%Y-%m-%d", "%d.%m.%Y", "%-m/%-d/%Y", "%d %b %Y"])
CLOCKS = st.sampled_from(["", " %H:%M", " %H:%M:%S", " %I:%M %p"])
DURATIONS = [
    *(
        "01:02:03",
        "2:03.25",
        "1 days 02:03:04",
        "1.02:03:04",
        "1h 20m",
        "2h",
        "2h30",
        "45 min",
        "350ms",
        "1,5s",
    ),
    *("2 days, 1 hour and 5 minutes", "1 day", "PT1H20M", "P2DT3S", "P1D"),
]
MARKS = st.sampled_from(".,")
SCHEMA = TableSchema(
    columns=[Column(name="x", kind="number"), Column(name="plan", kind="category", values=["free", "pro"])]
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.tuples(MARKS, DAYS, CLOCKS, st.sampled_from(["", "€"])),
    st.tuples(MARKS, DAYS, CLOCKS, st.sampled_from(["", "€"])),
    NUMBER_FORMATS,
    st.sampled_from([3, 40, 600]),
    st.sampled_from(";\t,"),
)
def test_a_filled_file_in_any_style_reads_back_as_the_values_that_were_written(
    trained, sent, style, count, separator
):
    decimal, day, clock, unit = trained
    start = datetime(2024, 3, 25, 14, 5)
    dates = {"kind": "datetime", "date_format": day + clock, "typical": 1709510400.0}
    dates |= {
        "day_first": {"d": True, "m": False}.get(day.strip("%-")[0]),
        "resolution": 60 if clock else 86400,
    }
    numbers = {"kind": "number", "decimal": decimal, "typical": 1500.0}
    schema = TableSchema(
        columns=[
            Column(name="price", unit=unit, number_format=style, **numbers),
            Column(name="day", **dates),
            Column(name="whole", **numbers),
            Column(name="other", **numbers),
            Column(name="no_day", **dates),
        ]
    )
    decimal, day, clock, unit = sent
    rows = [
        [
            f"{1500.25 + at:.2f}{unit}".replace(".", decimal) * (at % 3 < 2),
            (start + timedelta(at)).strftime(day + clock) * (at % 3 != 1),
            "1500" * (at % 2),
            f"1500{decimal}5",
            "",
        ]
        for at in range(count)
    ]
    csv.writer(file := io.StringIO(), delimiter=separator).writerows([schema.names, *rows])

    read = read_body(file.getvalue().encode(), "text/csv", schema.holding(range(5)))
    read.given.untouched = ~np.isnan(read.values)
    values = np.where(read.given.untouched, read.values, [1234.125, 1709510400, 1234.125, 0, 1709510400])
    reply = b"".join(write_csv([Result(SimpleNamespace(data_schema=schema), {"outputs": values}, read)]))

    np.testing.assert_array_equal(read_body(reply, "text/csv", schema).values, values)
    for row, line in zip(rows, list(csv.reader(io.StringIO(reply.decode())))[1:], strict=True):
        assert [cell or filled for cell, filled in zip(row, line, strict=True)] == line
        assert line[2] in ("1500", f"1234{decimal}125") and ("€" in line[0]) == bool(unit)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    NUMBER_FORMATS,
    st.sampled_from([(), ("K",), ("k", "M", "bn")]),
    MARKS,
    st.sampled_from(["", "$", "%", "kr"]),
    st.lists(st.floats(-1e12, 1e12) | st.integers(-(10**9), 10**9).map(lambda n: n / 100), max_size=4),
)
def test_a_column_of_numbers_is_formatted_as_each_would_be(style, suffixes, decimal, unit, numbers):
    style = style.model_copy(update={"abbreviations": suffixes, "abbreviated_decimals": 2})
    column = Column(name="x", kind="number", decimal=decimal, unit=unit, number_format=style)
    values = np.array([*numbers, np.nan, 0, 8, -999.5, 1000, 2675] * 20)
    assert format_numbers(column, values).to_pylist() == list(map(column.format_value, values.tolist()))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(DURATIONS), min_size=1, max_size=3),
    st.lists(st.floats(-1e7, 1e7) | st.integers(0, 10**4).map(lambda n: n * 60.0), max_size=8),
)
def test_a_column_of_durations_is_formatted_as_each_would_be(texts, seconds):
    style, seconds = DurationFormat.of(texts, 60), [*seconds, 0.0, 1.0, 3600.0, 86400.0]
    assert format_durations(style, np.array([*seconds, np.nan])) == [*map(style.write, seconds), None]


def test_nothing_is_held_unless_it_is_asked_for():
    rows = [{"x": "1e3", "plan": "gold"}] * 50
    assert SCHEMA.encode(rows).given is SCHEMA.encode(pa.Table.from_pylist(rows)).given is None


def test_cells_that_decoding_gives_again_are_not_held():
    rows, schema = [{"x": 1.5, "plan": "pro"}] * 50, SCHEMA.holding([0, 1])
    for convert in (list, pa.Table.from_pylist):
        assert not schema.encode(convert(rows)).given.cells
        assert list(schema.encode(convert([*rows, {"x": None, "plan": "PRO"}])).given.cells) == [1]


def test_held_cells_count_as_memory_and_not_toward_the_limit_on_kept_cells():
    body, held = b"x,plan\n" + (b"1.50," + b"g" * 1000 + b"\n") * 70_000, []
    read_body(body, "text/csv", SCHEMA.holding([0, 1]), budget=RequestBudget(10**7 // 2, hold=held.append))
    assert 70e6 < sum(held) < 75e6
