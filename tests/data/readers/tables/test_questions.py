"""A refusal asks everything at once, and its advice works when it is pasted into a command line."""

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
    with pd.ExcelWriter(book := BytesIO()) as writer:
        for name, cells in (("North", [1.5, 2.5, 3.5]), ("Far South", [1.5, "lost", 3.5])):
            pd.DataFrame({"y": [7, 9, 8], "x": cells}).to_excel(writer, sheet_name=name, index=False)
    with pytest.raises(AmbiguousFile, match=r"--sheet\.\nWith --sheet 'Far South': Line 3 .* --na 'lost'"):
        load(book.getvalue())
