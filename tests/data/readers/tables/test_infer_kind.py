"""Telling a column's kind from its cells and its name, and from what only looks like that kind."""

from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from latentry.api.errors import AmbiguousFile, LatentryError
from latentry.data.readers.options import ReadOptions
from latentry.data.readers.training_set import load_dataset


@pytest.fixture
def read(load):
    """Reads one column of text beside another, and gives its description and its encoded values."""

    def read_column(name, cells, **options):
        lines = (f"{cell}\t{at % 7}.5" for at, cell in enumerate(cells))
        dataset = load("\n".join([f"{name}\tother", *lines]), **options)
        assert dataset.schema.names[0] == name, dataset.schema.left_out
        return dataset.schema.columns[0], dataset.values[:, 0]

    return read_column


def seconds(*fields):
    """Seconds since 1970 of a time in UTC."""
    return datetime(*fields, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("opens", [f"{hour:02}:30" for hour in range(24)], "datetime"),
        ("lap_start", [f"{hour}:30:15" for hour in range(24)], "datetime"),
        ("Call Duration", [f"0:{minute:02}:15" for minute in range(24)], "duration"),
        ("Official Time", [f"2:{minute:02}:15" for minute in range(24)], "duration"),
        ("ratio", ["50:50", "60:40", "70:30"] * 10, "category"),
        ("Sunrise", [f"{hour}:{minute}" for hour in (5, 6) for minute in range(10, 40)], "datetime"),
        ("Chip Time", [f"19:{second}" for second in range(10, 40)], "duration"),
        ("length", [f"{metres} m" for metres in range(480, 500)] * 3, "category"),
        ("lat", [f"17.{tenths}S" for tenths in range(20)] * 3, "category"),
        ("weight", [f"{tonnes}.6T" for tonnes in range(20)] * 3, "category"),
        ("population", [f"{millions}.6M" for millions in range(20)] * 3, "integer"),
        ("prep_time", range(100, 160), "integer"),
        ("week_ending", [20200103 + 7 * week for week in range(4)], "datetime"),
        ("runtime", [f"{minutes} min" for minutes in range(80, 110)], "duration"),
        ("term", ["30 days", "60 days", "90 days"] * 10, "category"),
        ("depth", [f"{metres}m" for metres in range(15)] * 3, "category"),
        ("height", [f"{feet}'{inches}\"" for feet in (5, 6) for inches in range(12)] * 3, "category"),
        ("decade", [f"{year}s" for year in range(1850, 2030, 10)] * 3, "category"),
        ("screen", ["4K", "8K", "2K"] * 10, "category"),
        ("flat", [f"{floor}B" for floor in range(1, 20)] * 3, "category"),
        ("deal", [f"£{tenths / 10}m" for tenths in range(5, 40)], "integer"),
        ("period", [202300 + month for month in range(1, 13)], "datetime"),
        ("week", [202300 + week for week in range(1, 13)], "integer"),
        ("population", range(19_990_000, 20_200_000, 3571), "integer"),
        ("reaction_time", range(100, 2400, 50), "integer"),
        ("response_time", range(100, 2400, 37), "integer"),
        ("start_time", ["0830", "0900", "1415"] * 5, "datetime"),
        ("route", ["0830", "0900", "1415"] * 5, "category"),
    ],
)
def test_a_kind_is_told_from_its_look_alikes(read, name, cells, kind):
    assert read(name, cells)[0].kind == kind


def test_the_name_tells_hours_from_minutes(read):
    cells = [f"{count}:30" for count in range(20, 45)]
    assert (read("hours_worked", cells)[1][0], read("finish", cells)[1][0]) == (73800, 1230)


def test_times_of_day_that_run_past_midnight_keep_their_hours(read):
    cells = [f"{hour}:{minute}" for hour in range(6, 24) for minute in (10, 40)]
    assert read("t", [*cells, "25:10"])[1][[0, -1]].tolist() == [22200, 90600]


