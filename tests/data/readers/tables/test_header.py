"""Finding the header among the first lines of a file."""

import pytest

from latentry.api.errors import InvalidInput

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


def test_lines_are_counted_through_titles_blanks_and_line_breaks_in_cells(load):
    with pytest.raises(InvalidInput, match="Line 10 of data, column 'x': 'oops'"):
        load(f'Title\n\n{HEADER}"a\nb",1,2\n{BODY}a,oops,1\n')


def test_a_statistics_export_has_pairs_above_a_header_of_years(load):
    head = '"Data Source","WDI",\n\n"Last Updated","2024-01-05",\n\n"Country","1960","1961","1962","1963",\n'
    dataset = load(head + '"A","1.5","..","3","",\n"B","2.5","4","","",\n"C","","4","7","2",\n')
    assert (dataset.schema.names, len(dataset.values)) == (["Country", "1960", "1961", "1962", "1963"], 3)


@pytest.mark.parametrize(
    "names", [["400.5", "401", "401.5", "402"], [f"{900 + 3.337 * at:.1f}" for at in range(30)]]
)
def test_wavelengths_name_columns(names, load):
    rows = [",".join(str((7 * row + at * at) % 11 / 8) for at in range(len(names))) for row in range(9)]
    dataset = load("\n".join([",".join(names), *rows]))
    assert dataset.schema.names == names and len(dataset.values) == 9
