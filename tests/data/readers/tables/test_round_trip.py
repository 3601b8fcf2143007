"""A table in any ordinary style is read as its true values, and written back in that style."""

import csv
from datetime import UTC, datetime, timedelta
from io import StringIO
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from latentry.data.readers.file import read_chunks

ROWS = 120


def clock(seconds):
    """As a race's results write a time, with no hours under one."""
    hours, minutes = divmod(seconds // 60, 60)
    return f"{hours}:{minutes:02}:{seconds % 60:02}" if hours else f"{minutes}:{seconds % 60:02}"


def words(seconds, names, joint):
    """Hours, minutes and seconds with these `names`, leaving out zeros."""
    counts = (seconds // 3600, seconds // 60 % 60, seconds % 60)
    return joint.join(f"{count}{name}" for count, name in zip(counts, names, strict=True) if count)


def short(number):
    """As a price history writes a volume."""
    return f"{number / 1e6:.2f}M" if number >= 1e6 else f"{number / 1e3:.2f}K"


def end_of_hour(seconds):
    """As a weather file writes the hours 1 to 24."""
    start = datetime.fromtimestamp(seconds - 3600, UTC)
    return f"{start:%Y-%m-%d} {start.hour + 1:02}:00"


def stamp(pattern, zone=UTC):
    """A function that writes seconds since 1970 in this format."""
    return lambda seconds: datetime.fromtimestamp(seconds, zone).strftime(pattern)


def instants(step):
    """A function that draws times in 2022 and 2023, a whole number of steps apart."""
    return lambda random: 1640995200 + step * random.integers(2 * 365 * 86400 // step, size=ROWS)


def lengths(random):
    """Whole seconds, up to three days."""
    return np.exp(random.uniform(3, 12.5, ROWS)).astype(int)


def cents(random):
    """Amounts of both signs and many sizes."""
    return (np.exp(random.uniform(0, 12, ROWS)) * random.choice([1, 1, -1], ROWS)).round(2)


def volumes(random):
    """Numbers of three digits, from thousands to millions."""
    return random.integers(100, 1000, ROWS) * 10 ** random.integers(1, 6, ROWS)


def commas(text):
    """A number with its decimal and thousands marks exchanged."""
    return text.translate(str.maketrans(",.", ".,"))


def in_zone(name):
    """A function that writes ISO 8601 with the offset that this zone then has."""
    return lambda seconds: datetime.fromtimestamp(seconds, ZoneInfo(name)).isoformat()


# A column's name, and its kind, how its values are drawn and how they are written.
STYLES = {
    "pandas": ("duration", lengths, lambda seconds: str(pd.Timedelta(seconds=seconds))),
    "python": ("duration", lengths, lambda seconds: str(timedelta(seconds=seconds))),
    "race": ("duration", lengths, clock),
    "iso": ("duration", lengths, lambda seconds: "PT" + words(seconds, "HMS", "")),
    "spaced": ("duration", lengths, lambda seconds: words(seconds, "hms", " ")),
    "spelled": ("duration", lengths, lambda seconds: words(seconds, (" hr", " min", " sec"), ", ")),
    "dollars": ("number", cents, lambda amount: f"{'-' * (amount < 0)}${abs(amount):,.2f}"),
    "accounts": ("number", cents, lambda amount: f"({-amount:,.2f})" if amount < 0 else f"{amount:,.2f}"),
    "euros": ("number", cents, lambda amount: commas(f"{amount:,.2f} €")),
    "francs": (
        "number",
        cents,
        lambda amount: f"{'-' * (amount < 0)}CHF {abs(amount):,.2f}".replace(",", "'"),
    ),
    "change": ("number", cents, "{:+.2f}%".format),
    "padded": ("number", cents, "{:.4f}".format),
    "volume": ("integer", volumes, short),
    "ymd": ("datetime", instants(86400), stamp("%Y%m%d")),
    "ymdh": ("datetime", instants(3600), stamp("%Y%m%d%H")),
    "ymdhm": ("datetime", instants(1800), stamp("%Y%m%d%H%M")),
    "ymdhms": ("datetime", instants(1), stamp("%Y%m%d%H%M%S")),
    "order_date": ("datetime", instants(86400), stamp("%d%m%Y")),
    "joined": ("datetime", instants(600), stamp("%Y%m%d:%H%M")),
    "basic": ("datetime", instants(1), stamp("%Y%m%dT%H%M%SZ")),
    "web log": ("datetime", instants(1), stamp("%d/%b/%Y:%H:%M:%S %z", ZoneInfo("America/Chicago"))),
    "berlin": ("datetime", instants(1), in_zone("Europe/Berlin")),
    "adelaide": ("datetime", instants(60), in_zone("Australia/Adelaide")),
    "weather": ("datetime", instants(6 * 3600), end_of_hour),
    "dep_time": ("datetime", lambda random: 60 * random.integers(60, 1440, ROWS), stamp("%-H%M")),
}


def as_csv(columns, separator):
    """The text of these columns, by name."""
    file = StringIO()
    csv.writer(file, delimiter=separator).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return file.getvalue()


@pytest.mark.parametrize("seed", range(25))
def test_a_table_in_a_random_style_is_read_and_written_back(load, saved, seed):
    random = np.random.default_rng(seed)
    names = list(dict.fromkeys([list(STYLES)[seed], *random.choice(list(STYLES), 4).tolist()]))
    truth, texts = {}, {}
    for name in names:
        _, draw, write = STYLES[name]
        values, blank = draw(random), random.random(ROWS) < random.choice([0, 0.1])
        truth[name] = np.where(blank, np.nan, values)
        texts[name] = [
            None if gap else write(value) for value, gap in zip(values.tolist(), blank, strict=True)
        ]
    content = as_csv(texts, random.choice([",", ";", "\t"]))

    dataset = load(content)

    schema, expected = dataset.schema, np.stack(list(truth.values()), axis=1)
    assert {column.name: column.kind for column in schema.columns} == {
        name: STYLES[name][0] for name in names
    }
    np.testing.assert_array_equal(dataset.values, expected)
    for column, values in zip(schema.columns, expected.T, strict=True):
        assert list(map(column.format_value, values.tolist())) == texts[column.name]
    # A model reads the same from the file, and from few or many of its rows as JSON has them.
    np.testing.assert_array_equal(next(read_chunks(saved(content), schema)).values, expected)
    for count in (3, ROWS):
        rows = schema.to_json(expected[:count], "objects")
        assert rows == [schema.to_json(row[None], "objects")[0] for row in expected[:count]]
        np.testing.assert_array_equal(schema.encode(rows).values, expected[:count])
    np.testing.assert_array_equal(schema.encode(schema.to_arrow(expected)).values, expected)