def test_a_durations_number_is_never_a_thousand_times_off(load):
    content = "shop;latency\n" + "".join(f"{'ab'[at % 2]};{at},473 ms\n" for at in range(10, 40))
    with pytest.raises(AmbiguousFile, match="--decimal"):
        load(content)
    for mark, seconds in ((".", 10.473), (",", 0.010473)):
        dataset = load(content, decimal=mark)
        column = dataset.schema.columns[1]
        assert dataset.values[0, 1] == column.read(column.format_value(seconds)) == seconds


def test_abbreviations_are_written_as_the_file_has_them(read):
    for cells in (["0.89K", "24.50K", "1.20M"], ["€950", "€663K", "€1.2M"], ["$8.6B", "$87.6B"]):
        column, values = read("x", cells)
        assert list(map(column.format_value, values.tolist())) == cells
        assert column.read(column.sample_text) == column.sample_value


def test_kelvin_are_not_thousands(read):
    cells = [f"{270 + at}.15K" for at in range(30)]
    (column, kelvin), (_, thousands) = read("air_temp", cells), read("volume", cells)
    assert (kelvin[0], thousands[0], column.format_value(280.5)) == (270.15, 270150, "280.50K")


@pytest.mark.parametrize("stray", ["12B", "3K", "45413"])
def test_a_stray_cell_that_the_sample_missed_is_not_read_as_something_else(read, stray):
    usual = "2024-01-31" if stray.isdigit() else "17.5"
    with pytest.raises(LatentryError, match=f"Line 20002.*{stray}"):
        read("x", [usual] * 20_000 + [stray])


def test_a_third_value_that_the_sample_missed_makes_a_category(read):
    assert read("x", ["yes", "no"] * 10_000 + ["maybe"])[0].values == ["maybe", "no", "yes"]


def test_24_00_is_the_end_of_the_day(read):
    column, values = read("time", ["00:00", "12:00", "24:00"])
    assert values.tolist() == [0, 43200, 86400]
    assert column.to_cells(values.tolist()) == ["00:00", "12:00", "24:00"]
    column, values = read("hour", [2024013100 + hour for hour in range(1, 25)])
    assert (values[-1], column.format_value(values[-1])) == (seconds(2024, 2, 1), "2024013124")


def test_placeholders_among_compact_dates_are_missing_or_kept_exactly(read):
    column, values = read("valid_to", [*range(20240101, 20240131), 0, 99999999, 99991231])
    assert column.to_cells(values[-4:].tolist()) == ["20240130", None, None, "99991231"]


def test_a_placeholder_that_training_never_saw_is_missing_too(read):
    column, _ = read("valid_to", range(20240101, 20240131))
    assert np.isnan([column.read(0), column.read("99999999")]).all()


def test_a_typo_among_compact_dates_is_refused_like_any_other(read):
    with pytest.raises(LatentryError, match=r"Line 32.*20240132"):
        read("x", [*range(20240101, 20240131), 20240132])


def test_compact_dates_with_two_readings_need_the_option(read):
    cells = [f"{day:02}022024" for day in range(1, 13)] * 3
    with pytest.raises(AmbiguousFile, match=r"Line 13.*'12022024' may have the day or the month first"):
        read("date", cells)
    assert read("date", cells, date_order="day-first")[1][0] == seconds(2024, 2, 1)
    assert read("date", cells, date_order="month-first")[1][0] == seconds(2024, 1, 2)


@pytest.mark.parametrize("pattern", ["%y%m%d", "%d%m%y", "%m%d%y"])
def test_six_digits_are_read_in_the_order_that_keeps_the_dates_together(read, pattern):
    days = pd.date_range("2023-01-01", periods=200, tz="UTC")
    assert read("date", days.strftime(pattern))[1].tolist() == [day.timestamp() for day in days]


def test_a_kind_that_is_asked_for_overrules_the_guess(read):
    days = range(20240101, 20240131)
    assert read("day", days, kind={"day": "integer"})[1][0] == 20240101
    assert read("x", ["14:05", "3:10"], kind={"x": "duration"})[1].tolist() == [845, 190]
    assert read("x", ["90", "3600"], kind={"x": "duration"})[0].format_value(90) == "0:01:30"
    assert read("x", ["4K", "8K", "12M"] * 5, kind={"x": "number"})[1][2] == 12e6
    assert read("x", ["Bus", ""] * 5, kind={"x": "category"})[0].missing == 0.5


