"""Which evidence settles 1,234 and 03/04/2024, and what is noted or asked where none does."""

import csv
from io import StringIO

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.api.errors import AmbiguousFile, InvalidInput
from latentry.data.readers.body import infer_text_layout, read_body
from latentry.data.readers.body_options import BodyOptions
from latentry.data.readers.file import read_chunks
from latentry.data.readers.options import ReadOptions
from latentry.data.readers.tables.inherited_formats import InheritedFormats, RetrainOptions
from latentry.data.readers.training_set import load_dataset
from latentry.data.schema import Column, TableSchema

COMMAS, POINTS = ["1,777", "4,903", "3,410"], ["1.777", "4.903", "3.410"]
NOTED, SHOWN = True, False
MANY_COMMAS = [f"{1 + at % 4},{101 + 37 * at % 899}" for at in range(60)]
MANY_POINTS = [text.replace(",", ".") for text in MANY_COMMAS]
HUNDREDS, COUNTS = ["420", "610", "850"], [str(at % 7) for at in range(60)]


def table(separator, **columns):
    """These columns as delimited text."""
    text = StringIO()
    rows = zip(*columns.values(), strict=True)
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows([columns, *rows])
    return text.getvalue()


@pytest.mark.parametrize(
    ("separator", "x", "y", "first", "is_noted"),
    [
        (",", ["1,777", "1,234,567", "2,000"], "123", 1777, SHOWN),
        (",", ["1,777", "0,123", "2,000"], "123", 1.777, SHOWN),
        (",", ["1,777", "12,5", "2,000"], "123", 1.777, SHOWN),
        (",", ["1,777", "1234,567", "2,000"], "123", 1.777, SHOWN),
        (",", ["1,777", "850", "2,001"], "123", 1777, NOTED),
        (",", ["1,777", *HUNDREDS], "1234", 1777, SHOWN),
        (";", ["1.777", *HUNDREDS], "1234", 1777, SHOWN),
        (";", ["-1.777", "-420", "-610", "-850"], "1234", -1777, SHOWN),
        (";", ["1.777", *map(str, range(5, 200, 15))], COUNTS[:14], 1777, SHOWN),
        (";", [*POINTS, "4.389"], ["1.020", *HUNDREDS], 1777, NOTED),
        (";", ["45.300 €", "4.903 €", "3.410 €"], "123", 45300, NOTED),
        (",", ["$3.593", "$3.601", "$3.479"], "123", 3.593, NOTED),
        (",", ["€1.821", "€1.799", "€1.830"], "123", 1.821, NOTED),
        (",", ["1.020", "850", "3.410"], "123", 1.02, NOTED),
        (",", ["1.020", "1", "3.410"], "123", 1.02, NOTED),
        (",", [*MANY_POINTS[:58], "100", "255"], COUNTS, 1.101, NOTED),
        (",", ["2.268E+00", "1.500E+01", "3.410E-02"], "123", 2.268, SHOWN),
        (";", ["2,268E+00", "1,500E+01", "3,410E-02"], "123", 2.268, SHOWN),
        (";", ["1,777", "-200", "3,410"], ["19,55", "3,00", "4,10"], 1.777, SHOWN),
        (",", ["45,120", "52000", "61,333"], "123", 45120, NOTED),
        (",", ["$1,777", "$4,903", "$3,410"], "123", 1777, NOTED),
        (",", COMMAS, ["1,777.50", "3.00", "4.10"], 1777, SHOWN),
        (",", COMMAS, ["1,200", "850", "12"], 1777, NOTED),
        (",", COMMAS, ["19,55", "3,00", "4,10"], 1.777, SHOWN),
        (",", COMMAS, ["19.55", "3.00", "4.10"], 1777, NOTED),
        (",", COMMAS, ["12/25/2024", "1/2/2024", "1/3/2024"], 1777, NOTED),
        (",", ["45,000", "52,500", "61,250"], "123", 45000, NOTED),
        (",", POINTS, "123", 1.777, NOTED),
        (",", ["1.777", "-999", "3.410"], "123", 1.777, NOTED),
        (",", POINTS, ["19.55", "3.00", "4.10"], 1.777, SHOWN),
        (";", POINTS, ["1.234,56", "3,00", "4,10"], 1777, SHOWN),
        (";", ["1.777", "850", "3.410"], ["19,55", "3,00", "4,10"], 1777, NOTED),
        (";", ["1.777 €", "4.903 €", "3.410 €"], ["19,55", "3,00", "4,10"], 1777, NOTED),
        (";", COMMAS, ["19,55", "3,00", "4,10"], 1.777, SHOWN),
    ],
)
def test_evidence_settles_a_mark_and_convention_is_noted(load, separator, x, y, first, is_noted):
    dataset = load(table(separator, x=x, y=y))
    assert dataset.values[0, 0] == first
    assert any(f"is read as {first} and not" in note for note in dataset.notes) == is_noted


