"""`write`: the client saves what the local model does, in one request or, past 40 rows, in several."""

import io
from base64 import b64encode
from codecs import BOM_UTF8
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from latentry.api.errors import AmbiguousFile, InvalidInput, InvalidOption, NotAcceptable, TooLarge
from latentry.api.model import _READING_OPTIONS
from latentry.data.readers.body_options import QUERY_OPTIONS
from support import samples

CUSTOMERS = samples.customers(100, seed=1).assign(note='Zoë said "no",\nthen yes')
DIGITS = samples.digits(100)
READERS = {
    "csv": pd.read_csv,
    "jsonl": lambda path: pd.read_json(path, lines=True).drop(columns="reasons", errors="ignore"),
    "xlsx": pd.read_excel,
    "parquet": pd.read_parquet,
}


@pytest.fixture
def models(client, store):
    """The model of a name, in the service and in this process."""
    return lambda name: (client.model(name), store.load(name))


@pytest.fixture
def written(models, tmp_path):
    """Write a table with both models, check that they agree, and return it."""

    def write(name, suffix, *arguments, **options):
        tables = []
        for model in models(name):
            model.write(path := tmp_path / f"out.{suffix}", *arguments, **options)
            tables.append(READERS[suffix](path))
        pd.testing.assert_frame_equal(*tables, rtol=1e-3, atol=2e-3)
        return tables[0]

    return write


def album(folder, count):
    """A folder of digits in two subfolders, and its files' sorted names."""
    names = sorted(f"{'été' if at % 2 else 'hiver'}/{at:02}.png" for at in range(count))
    for name, pixels in zip(names, DIGITS, strict=False):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(samples.png(pixels))
    return names


@pytest.mark.parametrize("form", ["file", "frame", "rows"])
@pytest.mark.parametrize(("suffix", "count"), [("xlsx", 20), ("parquet", 20), ("csv", 100), ("jsonl", 100)])
def test_a_table_is_written_whole_with_its_own_columns(written, store, tmp_path, form, suffix, count):
    frame = CUSTOMERS[:count]
    frame.to_csv(file := tmp_path / "données.csv", index=False)
    inputs = {"file": file, "frame": frame, "rows": samples.records(frame)}[form]
    table = written("customers", suffix, "score", inputs, keep="*", explain=True)
    assert list(table)[: frame.shape[1] + 1] == [*frame, "anomaly_scores"]
    assert (list(table.id), list(table.note)) == (list(frame.id), list(frame.note))
    expected = store.load("customers").score(frame).anomaly_scores
    np.testing.assert_allclose(table.anomaly_scores, expected, atol=2e-3)


def test_a_file_is_read_with_its_options_and_its_lines_are_kept(written, tmp_path):
    frame = CUSTOMERS[:6].assign(age=["?!", *CUSTOMERS.age[1:6]], note="Łódź")
    text = "Q1\n\n" + frame.to_csv(index=False, sep=";", decimal=",")
    (file := tmp_path / "in.csv").write_text(text, "cp1250")
    reading = {"na": "?!", "header_line": 3, "last_line": 8, "decimal": ",", "encoding": "cp1250"}
    table = written("customers", "xlsx", "denoise", file, keep="*", lines=True, sheet=None, **reading)
    assert list(table)[:2] == ["line", "id"] and list(table.line) == [4, 5, 6, 7, 8]
    assert set(table.note) == {"Łódź"} and "age" in table.changed[0]
    assert list(table.spend[1:3]) == list(frame.spend[1:3])


def test_a_sheet_is_asked_for_by_its_keyword_and_may_be_called_by_a_number(models, tmp_path):
    with pd.ExcelWriter(file := tmp_path / "in.xlsx") as book:
        for year, rows in (("2023", CUSTOMERS[:10]), ("2024", CUSTOMERS[10:25])):
            rows.assign(plan="pro").to_excel(book, sheet_name=year, index=False)
    for model in models("customers"):
        with pytest.raises(AmbiguousFile, match="pick one with the option 'sheet'"):
            model.write(tmp_path / "out.csv", "score", file)
        with pytest.warns(UserWarning, match="the option 'sheet' picks another"):
            model.write(tmp_path / "out.csv", "score", file, sheet=2024)
        assert len(pd.read_csv(tmp_path / "out.csv")) == 15


def test_write_takes_every_reading_option_that_the_service_does():
    assert set(_READING_OPTIONS) == set(QUERY_OPTIONS)


def test_a_seeds_rows_are_joined_from_several_requests(written):
    table = written("customers", "csv", "generate", count=100, seed=7, given={"plan": "pro"})
    assert len(table) == 100 and set(table.plan) == {"pro"}


