"""Telling rows from titles, totals, ragged lines and other tables."""

import pytest

from latentry.api.errors import AmbiguousFile, InvalidInput

HEADER = "kind,x,y\n"
BODY = "a,1.5,7\nb,2.5,3\na,4,9\nb,8,2\n"


def test_sparse_rows_and_a_category_called_total_are_data(load):
    dataset = load(HEADER + BODY + "a,,\n,3,\nTotal,1,2\nTotal,5,6\n")
    assert (len(dataset.values), dataset.notes) == (8, [])


@pytest.mark.parametrize(
    "second", ["name,p,q\n" + BODY, "name,p\nc,1\nd,2\n", "name,p,q,r\nc,1,2,3\nd,2,3,4\n"]
)
def test_a_second_table_is_refused_with_the_flags_that_pick_one(second, load):
    content = HEADER + BODY + "\n" + second
    with pytest.raises(AmbiguousFile, match=r"Line 7 .* --last-line 6 .* --header-line 7"):
        load(content)
    assert load(content, last_line=6).schema.names == ["kind", "x", "y"]
    assert load(content, header_line=7).schema.names[:2] == ["name", "p"]


def test_a_block_with_its_columns_in_another_order_is_not_appended(load):
    with pytest.raises(AmbiguousFile, match="Line 6"):
        load(HEADER + BODY + "kind,y,x\n" + BODY)


@pytest.mark.parametrize(("line", "count"), [("a,1", 2), ("a", 1), ("a,1,5,7", 4)])
def test_a_ragged_row_is_named(line, count, load):
    with pytest.raises(InvalidInput, match=f"Line 6 of data has {count} cells but the table has 3"):
        load(f"{HEADER}{BODY}{line}\n{BODY}")


def test_unquoted_decimal_commas_are_not_split_into_columns(load):
    with pytest.raises(InvalidInput, match="Line 2 of data has 3 cells"):
        load("kind,x\na,1,5\nb,2,5\n")


@pytest.mark.parametrize(
    "content",
    [
        "".join(f"note {index}\n" for index in range(150)) + HEADER + BODY * 2,
        f"{HEADER}2023,,\n{BODY}2024,,\n{BODY}",
        f",size,size\n{HEADER}{BODY}" * 2,
        "Station,Zurich\nLat,47.3\nLon,8.5\nHeight,400\n\n" + (HEADER + BODY * 2).replace("\n", ",7\n"),
        "kind,x\na,1.5\nb,2.5\na,4\nb,8\n\nPart two,\nkind,x\na,1.5\nb,2.5\na,4\nb,8\n",
    ],
    ids=[
        "long preamble",
        "years as section titles",
        "repeated group names",
        "station details",
        "two columns",
    ],
)
def test_lines_around_and_between_blocks_are_set_aside(content, load):
    dataset = load(content)
    assert dataset.values[:, dataset.schema.names.index("x")].tolist() == [1.5, 2.5, 4, 8] * 2
    assert dataset.notes[0].startswith("Set aside")


def test_tables_side_by_side_are_refused_until_a_flag_settles_it(load):
    lines = [f"{at}.5,{at % 3}.5,," + (f"{at * at}.5,{at % 2}.5" if at < 4 else ",") for at in range(12)]
    content = "\n".join(["x,y,,u,v", *lines])
    with pytest.raises(AmbiguousFile, match=r"side by side.*'u' to 'v' end after 4 of 12 rows.*--ignore"):
        load(content)
    assert load(content, ignore=["u", "v"]).schema.names == ["x", "y"]
    assert load(content, ignore=["x", "y"]).values.tolist() == [
        [0.5, 0.5],
        [1.5, 1.5],
        [4.5, 0.5],
        [9.5, 1.5],
    ]
    assert load(content, kind={"u": "number"}).values.shape == (12, 4)
    assert load("\n".join(["x,y,,u,v", *lines[:4]])).schema.names == ["x", "y", "u", "v"]