@pytest.mark.parametrize(
    ("separator", "x", "y"),
    [
        (",", COMMAS, "123"),
        ("\t", COMMAS, "123"),
        (";", COMMAS, ["19.55", "3.00", "4.10"]),
        (";", POINTS, ["19,55", "3,00", "4,10"]),
        (",", POINTS, ["19,55", "3,00", "4,10"]),
        (",", ["1.777", *HUNDREDS], "1234"),
        (";", [*MANY_COMMAS[:59], "-200"], COUNTS),
        (";", [*MANY_POINTS[:59], "-200"], COUNTS),
        (";", [*MANY_POINTS[:57], "-200", "-500", "-800"], COUNTS),
        (";", [*MANY_POINTS[:57], "100", "200", "255"], COUNTS),
        (";", [*MANY_POINTS[:57], "777", "888", "998"], COUNTS),
        (";", ["62,561", "100", "48,120", "100"], "1234"),
        (";", ["$4.463", "$3.601", "$3.479"], ["19,55", "3,00", "4,10"]),
        (";", ["€1.821", "€1.799", "€1.830"], "123"),
        (",", ["1,777", "850", "3,410"], ["1,2", "2,3", "1,3"]),
        (",", ["1,777", "2", "3,415"], "123"),
    ],
)
def test_a_mark_with_no_evidence_or_with_both_kinds_is_asked_about(load, separator, x, y):
    with pytest.raises(AmbiguousFile, match="column 'x'"):
        load(table(separator, x=x, y=y))


@pytest.mark.parametrize(("cell", "first"), [("0,125", 1.777), ("12,5", 1.777), ("1,234,567", 1777)])
def test_one_telling_cell_counts_though_the_sample_misses_it(load, cell, first):
    x = COMMAS * 10_000
    x[17_001] = cell
    dataset = load(table(",", x=x, y=["19.55", "3.1"] * 15_000))
    assert dataset.values[0, 0] == first and not dataset.notes


def test_one_ambiguous_cell_is_asked_about_though_the_sample_misses_it(load):
    x = ["1", "2", "3"] * 10_000
    x[17_001] = "1.250"
    with pytest.raises(AmbiguousFile, match="Line 17003"):
        load(table(";", x=x, y=x[::-1]))


def test_a_name_that_counts_things_speaks_for_thousands_unless_it_is_scaled(load):
    for content in (table(",", Population=COMMAS, y="123"), table(";", Anzahl=POINTS, y=["1,5", "2", "3"])):
        dataset = load(content)
        assert dataset.values[0, 0] == 1777 and "is read as 1777" in dataset.notes[0]
    with pytest.raises(AmbiguousFile):
        load(table(",", population_millions=COMMAS, y="123"))


