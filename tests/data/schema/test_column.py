"""The rules for one cell: parsing and formatting numbers, and their agreement with Arrow's casts."""

from datetime import datetime, time, timedelta

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.data.schema.column import UNKNOWN, CellError, Column
from latentry.data.schema.from_arrow import encode_arrow_column
from latentry.data.schema.from_python import encode_column
from latentry.data.schema.literals import parse_number
from latentry.data.schema.number_format import PLAIN, NumberFormat

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@pytest.mark.parametrize(
    ("text", "decimal", "number"),
    [
        ("1,234.5", ".", 1234.5),
        ("1.234,5", ",", 1234.5),
        ("1\u202f234,5", ",", 1234.5),
        ("1'234.5", ".", 1234.5),
        ("12,34,567", ".", 1234567),
        ("−2,5e-1", ",", -0.25),
        ("(12.5)", ".", -12.5),
        ("12.5-", ".", -12.5),
        (".5", ".", 0.5),
        ("1,5", ".", None),
        ("0,123", ".", None),
        ("1.5", ",", None),
        ("1.2.3", ".", None),
        ("", ".", None),
    ],
)
def test_numbers_are_read_as_people_write_them(text, decimal, number):
    assert parse_number(text, decimal) == number


@seeded
@given(
    st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(".,"), st.sampled_from(["", "$", "%"])
)
def test_a_written_number_reads_back_exactly(number, decimal, unit):
    assert parse_number(PLAIN.write(number, decimal, unit), decimal, unit) == number


def test_an_absurd_model_output_still_makes_a_date():
    assert Column(name="day", kind="datetime").format_value(1e30).startswith("9999-")


@seeded
@given(st.text("0123456789.,-+e naNif_", max_size=7), st.sampled_from(".,"))
def test_a_column_of_text_is_read_as_each_cell_alone_would_be(text, decimal):
    column = Column(name="x", kind="number", decimal=decimal)

    def outcome(read):
        """The encoded value, or that the cell was refused."""
        try:
            return repr(float(read()))
        except CellError:
            return "refused"

    assert outcome(lambda: encode_arrow_column(column, pa.array([text]))[0]) == outcome(
        lambda: column.read(text)
    )


@seeded
@given(st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)))
def test_iso_dates_are_read_alike_as_text_and_as_timestamps(moment):
    column = Column(name="when", kind="datetime")
    ways = [column.read(moment.isoformat()), encode_arrow_column(column, pa.array([str(moment)]))[0]]
    np.testing.assert_allclose(
        [*ways, encode_arrow_column(column, pa.array([moment]))[0]], column.read(moment), 0, 2e-6
    )


DAYS = Column(name="x", kind="datetime", date_format="%Y-%m-%d", resolution=86400)
COMPACT = DAYS.model_copy(update={"date_format": "%Y%m%d"})
CLOCK = Column(name="x", kind="datetime", date_format="%H:%M")
NUMBER, DURATION = Column(name="x", kind="number"), Column(name="x", kind="duration")
COUNT = Column(name="x", kind="boolean", values=[0, 1])
TICK_BOX = Column(name="x", kind="boolean", values=["", "Bus"])
PLAN = Column(name="x", kind="category", values=["Aa", "aa", "pro"])
MONEY = Column(
    name="x", kind="number", unit="$", number_format=NumberFormat(thousands=",", abbreviations=("K", "M"))
)
EUROS = Column(name="x", kind="number", decimal=",", unit="€")
MAY_DAY = 1714521600


def read_every_way(column, cell):
    """The set of results for a cell alone, in a long list and in Arrow, with None for a refusal."""
    ways = [
        lambda: column.read(cell),
        lambda: encode_column(column, [cell] * 60)[0],
        lambda: encode_arrow_column(column, pa.array([cell] * 60))[0],
        lambda: encode_arrow_column(column, pa.array([cell] * 60).dictionary_encode())[0],
    ]
    results = set()
    for read in ways:
        try:
            results.add("missing" if np.isnan(value := read()) else float(value))
        except CellError:
            results.add(None)
    return results


@pytest.mark.parametrize(
    ("column", "cell", "value"),
    [
        (COUNT, 2, UNKNOWN),
        (COUNT, "maybe", UNKNOWN),
        (TICK_BOX, None, 0),
        (TICK_BOX, "BUS", 1),
        (TICK_BOX, "Train", UNKNOWN),
        (PLAN, "PRO", 2),
        (PLAN, "\uff50\uff52\uff4f", 2),
        (PLAN, "AA", UNKNOWN),
        (NUMBER, "$5", 5),
        (NUMBER, "2.5K", 2500),
        (NUMBER, "\uff11,\uff12\uff13\uff14.\uff15", 1234.5),
        (NUMBER, "12B", None),
        (NUMBER, "45%", None),
        (DAYS, 45413, MAY_DAY),
        (DAYS, "45413.5", MAY_DAY + 43200),
        (DAYS, 20240501, MAY_DAY),
        (DAYS, "13/05/2024", MAY_DAY + 12 * 86400),
        (DAYS, "01/05/2024", None),
        (DAYS, 2024, None),
        (DAYS, timedelta(seconds=45413), None),
        (COMPACT, 20240501.0, MAY_DAY),
        (COMPACT, "2024-05-01", MAY_DAY),
        (COMPACT, 45413, MAY_DAY),
        (COMPACT, 20240230, None),
        (CLOCK, 0.75, 64800),
        (CLOCK, "25:10", 90600),
        (CLOCK, timedelta(hours=2), 7200),
        (DURATION, 90, 90),
        (DURATION, "PT2M", 120),
        (DURATION, time(1, 0, 5), 3605),
        (DURATION, timedelta(days=2), 172800),
    ],
)
def test_an_unexpected_cell_is_read_wherever_it_can_be(column, cell, value):
    assert read_every_way(column, cell) == {value}


PIECES = [*"0123456789 .,:-+eKMT$€(", "2024", "0501", "24", "00", "99999999", "inf", ",500", ".500", ":30"]


@settings(seeded, max_examples=600)
@given(
    st.sampled_from([DAYS, COMPACT, CLOCK, NUMBER, DURATION, COUNT, TICK_BOX, MONEY, EUROS]),
    st.lists(st.sampled_from(PIECES), max_size=6).map("".join) | st.floats() | st.integers(-(2**53), 2**53),
)
def test_any_cell_is_read_or_refused_alike_in_every_way(column, cell):
    assert len(read_every_way(column, cell)) == 1
