from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.data.schema.column import CellError, Column
from latentry.data.schema.dates import format_date, parse_date, to_datetime
from latentry.data.schema.from_arrow import encode_arrow_column
from latentry.data.schema.literals import format_number, parse_number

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
    assert parse_number(format_number(number, decimal, unit), decimal, unit) == number


@pytest.mark.parametrize(
    ("text", "day_first", "moment"),
    [
        ("2024-04-03", None, (2024, 4, 3)),
        ("2024/04/03", None, (2024, 4, 3)),
        ("03/04/2024", True, (2024, 4, 3)),
        ("4/3/2024 2:05 PM", False, (2024, 4, 3, 14, 5)),
        ("4/3/24 12:05:09 AM", False, (2024, 4, 3, 0, 5, 9)),
        ("03.04.2024 14:05", True, (2024, 4, 3, 14, 5)),
        ("3 Apr 2024", None, (2024, 4, 3)),
        ("April 3, 2024", None, (2024, 4, 3)),
        ("2024-04", None, (2024, 4, 1)),
        ("2024-04-03T14:05:09.250Z", None, (2024, 4, 3, 14, 5, 9, 250000)),
        ("2024-04-03 00:30:00-05:30", None, (2024, 4, 3, 6)),
        ("14:05", None, (1970, 1, 1, 14, 5)),
    ],
)
def test_a_date_is_read_and_written_back_as_it_came(text, day_first, moment):
    seconds, spelling, offset = parse_date(text, day_first)
    assert seconds == datetime(*moment, tzinfo=UTC).timestamp()
    assert format_date(to_datetime(seconds, 1e-3, offset), spelling) == text


@pytest.mark.parametrize("text", ["03/04/2024", "2024-02-30", "2024-01-01 25:00", "12", "AB-12", "May"])
def test_other_text_is_not_taken_for_a_date(text):
    assert parse_date(text, None) is None


def test_an_absurd_model_output_still_makes_a_date():
    assert Column(name="day", kind="datetime").spell(1e30).startswith("9999-")


@seeded
@given(st.text("0123456789.,-+e naNif_", max_size=7), st.sampled_from(".,"))
def test_a_column_of_text_is_read_as_each_cell_alone_would_be(text, decimal):
    column = Column(name="x", kind="number", decimal=decimal)

    def outcome(read):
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