def test_a_byte_order_mark_comes_once_and_only_on_request(models, tmp_path):
    for model in models("customers"):
        for bom in (False, True):
            model.write(path := tmp_path / "out.csv", "cluster", CUSTOMERS, keep="id", bom=bom)
            assert path.read_bytes().startswith(BOM_UTF8 * bom + b'"id","clusters"')
            assert (path.read_bytes().count(BOM_UTF8), path.read_bytes().count(b"clusters")) == (bom, 1)


@pytest.mark.parametrize("operation", ["score", "cluster", "similar", "encode"])
def test_a_long_folders_table_names_each_file(written, tmp_path, operation):
    names = album(tmp_path / "album", 100)
    table = written("digits", "csv", operation, tmp_path / "album", keep="*")
    assert list(table.file) == names and list(table.labels) == [name.split("/")[0] for name in names]


def test_a_long_npz_keeps_its_labels(written, tmp_path):
    np.savez(file := tmp_path / "digits.npz", images=DIGITS, labels=np.arange(100))
    assert list(written("digits", "csv", "score", file, keep="*").labels) == list(range(100))


def test_images_go_to_a_zip_or_a_folder(models, store, tmp_path):
    expected = store.load("digits").generate(5, seed=7).outputs
    for at, model in enumerate(models("digits")):
        model.write(tmp_path / "made.zip", "generate", count=5, seed=7)
        model.write(f"{tmp_path}/made{at}/", "generate", count=5, seed=7)
        archive = ZipFile(tmp_path / "made.zip")
        files = {name: archive.read(name) for name in archive.namelist()}
        assert files == {file.name: file.read_bytes() for file in (tmp_path / f"made{at}").iterdir()}
        np.testing.assert_allclose(list(map(samples.pixels_of, files.values())), expected, atol=0.6)


def test_base64_images_are_scored_with_their_maps(models, tmp_path):
    images = [b64encode(samples.png(pixels)).decode() for pixels in DIGITS[:3]]
    for model in models("digits"):
        model.write(tmp_path / "maps.zip", "score", images, explain=True)
        archive = ZipFile(tmp_path / "maps.zip")
        table = pd.read_csv(io.BytesIO(archive.read("results.csv")))
        assert archive.namelist() == [*table.png, "results.csv"]
        np.testing.assert_allclose(table.anomaly_scores, model.score(images).anomaly_scores, atol=2e-3)


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_warnings_are_python_warnings_and_name_the_files_line(models, tmp_path, suffix):
    frame = CUSTOMERS[:20].drop(columns="note")
    frame.assign(plan=["platiné", *frame.plan[1:]]).to_csv(file := tmp_path / "mañana.csv", index=False)
    for model in models("customers"):
        with pytest.warns(UserWarning, match="Line 2 of mañana.csv, column 'plan'.*platiné"):
            model.write(tmp_path / f"out.{suffix}", "score", file)


def test_a_refusal_leaves_the_file_that_was_there(models, tmp_path):
    CUSTOMERS[:20].to_csv(file := tmp_path / "in.csv", index=False)
    (output := tmp_path / "out.zip").write_text("precious")
    for model in models("customers"):
        for error, message, arguments, options in [
            (InvalidOption, "also the input", (file, "score", file), {}),
            (InvalidOption, "end it in .json", (tmp_path / "out.txt", "score", file), {}),
            (InvalidOption, "did you mean 'score'", (output, "scores", file), {}),
            (InvalidOption, "Only CSV", (output, "score", file), {"bom": True}),
            (InvalidOption, "'sheet' is for reading a file", (output, "score", CUSTOMERS), {"sheet": "a"}),
            (InvalidInput, "no rows to score", (output, "score"), {}),
            (NotAcceptable, "takes a table", (output, "score", file), {}),
        ]:
            with pytest.raises(error, match=message):
                model.write(*arguments, **options)
    assert sorted(tmp_path.iterdir()) == [file, output] and output.read_text() == "precious"


@pytest.mark.parametrize(("copies", "limit"), [(1, "--max-rows"), (10, "--max-body-bytes")])
def test_a_workbook_past_one_request_is_refused_with_what_to_do(client, tmp_path, copies, limit):
    pd.concat([CUSTOMERS] * copies).to_csv(file := tmp_path / "in.csv", index=False)
    with pytest.raises(TooLarge, match=f"{limit}.*a .csv or .jsonl file may be of any length"):
        client.model("customers").write(tmp_path / "out.xlsx", "score", file)


def test_parts_with_other_columns_are_not_joined(client, tmp_path):
    rows = samples.records(CUSTOMERS)
    rows[-1]["late"] = 1
    with pytest.raises(InvalidInput, match="differ in their keys"):
        client.model("customers").write(tmp_path / "out.csv", "score", rows, keep="*")
