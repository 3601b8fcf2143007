"""`latentry similar` and `latentry index`."""

import io
import json

import pandas as pd
import pytest

from support import samples
from support.commands import assert_refused

ROWS = samples.customers(300).assign(id=[f"{at:04}" for at in range(300)])
COPIES = ROWS.iloc[[5, 9]].assign(id=["=5", "0009b"], clock=lambda rows: rows.clock.add([0, 0.01]))


@pytest.fixture
def indexed(command, tmp_path):
    """Gives `customers` an index of `ROWS` and `COPIES`, and returns the path of their file."""
    pd.concat([ROWS, COPIES]).to_csv(path := tmp_path / "rows.csv", index=False)
    added = command("index", "customers", path, "--id", "id")
    assert added.stdout == "Added 302 rows. The index of customers@1 has 302 rows.\n"
    return path


def cells(finished):
    assert finished.returncode == 0, finished.stderr
    return pd.read_csv(io.StringIO(finished.stdout), dtype=str)


def test_each_row_of_a_file_finds_itself_first(command, indexed):
    found = cells(command("similar", "customers", indexed, "--k", 2, "--keep", "id"))
    assert list(found) == ["id", "ids_0", "ids_1", "distances_0", "distances_1"]
    assert found.ids_0[:300].tolist() == ROWS.id.tolist()


def test_with_no_file_each_indexed_row_gets_its_nearest_others(command, indexed):
    found = cells(command("similar", "customers", "--k", 1)).set_index("id").ids_0
    assert len(found) == 302 and (found != found.index).all()
    assert (found["0005"], found["'=5"], found["0009b"]) == ("'=5", "0005", "0009")


@pytest.mark.parametrize("with_file", [False, True])
def test_duplicates_are_listed_once_each_and_nearest_first(command, indexed, with_file):
    finished = command("similar", "customers", *[indexed] * with_file, "--duplicates", "--threshold", 0.002)
    assert cells(finished)[["id", "duplicate_of"]].values.tolist() == [["'=5", "0005"], ["0009b", "0009"]]
    assert "2 of 302 rows nearly repeat an earlier one, 1 at no distance. None over 0.002" in finished.stderr


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "parquet", "arrow"])
@pytest.mark.parametrize("count", [0, 1])
def test_ids_stay_text_in_every_format_even_with_no_duplicates(command, tmp_path, suffix, count):
    pd.concat([ROWS, ROWS[7:8].assign(id="07")[:count]]).to_csv(data := tmp_path / "rows.csv", index=False)
    path = tmp_path / f"out.{suffix}"
    finished = command("similar", "customers", data, "--duplicates", "--id=id", "--threshold=0", "-o", path)
    assert finished.returncode == 0, finished.stderr
    found = {
        "csv": lambda: pd.read_csv(path, dtype=str),
        "json": lambda: json.loads(path.read_text()),
        "jsonl": lambda: {
            "duplicate_of": [json.loads(line)["duplicate_of"] for line in path.read_text().split()]
        },
        "parquet": lambda: pd.read_parquet(path),
        "arrow": lambda: pd.read_feather(path),
    }[suffix]()
    assert list(found["duplicate_of"]) == ["0007"] * count


def test_index_says_what_it_replaced_and_how_it_numbered(command, indexed, tmp_path):
    assert (
        "Added 302 rows, in place of 302 with the same ids." in command("index", "customers", indexed).stdout
    )
    (path := tmp_path / "digits.npy").write_bytes(samples.npy(samples.digits(20)))
    command("index", "digits", path)
    assert json.loads(command("index", "digits", path, "--json").stdout) == {
        "model": "digits@1", "added": 20, "replaced": 0, "rows": 40, "first_number": 20, "warnings": []
    }  # fmt: skip


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["similar", "customers", "--duplicates"], "train it with --index"),
        (["index", "customers"], "train it with --index"),
        (["similar", "customers", "--duplicates", "--k", "3"], "takes no --k"),
        (["similar", "customers", "--threshold", "1"], "are for --duplicates"),
        (["similar", "customers", "--duplicates", "--threshold", "nan"], "from 0"),
        (["similar", "customers", "--keep", "id"], "--keep is for DATA"),
    ],
)
def test_what_cannot_work_is_refused(command, words, advice):
    assert_refused(command(*words), advice)
