"""The operations on a file: what each output format holds."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from support import samples
from support.commands import assert_refused

READERS = {
    "csv": pd.read_csv,
    "parquet": pd.read_parquet,
    "arrow": pd.read_feather,
    "jsonl": lambda path: pd.read_json(path, lines=True),
    "json": lambda path: pd.DataFrame(
        {k: v for k, v in json.loads(path.read_text()).items() if k != "warnings"}
    ),
}


@pytest.mark.parametrize("suffix", READERS)
def test_each_output_format_holds_every_row_in_order(command, store_copy, table, tmp_path, suffix):
    assert (
        command("cluster", "customers", table, "--keep", "id", "-o", tmp_path / f"out.{suffix}").returncode
        == 0
    )
    written, expected = (
        READERS[suffix](tmp_path / f"out.{suffix}"),
        store_copy.load("customers").cluster(table),
    )
    assert list(written.id) == list(pd.read_csv(table).id)
    np.testing.assert_array_equal(written.clusters, expected.clusters)
    np.testing.assert_allclose(written.distances, expected.distances, rtol=1e-5)


def test_codes_saved_as_npy_decode_again(command, store_copy, tmp_path):
    command("generate", "digits", "--count=2500", "--seed=1", "-o", tmp_path / "made.npy")
    made, model = np.load(tmp_path / "made.npy"), store_copy.load("digits")
    np.testing.assert_array_equal(made, model.generate(2500, seed=1).outputs)
    command("encode", "digits", tmp_path / "made.npy", "-o", tmp_path / "codes.npy")
    command("generate", "digits", "--codes", tmp_path / "codes.npy", "-o", tmp_path / "again.npy")
    np.testing.assert_allclose(np.load(tmp_path / "again.npy"), model.reconstruct(made).outputs, atol=0.01)


def test_images_go_to_a_folder_or_a_sheet(command, store_copy, tmp_path):
    made = store_copy.load("digits").generate(5, seed=1).outputs
    for output in (f"{tmp_path}/made/", tmp_path / "sheet.png"):
        command("generate", "digits", "--count=5", "--seed=1", "-o", output)
    files = sorted((tmp_path / "made").iterdir())
    np.testing.assert_allclose([samples.pixels_of(file.read_bytes()) for file in files], made, atol=0.51)
    sheet = samples.pixels_of((tmp_path / "sheet.png").read_bytes())
    assert sheet.shape == (16, 24)
    np.testing.assert_allclose(sheet[8:, 8:16], made[4], atol=0.51)
    assert_refused(command("generate", "digits", "-o", tmp_path / "made"), "not empty")


def test_printed_csv_keeps_formulas_as_text_and_reads_back(command, tmp_path):
    frame = samples.customers(40, seed=1).assign(id=["-5", "@cmd", "+1+1", "-"] * 10)
    frame.to_csv(tmp_path / "in.csv", index=False)
    printed = command("denoise", "customers", tmp_path / "in.csv", "--only-missing", "--keep=id").stdout
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert [row["id"] for row in rows[:4]] == ["-5", "'@cmd", "'+1+1", "-"]
    assert [row["plan"] for row in rows] == [plan.replace("=", "'=") for plan in frame.plan]
    assert [row["joined"] for row in rows] == list(frame.joined)
    (tmp_path / "out.csv").write_text(printed)
    again = command("cluster", "customers", tmp_path / "out.csv")
    assert (again.returncode, again.stderr) == (0, "")


@pytest.fixture
def planted(tmp_path):
    """A file of customers with two faults, a formula in a column that is no input, and a column `model`."""
    rows = samples.customers(2500, seed=1).assign(model="=1+1")
    rows.loc[2100, "age"], rows.loc[17, "spend"] = 4000, 90_000
    rows.to_csv(tmp_path / "planted.csv", index=False)
    return tmp_path / "planted.csv"


def test_top_writes_the_oddest_rows_whole_with_their_lines_and_reasons(command, store_copy, planted):
    written = list(csv.DictReader(io.StringIO(command("score", "customers", planted, "--top", 5).stdout)))
    lines = list(csv.DictReader(io.StringIO(planted.read_text())))
    highest = np.sort(store_copy.load("customers").score(planted).anomaly_scores)[::-1][:5]

    np.testing.assert_allclose([float(row["anomaly_scores"]) for row in written], highest, rtol=1e-5)
    assert list(written[0])[: len(lines[0]) + 2] == ["line", *lines[0], "anomaly_scores"]
    for row in written:
        own = lines[int(row["line"]) - 2]
        assert row == row | {name: f"'{cell}" if cell[:1] == "=" else cell for name, cell in own.items()}
    named = {(row["line"], row["reason_1_column"], row["reason_1_value"]) for row in written[:2]}
    assert named == {("2102", "age", "4000"), ("19", "spend", "90000.0")}


def test_top_as_json_keeps_a_column_apart_from_the_replys_own_keys(command, planted):
    reply = json.loads(command("score", "customers", planted, "--top", 1, "--format", "json").stdout)
    assert (reply["model"], reply["kept_model"], len(reply["reasons"])) == ("customers", ["=1+1"], 1)


def test_top_gives_images_maps_only_on_request(command, tmp_path):
    np.save(file := tmp_path / "digits.npy", samples.digits(20))
    plain, mapped = (
        command("score", "digits", file, "--top", 2, *more).stdout for more in ([], ["--explain"])
    )
    assert pd.read_csv(io.StringIO(plain)).columns.tolist() == ["row", "anomaly_scores"]
    assert pd.read_csv(io.StringIO(mapped)).shape == (2, 66)


def test_top_needs_a_count_from_one(command, table):
    assert_refused(command("score", "customers", table, "--top", 0), "--top cannot be 0")


def test_given_cells_are_text_as_a_csv_files_are(command):
    given = ("generate", "customers", "--given", "plan==team", "--given", "age=58")
    (row,) = json.loads(command(*given, "--format", "json").stdout)["outputs"]
    assert (row["plan"], row["age"]) == ("=team", 58)
    assert command(*given).stdout.splitlines()[1].startswith('58,"\'=team",')
    assert_refused(command(*given, "--given", "age=59"), "two values for 'age'")
