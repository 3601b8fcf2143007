"""A refusal asks everything at once, and its advice works when it is pasted into a command line."""

import json
import re
import shlex
from argparse import ArgumentParser
from io import BytesIO
from itertools import product

import numpy as np
import pandas as pd
import pytest

from latentry.api.errors import AmbiguousFile, InvalidInput
from latentry.cli.flags import add_flags, given_fields
from latentry.data.readers.options import ReadOptions
from latentry.data.schema.column import CellError

_WORD = r"""(?:'[^']*'|"[^"]*"|[^\s'"])+"""
_FLAG = rf"--[a-z-]+[ =]{_WORD}"
LONG_NAME = "How satisfied were you, overall, with the service that you received on your last visit?"
APRIL_3, MARCH_4 = 1712102400, 1709510400


def advice(message):
    """The options of each way to answer a message: one alternative from each of its lines."""
    parser = ArgumentParser()
    add_flags(parser, ReadOptions, "reading")
    lines = [re.findall(rf"{_FLAG}(?: {_FLAG})*", line.partition("pass ")[2]) for line in message.split("\n")]
    return [
        given_fields(parser.parse_args(shlex.split(" ".join(flags))), ReadOptions)
        for flags in product(*lines)
    ]


def with_words(name, *words):
    """A table whose first column has these words, and then numbers."""
    cells = [*words, *(f"{at % 5}.5" for at in range(60))]
    rows = [f"{cell}|{at % 7}" for at, cell in enumerate(cells)]
    return "\n".join([f"{name}|y", "2.5|9", *rows])


def with_stray(name, stray, cells):
    """A table whose first column has these cells, and a stray one second."""
    first, *others = cells
    return "\n".join(
        [f"{name}|y", *(f"{cell}|{9 - at % 7}" for at, cell in enumerate([first, stray, *others]))]
    )


BIRTHS = [f"1970{month:02}{day:02}" for month in (1, 2) for day in range(2, 17)] * 3
LAPS = [f"1h {minutes}m" for minutes in range(10, 40)] * 3
TIMES = [f"{hour}:{minute}" for hour in range(10, 20) for minute in (15, 30, 45)] * 3

