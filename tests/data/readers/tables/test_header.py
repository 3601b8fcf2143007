"""Finding the header, and telling rows from the other lines."""

import pytest

from latentry.api.errors import AmbiguousFile, InvalidInput

HEADER = "kind,x,y\n"
BODY = "a,1.5,7\nb,2.5,3\na,4,9\nb,8,2\n"


@pytest.mark.parametrize(
    ("head", "names"),
    [
        ("country,2019,2020\n", ["country", "2019", "2020"]),
        ('"Source","WDI",\n\n"Updated","2024-01-05",\n\n' + HEADER, ["kind", "x", "y"]),
        ("Exported by,Jo\nRows,4\n" + HEADER, ["kind", "x", "y"]),
        ("Sales, by region, and year, final, v2\n" + HEADER, ["kind", "x", "y"]),
        (",x,x\n", ["column_1", "x", "x_2"]),
        (",bill,wing\nkind,length,length\n", ["kind", "bill length", "wing length"]),
        ("kind,size,\n,x,y\n", ["kind", "x", "y"]),
        ("id,size,size\n" + HEADER, ["kind", "x", "y"]),
        (HEADER + "(text),(mm),(kg)\n", ["kind", "x", "y"]),
        (HEADER + ",-,-\n", ["kind", "x", "y"]),
        ('kind,"x\nin mm",y\n', ["kind", "x in mm", "y"]),
        (HEADER + "----,---,---\n", ["kind", "x", "y"]),
        ("", ["column_1", "column_2", "column_3"]),
    ],
)
def test_the_header_is_found(head, names, load):
    dataset = load(head + BODY)
    assert dataset.schema.names == names
    assert dataset.values[:, 1].tolist() == [1.5, 2.5, 4, 8]


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ("x\n1,5\n2,5\n", [[1.5], [2.5]]),
        ("My data\n\nx\n1.5\n2.5\n", [[1.5], [2.5]]),
        ("Report,Sales\nDate,2024-01-01\n\nk,x\na,2\nb,3\nSource: me,\n", [[0, 2], [1, 3]]),
        ("a b\n1  2\n3 4\n", [[1, 2], [3, 4]]),
        ("n,tags\n2,x|y\n3,y|z\n", [[2, 0], [3, 1]]),
        ('n,size\n2,5" disk\n3,tape\n', [[2, 0], [3, 1]]),
        ("0,1,2\n.5,.1,.3\n.2,.6,.1\n", [[0.5, 0.1, 0.3], [0.2, 0.6, 0.1]]),
    ],
)
def test_small_and_odd_tables_keep_their_rows(content, cells, load):
    assert load(content).values.tolist() == cells


def test_a_file_with_no_header_says_so_and_the_flag_overrules_it(load):
    assert "pass --header-line 1" in load(BODY).notes[0]
    assert load(BODY, header_line=1).schema.names == ["a", "1.5", "7"]
    assert len(load("x,y\nz,y\nx,w\n", header_line=0).values) == 3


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


def test_lines_are_counted_through_titles_blanks_and_line_breaks_in_cells(load):
    with pytest.raises(InvalidInput, match="Line 10 of data, column 'x': 'oops'"):
        load(f'Title\n\n{HEADER}"a\nb",1,2\n{BODY}a,oops,1\n')


def test_a_statistics_export_has_pairs_above_a_header_of_years(load):
    head = '"Data Source","WDI",\n\n"Last Updated","2024-01-05",\n\n"Country","1960","1961","1962","1963",\n'
    dataset = load(head + '"A","1.5","..","3","",\n"B","2.5","4","","",\n"C","","4","7","2",\n')
    assert (dataset.schema.names, len(dataset.values)) == (["Country", "1960", "1961", "1962", "1963"], 3)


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


@pytest.mark.parametrize(
    "names", [["400.5", "401", "401.5", "402"], [f"{900 + 3.337 * at:.1f}" for at in range(30)]]
)
def test_wavelengths_name_columns(names, load):
    rows = [",".join(str((7 * row + at * at) % 11 / 8) for at in range(len(names))) for row in range(9)]
    dataset = load("\n".join([",".join(names), *rows]))
    assert dataset.schema.names == names and len(dataset.values) == 9
