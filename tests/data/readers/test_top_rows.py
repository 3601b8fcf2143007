"""Reading only a file's highest-scoring rows."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from latentry.data.readers.options import DEFAULTS
from latentry.data.readers.top_rows import read_top_rows
from latentry.data.schema import Column, ImageSchema, TableSchema
from latentry.data.schema.rows import kept_list
from support import samples

SCHEMA = TableSchema(columns=[Column(name="size", kind="number")])


def top(file, count, schema=SCHEMA):
    """The rows whose first cells are largest."""
    rows, scores = read_top_rows(
        file, schema, DEFAULTS, count, lambda values: values[:, 0].astype(np.float32)
    )
    rows.kept = {name: kept_list(cells) for name, cells in rows.kept.items()}
    return rows, scores


def test_rows_keep_every_cell_as_written_with_the_line_that_they_start_on(tmp_path):
    (file := tmp_path / "a.csv").write_text(
        'Export\n\nline,SIZE,note\n007,1.50,a\n008,9.0,"two\nlines"\n009,3e0,\n'
    )
    rows, scores = top(file, 5)
    assert scores.tolist() == rows.values[:, 0].tolist() == [9, 3, 1.5]
    assert rows.kept == {
        "reply_line": [5, 7, 4],
        "line": ["008", "009", "007"],
        "SIZE": ["9.0", "3e0", "1.50"],
        "note": ["two\nlines", "", "a"],
    }


def test_a_file_with_no_lines_has_row_numbers_and_ties_stay_in_order(tmp_path):
    pd.DataFrame({"size": [1.0, 5, 2, 5], "id": [2**60, 2, 3, 4]}).to_parquet(tmp_path / "a.parquet")
    assert top(tmp_path / "a.parquet", 3)[0].kept == {"row": [1, 3, 2], "size": [5, 5, 2], "id": [2, 4, 3]}


def test_json_rows_from_blocks_with_other_keys_and_types_are_joined(tmp_path):
    rows = [{"size": 8, "id": 1}, *[{"size": 0, "id": 2}] * 300_000, {"size": 9.5, "id": "z", "tags": ["a"]}]
    (file := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    kept = top(file, 2)[0].kept
    assert kept == {"line": [300_002, 1], "size": [9.5, 8], "id": ["z", 1], "tags": [["a"], None]}


def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak(pieces):
        (file := tmp_path / "a.csv").write_text(
            "size,note\n" + f"1,{'a' * 100}\n" * 40_000 * pieces + "2,last\n"
        )
        tracemalloc.start()
        try:
            assert top(file, 3)[0].kept["note"][0] == "last"
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(12) < 1.2 * peak(4)


@pytest.mark.parametrize("as_files", [False, True])
def test_images_have_their_file_names_or_else_their_row_numbers(tmp_path, as_files):
    images = np.zeros((4, 8, 8), np.uint8)
    images[:, 0, 0] = [3, 9, 1, 7]
    np.save(tmp_path / "a.npy", images)
    (folder := tmp_path / "images").mkdir()
    for number, image in enumerate(images):
        (folder / f"{number}.png").write_bytes(samples.png(image))
    rows, _ = top(folder if as_files else tmp_path / "a.npy", 2, ImageSchema(shape=(8, 8)))
    assert rows.kept == ({"file": ["1.png", "3.png"]} if as_files else {"row": [1, 3]})
