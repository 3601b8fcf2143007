"""Parsing and formatting dates: one cell, and whole columns against the rules for one cell."""

from datetime import UTC, datetime
from math import nan

import numpy as np
import pytest

from latentry.data.schema import Column, TableSchema
from latentry.data.schema.date_columns import parse_dates
from latentry.data.schema.dates import MONTH, format_date, gaps_between, parse_date, to_datetime
from latentry.data.schema.from_python import encode_column

# From 1969, which is the first year that two digits can mean, to 2065.
SECONDS = np.random.default_rng(0).uniform(-3e7, 3e9, 200)
STYLES = [
    ("%Y-%m-%d", None, 86400, None),
    ("%Y-%m-%dT%H:%M:%S.%fZ", None, 1e-6, 0),
    ("%Y-%m-%d %H:%M:%S.%3f-05:30", None, 1e-3, -19800),
    ("%d/%m/%Y %H:%M", True, 60, None),
    ("%d.%m.%y", True, 86400, None),
    ("%-m/%-d/%y %-I:%M %p", False, 60, None),
    ("%-m/%-d/%Y %-H:%M", False, 3600, None),
    ("%a, %d %b %Y %H:%M:%S GMT", None, 1, 0),
    ("%A, %B %-d, %Y", None, 86400, None),
    ("%b-%Y", None, 86400, None),
    ("%H:%M", None, 60, None),
    ("%Y-Q%q", None, 3 * MONTH, None),
    ("%YM%m", None, MONTH, None),
    ("%Y%m%d:%K%M", None, 43200, None),
]


@pytest.fixture(params=STYLES, ids=[style[0] for style in STYLES])
def column(request):
    """A column of dates in each of `STYLES`."""
    fields = ("date_format", "day_first", "resolution", "utc_offset")
    return Column(name="at", kind="datetime", **dict(zip(fields, request.param, strict=True)))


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
        ("2024Q2", None, (2024, 4, 1)),
        ("Q4 2024", None, (2024, 10, 1)),
        ("20240403_1405", None, (2024, 4, 3, 14, 5)),
        ("2024-04-03 1405", None, (2024, 4, 3, 14, 5)),
        ("03Apr24:14:05:09", None, (2024, 4, 3, 14, 5, 9)),
        ("December 1 2024", None, (2024, 12, 1)),
        ("2024Apr", None, (2024, 4, 1)),
        ("2024-04-03 24:00", None, (2024, 4, 4)),
        ("14:05", None, (1970, 1, 1, 14, 5)),
    ],
)
def test_a_date_is_read_and_written_back_as_it_came(text, day_first, moment):
    seconds, pattern, offset = parse_date(text, day_first)
    assert seconds == datetime(*moment, tzinfo=UTC).timestamp()
    assert format_date(to_datetime(seconds, 1e-3, offset), pattern) == text


@pytest.mark.parametrize("text", ["03/04/2024", "2024-02-30", "2024-01-01 25:00", "12", "AB-12", "May"])
def test_other_text_is_not_taken_for_a_date(text):
    assert parse_date(text, None) is None


def test_a_column_is_written_as_each_cell_alone_would_be(column):
    values, schema = np.array([*SECONDS, nan, 1e30, -1e30]), TableSchema(columns=[column])
    assert schema.to_json(values[:, None], "arrays") == [
        [column.format_value(value)] for value in values.tolist()
    ]
    typed = schema.to_arrow(values[:201, None])["at"].to_pylist()
    assert typed == [*(to_datetime(value, column.resolution, column.utc_offset) for value in SECONDS), None]


def test_a_column_is_read_as_each_cell_alone_would_be(column):
    texts = list(map(column.format_value, SECONDS.tolist()))
    assert not np.isnan(parse_dates(texts, column.day_first)).any()
    cells = [None, "NA", *texts, "", "2024-02-03", f" {texts[0]}\n"]
    np.testing.assert_allclose(encode_column(column, cells), list(map(column.read, cells)), 0, 1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "30/02/2024 10:00",
        "01/13/2024 10:00",
        "01/02/2024 24:01",
        "01/02/999 10:00",
        "9" * 40,
        "é\ud800",
        "1\n2",
    ],
    ids=range(7),
)
def test_what_only_looks_like_the_other_dates_is_left_unread(text):
    seconds = parse_dates(["03/04/2024 10:00", text, "04/04/2024 10:00"], True)
    np.testing.assert_array_equal(seconds, [1712138400, nan, 1712224800])


def test_a_number_among_dates_with_fractions_is_read_on_its_own():
    cells = ["2024-03-01T10:00:00.123Z"] * 30 + ["45413", "20240301"]
    column = Column(name="at", kind="datetime", utc_offset=0)
    assert encode_column(column, cells)[-2:].tolist() == [1714521600, 1709251200]


def test_a_date_that_marks_a_missing_value_is_missing():
    column = Column(name="until", kind="datetime", gaps=["2999-12-31"])
    np.testing.assert_array_equal(encode_column(column, ["2999-12-31", "1970-01-02"] * 20), [nan, 86400] * 20)


def test_a_gap_to_a_placeholder_has_the_given_length_and_a_historic_gap_its_own():
    early = ["2024-01-01", "2024-01-01", "2024-01-01", "1900-01-01", "1850-01-01"]
    late = ["2024-01-02", "9999-12-31", "1970-01-01", "9999-12-31", "1850-01-02"]
    seconds = (np.array(dates, "datetime64[s]").astype(float) for dates in (early, late))
    assert gaps_between(*seconds, to_placeholder=7).tolist() == [86400, 7, -7, 7, 86400]