def test_a_flag_is_for_the_columns_that_have_two_readings(load):
    days = {"a": ["25/12/2024"] * 3, "b": ["12/25/2024"] * 3, "c": ["01/02/1970"] * 3}
    content = table(";", price=["19,55", "3,00", "4,10"], rate=POINTS, **days)
    christmas = 1735084800
    one, other = (
        load(content, decimal=".", date_order="day-first"),
        load(content, decimal=",", date_order="month-first"),
    )
    assert one.values[0].tolist() == [19.55, 1.777, christmas, christmas, 31 * 86400]
    assert other.values[0].tolist() == [19.55, 1777, christmas, christmas, 86400]


def test_a_typo_does_not_overrule_a_flag(load):
    with pytest.raises(InvalidInput, match="'3,5' is written with another decimal mark"):
        load(table(";", x=[*POINTS * 20, "3,5"], y=range(61)), decimal=".")


def test_dates_with_dots_have_the_day_first_with_a_note(load):
    dataset = load(table(",", x=["01.02.1970", "03.04.1970"], y="12"))
    assert dataset.values[0, 0] == 31 * 86400 and "--date-order month-first" in dataset.notes[0]


@given(
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from([".", ","]),
    st.lists(st.tuples(st.sampled_from([0, 2, 3]), st.integers(1, 7), st.booleans()), min_size=2, max_size=4),
    st.integers(0, 99),
)
@settings(max_examples=150, derandomize=True)
def test_a_table_in_one_style_is_never_misread_in_silence(tmp_path_factory, separator, mark, styles, seed):
    random, marks = np.random.default_rng(seed), str.maketrans(".,", ".," if mark == "." else ",.")
    numbers = [(random.uniform(0.3, 3, 30) * 10**power).round(places) for places, power, _ in styles]
    columns = {
        f"amount_{'abcd'[at]}": [f"{x:{',' * is_grouped}.{places}f}".translate(marks) for x in numbers[at]]
        for at, (places, _, is_grouped) in enumerate(styles)
    }
    (path := tmp_path_factory.getbasetemp() / "styled.csv").write_text(table(separator, **columns))
    np.testing.assert_array_equal(load_dataset(path, ReadOptions(decimal=mark)).values.T, numbers)
    try:
        dataset = load_dataset(path)
    except AmbiguousFile:
        return
    assert np.array_equal(dataset.values.T, numbers) or "is read as" in dataset.notes[0]


def model(kind, typical, decimal="."):
    """A schema whose column `x` had about this size in training."""
    x = Column(name="x", kind=kind, typical=typical, decimal=decimal)
    return TableSchema(columns=[x, Column(name="y", kind="number", typical=20, decimal=decimal)])


@pytest.mark.parametrize("media_type", ["text/csv", "text/plain"])
@pytest.mark.parametrize("repeats", [1, 1000])
@pytest.mark.parametrize(
    ("schema", "separator", "x", "y", "value", "is_warned"),
    [
        (model("number", 3), ",", "2.810", "7", 2.81, False),
        (model("integer", 2000), ",", "1,777", "7", 1777, False),
        (model("integer", 2000), ";", "1,777", "7", 1777, False),
        (model("number", 3), ",", "1,777", "7", 1.777, True),
        (model("number", 3), ",", "1,777", "7.5", 1777, True),
        (model("integer", 3), ",", "1,777", "7", 1777, False),
        (model("integer", 4000), ",", "3.625", "7", 3.625, True),
        (model("number", 3), ";", "2.810", "19,55", 2.81, False),
        (model("integer", 3000), ";", "2.810", "19,55", 2810, False),
        (model("integer", 3000, ","), ",", "2.810", "7", 2810, False),
        (model("integer", 3000), ";", "2.810", "7", 2810, True),
        (model("integer", 3000, ","), "\t", "2,810", "7", 2810, True),
        (model("number", 3, ","), ";", "2.810", "7", 2.81, True),
        (model("number", 3, ","), ";", "2,810", "7", 2.81, False),
    ],
)
def test_a_models_format_and_sizes_are_evidence(
    media_type, repeats, schema, separator, x, y, value, is_warned
):
    rows = read_body(table(separator, x=[x] * repeats, y=[y] * repeats).encode(), media_type, schema)
    assert rows.values[0, 0] == value
    assert len(rows.warnings) == is_warned and "--" not in "".join(rows.warnings)


