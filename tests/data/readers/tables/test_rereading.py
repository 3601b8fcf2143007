"""A training table's rows keep their lines, and their cells can be read again as the file has them."""

import gzip
import json
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from latentry.data.readers.options import ReadOptions
from latentry.data.readers.training_set import load_dataset

UNTIDY = (
    "Sales in March\n\n"
    "item;price;units\n"
    + "".join(f"nut;{at},50;{at % 3}\n" for at in range(10))
    + '\n"two\nlines";1.234,10;NA\n'
    + "".join(f"bolt;{at},25;{at % 4}\n" for at in range(10))
    + "Total;1.331,60;22\n"
)


def cells_of(dataset, positions, columns):
    """The cells of the rows at these positions, by column."""
    return dataset.origin.read_cells(np.array(positions), columns)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_lines_count_titles_blank_lines_and_quoted_newlines(tmp_path, pack):
    (file := tmp_path / "sales.csv").write_bytes(pack(UNTIDY.encode()))
    dataset = load_dataset(file)
    assert dataset.origin.lines.tolist() == [*range(4, 14), 15, *range(17, 27)]
    assert cells_of(dataset, [20, 10, 0], ["item", "price", "units", "absent"]) == {
        "item": ["bolt", "two\nlines", "nut"],
        "price": ["9,25", "1.234,10", "0,50"],
        "units": ["1", "NA", "0"],
    }


def test_rows_are_found_across_the_blocks_of_a_long_file(tmp_path):
    (file := tmp_path / "long.csv").write_text("a,b\n" + "".join(f"{n}.0,{n % 7}\n" for n in range(700_000)))
    dataset = load_dataset(file, ReadOptions(kind={"a": "number"}))
    assert dataset.origin.lines[699_999] == 700_001
    assert cells_of(dataset, [699_999, 3, 400_000], ["a"]) == {"a": ["699999.0", "3.0", "400000.0"]}


def test_a_sheets_lines_are_its_row_numbers(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Nothing here"])
    sheet = book.create_sheet("Sales")
    for row in (["Sales"], [], ["day", "longitude"]):
        sheet.append(row)
    for day in range(1, 13):
        sheet.append([datetime(2024, 1, day), -122.4194155 + day])
    book.save(file := tmp_path / "sales.xlsx")
    dataset = load_dataset(file, ReadOptions(sheet="Sales"))
    assert dataset.origin.lines.tolist() == list(range(4, 16))
    assert cells_of(dataset, [0], ["day", "longitude"]) == {
        "day": ["2024-01-01"],
        "longitude": ["-121.4194155"],
    }


@pytest.mark.parametrize("form", ["pandas", "polars", "views", "parquet"])
def test_typed_cells_keep_their_digits_and_have_no_lines(tmp_path, form):
    columns = {
        "share": np.float32([0.1, np.nan, 0.3]),
        "big": [12345678901.0, 2.5, 3.0],
        "key": [2**62 + 1, 1, 5],
        "kind": ["a", None, "b"],
    }
    data = pl.DataFrame(columns) if form == "polars" else pd.DataFrame(columns)
    if form == "views":
        data = pa.table(columns | {"kind": pa.array(columns["kind"], pa.string_view())})
    if form == "parquet":
        data.to_parquet(data := tmp_path / "rows.parquet")
    dataset = load_dataset(data)
    assert dataset.origin.lines is None
    assert cells_of(dataset, [1, 0], list(columns)) == {
        "share": ["", "0.1"],
        "big": ["2.5", "12345678901"],
        "key": ["1", str(2**62 + 1)],
        "kind": ["", "a"],
    }


def test_a_models_columns_are_found_under_the_files_own_names(tmp_path):
    rows = [{"unit price": at / 2, "shop": {"size": at % 3, "id": f"s{at}"}} for at in range(30)]
    (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    schema = load_dataset(file).schema
    file.write_text("\n" + file.read_text().replace("unit price", "Unit_Price"))
    dataset = load_dataset(file, schema=schema)
    assert dataset.origin.lines[3] == 5
    assert cells_of(dataset, [3], ["unit price", "shop.id"]) == {"unit price": ["1.5"], "shop.id": ["s3"]}


def test_rows_that_only_ignored_columns_fill_shift_no_other(tmp_path):
    (file := tmp_path / "rows.csv").write_text("a,b,c,d\n1,2,7,1\n,,8,2\n3,5,9,4\n4,1,6,3\n")
    dataset = load_dataset(file, ReadOptions(ignore=["c", "d"]))
    assert (dataset.origin.lines.tolist(), dataset.origin.positions.tolist()) == ([2, 4, 5], [0, 2, 3])
    assert cells_of(dataset, dataset.origin.positions, ["a"]) == {"a": ["1", "3", "4"]}


def test_nothing_is_read_from_a_file_that_has_changed_or_gone(tmp_path):
    (file := tmp_path / "rows.csv").write_text("a,b\n1,2\n3,5\n4,1\n")
    dataset = load_dataset(file)
    file.write_text("a,b\n10,20\n30,50\n40,10\n")
    assert cells_of(dataset, [0], ["a"]) == {}
    file.unlink()
    assert cells_of(dataset, [0], ["a"]) == {}