# Each bad file, and for each way to follow its advice, the first row and the number of rows.
REFUSALS = {
    "quoted commas": ('x,y\n"1,777",3\n"4,903",5\n', [([1777, 3], 2), ([1.777, 3], 2)]),
    "mixed marks": ("x;y\n19,55;2.810\n60,60;5.408\n", [([19.55, 2.81], 2), ([19.55, 2810], 2)]),
    "dates and marks in several columns": (
        "a;x;b;y\n03/04/2024;1,777;04/03/2024;2,500\n05/06/2024;4,903;05/06/2024;3,125\n",
        [
            ([APRIL_3, 1777, MARCH_4, 2500], 2),
            ([APRIL_3, 1.777, MARCH_4, 2.5], 2),
            ([MARCH_4, 1777, APRIL_3, 2500], 2),
            ([MARCH_4, 1.777, APRIL_3, 2.5], 2),
        ],
    ),
    "a word among ambiguous numbers": (
        "x;y\n1,777;3\nlost;4\n4,903;5\n2,100;6\n",
        [([1777, 3], 4), ([0, 3], 4), ([1.777, 3], 4), ([0, 3], 4)],
    ),
    "words in two columns": (
        "x,y,z\n1.5,2.5,7\nlost,3.5,8\n2.5,void,9\n3.5,4.5,7\n",
        [([1.5, 2.5, 7], 4), ([1.5, 0, 7], 4), ([0, 2.5, 7], 4), ([0, 0, 7], 4)],
    ),
    "three words": (with_words("x", "lost", "void", "not sent"), [([2.5, 9], 64), ([2, 9], 64)]),
    "a dash": (with_words("-x", "-x-", "--none"), [([2.5, 9], 63), ([4, 9], 63)]),
    "quotes": (with_words("it's", "don't know", '5" $HOME'), [([2.5, 9], 63), ([2, 9], 63)]),
    "long texts": (with_words(LONG_NAME, "n" * 90), [([2.5, 9], 62), ([2, 9], 62)]),
    **{
        f"numbers like 1,352{unit}": (
            f"x;y\n1,352{unit};3\n4,887{unit};5\n5,841{unit};6\n",
            [([1352 * scale, 3], 3), ([1352 * scale / 1000, 3], 3)],
        )
        for unit, scale in ((" €", 1), ("%", 1), ("K", 1000))
    },
    "marks in durations": ("x;y\n1,500 s;3\n4,887 s;5\n5,841 s;6\n", [([1500, 3], 3), ([1.5, 3], 3)]),
    "a word among ambiguous prices": (
        "x;y\n1,777 €;3\nlost;4\n4,903 €;5\n2,100 €;6\n",
        [([1777, 3], 4), ([0, 3], 4), ([1.777, 3], 4), ([0, 3], 4)],
    ),
    "no such day": (
        with_stray("birth_date", "20230231", BIRTHS),
        [([86400, 9], 91), ([19700102, 9], 91), ([0, 9], 91)],
    ),
    "a word among durations": (with_stray("lap", "lost", LAPS), [([4200, 9], 91), ([0, 9], 91), ([9], 91)]),
    "a word among times": (with_stray("start", "lost", TIMES), [([36900, 9], 91), ([0, 9], 91)]),
    "side by side": (
        "a,b,,u v,w\n" + "1.5,2,,3.5,4\n2.5,3,,4.5,5\n" + "3.5,4,,,\n" * 8,
        [([1.5, 2], 10), ([3.5, 4], 2), ([1.5, 2, 3.5, 4], 10)],
    ),
    "side by side, with marks": (
        "a;b;;u;w\n" + "1,500;2;;3;4\n2,500;3;;4;5\n" + "3,500;4;;;\n" * 8,
        [
            *(([first, 2], 10) for first in (1500, 1.5)),
            *[([3, 4], 2)] * 2,
            *(([first, 2, 3, 4], 10) for first in (1500, 1.5)),
        ],
    ),
    "a second table": ("a,b\n1.5,2\n2.5,3\n3.5,4\n\nu,v,w\n7,8,9\n9,7,8\n", [([1.5, 2], 3), ([7, 8, 9], 2)]),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_every_way_to_follow_the_advice_reads_the_file(load, name):
    content, expected = REFUSALS[name]
    with pytest.raises((AmbiguousFile, InvalidInput)) as refusal:
        load(content)
    read = [load(content, **options).values for options in advice(str(refusal.value))]
    assert [(values[0].tolist(), len(values)) for values in read] == expected


@pytest.mark.parametrize(
    ("cells", "wanted"), [(TIMES, "a time"), ([f"2024-01-05 {time}" for time in TIMES], "a date")]
)
def test_a_stray_is_told_what_the_other_cells_are(load, cells, wanted):
    with pytest.raises(InvalidInput, match=f"'lost' is not {wanted} like"):
        load(with_stray("start", "lost", cells))


def as_workbook(tables):
    """A workbook with a sheet for each of these frames."""
    with pd.ExcelWriter(book := BytesIO()) as writer:
        for name, frame in tables.items():
            frame.to_excel(writer, sheet_name=name, index=False)
    return book.getvalue()


def as_document(tables):
    """A JSON object with a list of records for each of these frames."""
    return json.dumps({name: frame.to_dict("records") for name, frame in tables.items()})


@pytest.mark.parametrize("write", [as_workbook, as_document])
def test_each_sheet_that_is_listed_can_be_picked(load, write):
    firsts = {"North": 1.5, "Far South": 7.5}
    content = write({name: pd.DataFrame({"x": [x, 2.5, 3.5], "y": [7, 9, 8]}) for name, x in firsts.items()})
    with pytest.raises(AmbiguousFile, match="pick one with --sheet") as refusal:
        load(content)
    answers = [advice(f"pass --sheet {name}")[0] for name in re.findall("'[^']+'", str(refusal.value))]
    assert [load(content, **answer).values[0, 0] for answer in answers] == [1.5, 7.5]


def test_the_advice_on_an_encoding_reads_the_file(load):
    content = "town,y\nŁódź,1\nGdańsk,2\nŁódź,3\n".encode("cp1250")
    with pytest.raises(AmbiguousFile, match="name its encoding with --encoding"):
        load(content, encoding="utf-8")
    assert "pass --encoding" in load(content).notes[0]
    dataset = load(content, **advice("pass --encoding cp1250")[0])
    assert dataset.schema.columns[0].values == ["Gdańsk", "Łódź"] and not dataset.notes


def test_the_advised_header_line_names_the_columns(load):
    content = "10,20\n1.5,2\n2.5,3\n3.5,5\n"
    (note,) = load(content).notes
    dataset = load(content, **advice(note.removesuffix("."))[0])
    assert dataset.schema.names == ["10", "20"] and dataset.values[0].tolist() == [1.5, 2]


def test_advised_tokens_become_missing_values(load):
    content = with_words("x", "lost", "-x-", "don't know")
    with pytest.raises(InvalidInput, match="Line 3 of data") as refusal:
        load(content)
    assert isinstance(refusal.value.__cause__, CellError), "an upload is kept for this cause"
    assert np.isnan(load(content, **advice(str(refusal.value))[0]).values[:, 0]).sum() == 3


def test_too_many_words_to_list_are_not_advised_as_gaps(load):
    content = with_words("x", *(f"word {at}" for at in range(20))) + "\n1.25|3\n2.25|3" * 200
    with pytest.raises(InvalidInput, match="and 15 more") as refusal:
        load(content, kind={"x": "number"})
    assert advice(str(refusal.value)) == [{"kind": {"x": "category"}}]


def test_a_column_that_is_left_out_is_not_asked_about(load):
    assert load("x;y\n1,777;3\n4,903;5\n", ignore=["x"]).schema.names == ["y"]


def test_codes_with_points_are_categories_whatever_the_decimal_mark(load):
    dataset = load("x;y\n1.1;3,5\n1.2;4,5\n2.1;5,5\n", decimal=",", kind={"x": "category"})
    assert dataset.values.tolist() == [[0, 3.5], [1, 4.5], [2, 5.5]]


def test_the_questions_behind_a_second_table_are_asked_with_it(load):
    content = "a;b\n1,500;2\n2,500;3\n3,500;4\n\nu;v;w\n03/04/2024;8;9\n05/06/2024;7;8\n"
    with pytest.raises(AmbiguousFile, match="second table") as refusal:
        load(content)
    _, first, second = str(refusal.value).splitlines()
    assert first.startswith("With --last-line") and second.startswith("With --header-line 6")
    for line, expected in ((first, [1500, 1.5]), (second, [APRIL_3, MARCH_4])):
        (table,) = advice(line.partition(":")[0].replace("With", "pass"))
        assert [load(content, **table, **answer).values[0, 0] for answer in advice(line)] == expected


def test_the_questions_behind_a_choice_of_sheet_are_asked_with_it(load):
    sheets = {"North": [1.5, 2.5, 3.5], "Far South": [1.5, "lost", 3.5]}
    book = as_workbook({name: pd.DataFrame({"y": [7, 9, 8], "x": cells}) for name, cells in sheets.items()})
    with pytest.raises(AmbiguousFile, match=r"--sheet\.\nWith --sheet 'Far South': Line 3 .* --na 'lost'"):
        load(book)