@pytest.mark.parametrize("decimal", [".", ","])
def test_a_file_that_mixes_marks_is_read_by_its_model_as_in_training(load, saved, decimal):
    content = table(";", price=["19,55", "3,00", "4,10"], rate=POINTS)
    dataset = load(content, decimal=decimal)
    (rows,) = read_chunks(saved(content), dataset.schema)
    np.testing.assert_array_equal(rows.values, dataset.values)
    assert not rows.warnings


@pytest.mark.parametrize("decimal", [".", ","])
def test_a_retrain_reads_mixed_marks_as_before_and_keeps_its_setting(load, saved, decimal):
    content = table(";", price=["19,55", "3,00", "4,10"], rate=POINTS)
    first = load(content, decimal=decimal)
    formats = InheritedFormats(first.schema, [], {"decimal": decimal, "date_order": None})
    again = load_dataset(saved(content), RetrainOptions(inherited=formats), first.schema)
    np.testing.assert_array_equal(again.values, first.values)
    assert not formats.changes()


def test_a_count_that_reaches_two_grows_into_a_category(load, saved):
    first = load(table(",", children="0101", y="3456"))
    again = load_dataset(saved(table(",", children="0121", y="3456")), schema=first.schema, grow=True)
    assert again.schema.columns[0].values == [0, 1, 2] and again.values[2, 0] == 2


def test_firsts_of_months_become_days_when_a_retrain_has_other_days(load, saved):
    first = load(table(",", day=[f"2024-{month:02}-01" for month in range(1, 13)], y=[3, 5] * 6)).schema
    again = load_dataset(saved(table(",", day=["2025-01-17", ""], y="35")), schema=first, grow=True).schema
    assert first.columns[0].resolution > again.columns[0].resolution == 86400


def test_a_body_is_asked_everything_at_once_and_is_advised_no_flags():
    schema = TableSchema(columns=[Column(name="x", kind="number"), Column(name="day", kind="datetime")])
    body = b"x;day\n1,234;02/01/1970\n"
    with pytest.raises(
        AmbiguousFile, match=r"(?s)option 'decimal' as '\.' or ','.*option 'date_order' as day"
    ):
        read_body(body, "text/csv", schema)
    options = BodyOptions(decimal=",", date_order="day-first")
    assert read_body(body, "text/csv", schema, options).values.tolist() == [[1.234, 86400]]
    with pytest.raises(AmbiguousFile, match=r"(?s)1\.2340.*2024-12-31") as refusal:
        infer_text_layout(body, schema, 1, 1000)
    assert "--" not in str(refusal.value)


def test_the_notes_on_a_body_advise_no_flags():
    schema, content = model("number", 3), "x,y,town\n1,2,Besançon\n2,3,Orléans\n"
    (note,) = read_body(content.encode("cp1252"), "text/csv", schema).warnings
    assert note.endswith("looks wrong, pass the option 'encoding'.")
    for notes in (
        read_body(b"1,2\n3,4\n", "text/plain", schema).warnings,
        infer_text_layout(b"1,2\n3,4\n", schema, 1, 1000).notes,
    ):
        assert "go by position" in notes[0] and "--" not in notes[0]


def test_a_body_with_a_second_table_is_advised_no_flags():
    body = b"x,y\n1,2\n2,3\n3,4\n\nu,v,w\n7,8,9\n9,7,8\n"
    with pytest.raises(AmbiguousFile, match=r"Line 6 of the body .* option 'last_line' as 5 for the first"):
        read_body(body, "text/csv", model("number", 3))
    with pytest.raises(AmbiguousFile, match=r"Line 6 of the body .*; send one table at a time\.$"):
        infer_text_layout(body, model("number", 3), 1, 1000)
