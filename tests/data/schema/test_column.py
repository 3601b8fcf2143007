"""The rules for one cell: parsing and formatting numbers, and their agreement with Arrow's casts."""

from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.data.schema.column import CellError, Column
from latentry.data.schema.from_arrow import encode_arrow_column
from latentry.data.schema.literals import parse_number
from latentry.data.schema.number_format import PLAIN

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
