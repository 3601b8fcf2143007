"""The fast path for CSV and JSON Lines gives what the general reader does."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.api.errors import LatentryError
from latentry.data.readers.body import read_body
from latentry.data.readers.fast_text import read_clean_text
from latentry.data.readers.training_set import load_dataset
from latentry.data.schema import Column, TableSchema
from support import samples

FRAME = samples.customers()
SCHEMA = load_dataset(FRAME.drop(columns="region")).schema
DAMAGE = ["", "?", " 7 ", "NA", "inf", '"', '"1,5"', "1e3", "0x10", "Total", "1_0", "é", "a,b", "\n", "true"]


@pytest.mark.parametrize("count", [1, 20, 400])
def test_a_clean_body_takes_the_fast_path(count):
    rows = read_clean_text(FRAME[:count].to_csv(index=False).encode(), None, SCHEMA, ["id"], "the body")
    np.testing.assert_array_equal(rows.values, SCHEMA.encode(FRAME[:count]).values)
    assert rows.kept == {"id": list(FRAME.id[:count])}


@given(
    st.sampled_from([5, 250]),
    st.lists(st.tuples(st.integers(1, 5), st.integers(0, 7), st.sampled_from(DAMAGE)), max_size=2),
)
@settings(max_examples=120)
def test_whatever_it_takes_the_general_reader_reads_alike(count, damage):
    lines = [line.split(",") for line in FRAME[:count].to_csv(index=False).splitlines()]
    for row, column, text in damage:
        lines[-row][column] = text
    body = "\n".join(map(",".join, lines)).encode()
    if fast := read_clean_text(body, None, SCHEMA, ["id"], "the body"):
        general = read_body(body, "text/plain", SCHEMA, keep=["id"])
        np.testing.assert_array_equal(fast.values, general.values)
        assert fast.kept == general.kept


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text", [*DAMAGE, "1", "01", "[1]", "1],[2,3,4", "\r1", "null", str(2**64 - 1), "1e39"]
)
def test_a_body_of_bare_numbers_is_read_as_the_general_reader_reads_it(text, ending):
    schema = TableSchema(columns=[Column(name=name, kind="number") for name in "abc"])
    lines = [f"{at / 7},{-at},{at}e-3" for at in range(300)]
    body = ending.join(["a,b,c", *lines, f"1,2,{text}", *lines]).encode()

    def outcome(media_type):
        """The rows or the error message, in a form that can be compared."""
        try:
            rows = read_body(body, media_type, schema)
        except LatentryError as error:
            return str(error)
        return repr(rows.values.tolist()), rows.form, rows.warnings

    assert outcome("text/csv") == outcome("text/plain")


@pytest.mark.parametrize("count", [5, 400])
def test_a_row_of_totals_is_set_aside_whatever_the_bodys_size(count):
    rows = read_body(
        (FRAME[:count].to_csv(index=False) + "Total,900,,5000.5,,,1,\n").encode(), "text/csv", SCHEMA
    )
    assert len(rows.values) == count and "Total" in rows.warnings[0]


@pytest.mark.parametrize("count", [1, 50])
def test_clean_json_lines_take_the_fast_path_to_the_same_rows(count):
    body = FRAME[:count].assign(plan="gold").to_json(orient="records", lines=True).encode()
    fast, general = (
        read_clean_text(body, None, SCHEMA, ["id"], "the body"),
        read_body(body, "text/plain", SCHEMA, keep=["id"]),
    )
    np.testing.assert_array_equal(fast.values, general.values)
    assert (fast.kept, fast.warnings) == (general.kept, general.warnings)


GRADES = TableSchema(
    columns=[
        Column(name="grade", kind="category", values=["Average", "Good"]),
        Column(name="share", kind="number", unit="%", typical=40),
        Column(name="size", kind="number"),
    ]
)
# Plain text always goes to the general reader.
either_way = pytest.mark.parametrize(
    ("count", "media_type"), list(product([1, 600], ["text/csv", "text/plain"]))
)


@either_way
def test_a_category_that_sounds_like_a_total_is_a_row(count, media_type):
    body = b"grade,share,size\n" + b"Good,45%,1\n" * count + b"Average,20%,2\n"
    rows = read_body(body, media_type, GRADES)
    assert len(rows.values) == count + 1 and not rows.warnings


@either_way
def test_quotes_after_a_space_are_not_part_of_a_cell(count, media_type):
    body = b"share,size,grade,id\n" + b'45%,1,Good, "x"\n' * count
    assert read_body(body, media_type, GRADES, keep=["id"]).kept == {"id": ["x"] * count}


@either_way
@pytest.mark.parametrize(
    ("head", "line"),
    [(b"grade,share,size\n", b"Good,0.45,1\n"), (b"", b'{"grade":"Good","share":0.45,"size":1}\n')],
)
def test_fractions_for_percentages_get_one_warning(count, media_type, head, line):
    (warning,) = read_body(head + line * count, media_type, GRADES).warnings
    assert "multiply the column by 100" in warning