@pytest.mark.parametrize(("months", "text"), [(1, "2021-05-01"), (3, "2021-04-01"), (12, "2021-01-01")])
def test_monthly_and_yearly_dates_keep_their_step(read, months, text):
    column, values = read("date", pd.date_range("1950-01-01", periods=60, freq=f"{months}MS").date)
    assert column.format_value(seconds(2021, 4, 25)) == text
    assert column.to_cells(values.tolist())[1] == f"{1950 + months // 12}-{1 + months % 12:02}-01"


def test_midnights_stay_midnights_in_summer_and_in_winter(read):
    column, _ = read("date", pd.date_range("2023-01-01", periods=300, tz="America/New_York"))
    noons = [seconds(2025, 1, 5, 14), seconds(2025, 7, 5, 14), seconds(2025, 3, 9, 14)]
    assert column.to_cells(noons) == [f"2025-{day} 00:00:00{zone}" for day, zone in MIDNIGHTS]


MIDNIGHTS = [("01-05", "-05:00"), ("07-05", "-04:00"), ("03-09", "-05:00")]


@pytest.mark.parametrize(
    ("name", "cells", "choices"),
    [
        ("Q1", ["Bus", "", ""], [None, "Bus"]),
        ("Q1", ["x", "X", "x", "NA"], [None, "x"]),
        ("Q1", ["Bus.", "Bus", "Bus", ""], [None, "Bus"]),
        ("Q1", ["TRUE", ""], [None, True]),
        ("Q1", ["1", "", ""], [None, 1]),
        ("Q1", ["4", "", ""], [None, 4]),
        ("Uses bus", ["Bus"] * 29 + [""], [None, "Bus"]),
    ],
)
def test_in_a_tick_box_a_blank_means_no(read, name, cells, choices):
    column, values = read(name, cells * 10)
    assert (column.kind, column.choices, column.missing) == ("boolean", choices, 0)
    assert values.tolist() == [cell not in ("", "NA") for cell in cells * 10]
    assert list(map(column.read, [*choices, "", "no", "yes", float("nan")])) == [0, 1, 0, 0, 1, 0]


@pytest.mark.parametrize("cells", [["US"] * 19 + [""], ["7"] * 3 + [""], ["yes", "no", ""], ["2.5", ""]])
def test_other_blanks_are_missing_values(read, cells):
    assert read("x", cells * 10)[0].missing == 1 / len(cells)


def test_a_box_that_nearly_all_tick_is_told_by_its_neighbour(load):
    rows = [f"{20 + at},{'Turkey' * (at % 20 > 0)},{'Ham' * (at % 3 == 0)}" for at in range(60)]
    columns = load("\n".join(["age,Q1_a,Q1_b", *rows])).schema.columns
    assert [column.choices for column in columns[1:]] == [[None, "Turkey"], [None, "Ham"]]


def test_a_lone_remark_is_no_tick_box(load):
    dataset = load("x,comment\n1.5,my boss is awful\n" + "2.5,\n" * 30)
    assert dataset.schema.names == ["x"]


def test_a_blank_label_is_unlabelled_and_not_a_no(load):
    labels = load("x,fraud\n" + "1,yes\n2,\n" * 10, label=["fraud"]).labels
    assert labels["fraud"][:2].tolist() == ["yes", None]


def test_typed_columns_get_the_kinds_that_their_text_would():
    table = pa.table(
        {
            "wait": pd.to_timedelta([0.25, 90, 4000, 1e5] * 5, unit="s"),
            "booked": [20240101 + day for day in range(20)],
            "saved_as_floats": [None, *(20240101.0 + day for day in range(19))],
            "ticked": [True, None] * 10,
            "price": [Decimal(cents) / 100 for cents in range(1001, 1021)],
        }
    )
    dataset = load_dataset(table, ReadOptions())
    assert [
        column.format_value(value)
        for column, value in zip(dataset.schema.columns, dataset.values[9], strict=True)
    ] == [
        "0:01:30.000",
        "20240110",
        "20240109",
        "",
        "10.10",
    ]
    assert not np.isnan(dataset.values[:, 3]).any()
