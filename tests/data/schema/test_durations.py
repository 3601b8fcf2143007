"""Parsing and formatting durations."""

from datetime import timedelta

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.data.schema.durations import HOUR, MINUTE, DurationFormat, parse_duration

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("32:29:29", 116969),
        ("31:41", 1901),
        ("1:23.456", 83.456),
        ("-0:05:00", -300),
        ("1 days 08:29:29", 116969),
        ("1 day, 8:29:29.5", 116969.5),
        ("-1 days +23:59:00", -60),
        ("-1 days -02:00:00", -93600),
        ("2-03:00:00", 183600),
        ("2.03:00:00", 183600),
        ("2:03:00:00", 183600),
        ("2d 03:00", 183600),
        ("PT32H29M29S", 116969),
        ("P1DT0.5H", 88200),
        ("-P2W", -1209600),
        ("1h20m", 4800),
        ("2h30", 9000),
        ("1 hr 5 mins", 3900),
        ("2 Days, 5 hours and 1 minute", 190860),
        ("1,5 h", 5400),
        ("350ms", 0.35),
        ("3'45\"", 225),
    ],
)
def test_a_duration_is_read_and_written_back_as_it_came(text, seconds):
    assert parse_duration(text) == seconds
    written = DurationFormat.of([text], MINUTE).write(seconds)
    assert parse_duration(written) == seconds
    assert written == text or "days" in text


@pytest.mark.parametrize(
    "text", ["", "12", "P", "PT", "P1M", "P1Y", "1:60", "3 months", "5m 1h", "1h 1h", "h", "1h x"]
)
def test_other_text_is_no_duration(text):
    assert parse_duration(text) is None


def test_the_decimal_mark_settles_a_number_with_three_digits_after_its_mark():
    assert [parse_duration("1,500 s", MINUTE, mark) for mark in ".,"] == [1500, 1.5]
    assert [parse_duration("1.500 s", MINUTE, mark) for mark in ".,"] == [1.5, 1500]
    assert parse_duration("PT1.500S", MINUTE, ",") == 1.5


def test_two_numbers_are_hours_and_minutes_only_where_the_column_says_so():
    assert (parse_duration("37:30"), parse_duration("37:30", HOUR)) == (2250, 135000)
    assert parse_duration("37:30.5", HOUR) == 2250.5


@seeded
@given(st.timedeltas(timedelta(days=-900), timedelta(days=900)))
def test_what_python_and_pandas_write_is_read_exactly(length):
    for text in (str(length), str(pd.Timedelta(length)), pd.Timedelta(abs(length)).isoformat()):
        expected = abs(length) if text[0] == "P" else length
        assert parse_duration(text) == pytest.approx(expected.total_seconds(), abs=1e-7)


PIECES = [*"0123456789:.,-+ PTDHMSWdhms'\"", "00", "30", " days ", " min", "ms", " and "]
durations = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@seeded
@given(durations | st.text(max_size=12))
def test_any_text_gives_seconds_or_none(text):
    assert isinstance(parse_duration(text), float | int | None)


CELLS = [
    "5:07",
    "1:02:11",
    "1 day, 0:00:05",
    "0:00:01.25",
    "2-03:00:00",
    "PT5M",
    "P1DT2H",
    "PT0.5S",
    "90 min",
]
CELLS += ["1h 5m", "2h30", "1 day", "3 days, 2 hours", "350ms", "1.2s", "-4s", "1,5 h", "3'45\""]


@seeded
@given(
    st.lists(st.sampled_from(CELLS), min_size=1, max_size=4),
    st.sampled_from([MINUTE, HOUR]),
    st.floats(-1e7, 1e7) | st.integers(-200, 200),
)
def test_the_format_of_any_cells_writes_any_length_readably(texts, clock_unit, seconds):
    spelling = DurationFormat.of(texts, clock_unit)
    coarsest = max(
        field.unit / 10**field.decimals for field in spelling.fields[0 if spelling.one_unit else -1 :]
    )
    assert parse_duration(spelling.write(seconds), spelling.clock_unit) == pytest.approx(
        seconds, abs=coarsest
    )
