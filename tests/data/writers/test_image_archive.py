"""A zip of images: what its files are called, and what they hold."""

import csv
import io
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import pytest

from latentry.api.errors import NotAcceptable
from latentry.data.result import Result
from latentry.data.schema import Column, ImageSchema, Rows, TableSchema
from latentry.data.writers.image_archive import write_zip
from support import samples

IMAGES = ImageSchema(shape=(1, 2))


def result(schema=IMAGES, kept=None, **fields):
    manifest = SimpleNamespace(data_schema=schema, name="m", version=1)
    arrays = {name: np.float32(values) for name, values in fields.items()}
    return Result(manifest, arrays, Rows(np.empty(0), "files", kept=kept or {}))


def unzipped(*results):
    archive = ZipFile(io.BytesIO(b"".join(write_zip(results))))
    return {name: archive.read(name) for name in archive.namelist()}


def test_images_with_no_names_are_numbered_across_chunks_and_have_no_table():
    files = unzipped(result(outputs=[[0, 10], [20, 30]]), result(outputs=[[40, 255]]))
    pixels = {name: samples.pixels_of(file).tolist() for name, file in files.items()}
    assert pixels == {"000000.png": [[0, 10]], "000001.png": [[20, 30]], "000002.png": [[40, 255]]}


def test_a_file_is_named_after_its_input_safely_and_uniquely():
    expected = {
        "été/a.jpg": "été/a.png",
        "été/A.png": "été/A-2.png",
        "été/a-2.tif": "été/a-2-2.png",
        "../../etc/b.PNG": "etc/b.png",
        "C:\\photos\\c?.jpeg": "C_/photos/c_.png",
        "/nul.png": "_nul.png",
        "results.csv/.d.gif": "results_csv/_d.png",
        "scan.2024": "scan.2024.png",
        "é" * 300: "é" * 100 + ".png",
        "..": "000009.png",
    }
    files = unzipped(result(kept={"file": list(expected)}, outputs=np.zeros((len(expected), 2))))
    table = csv.DictReader(io.StringIO(files.pop("results.csv").decode("utf-8-sig")))
    assert list(files) == list(expected.values())
    assert {row["file"]: row["png"] for row in table} == expected


def test_anomaly_maps_share_one_scale_and_their_scores_are_in_the_table():
    files = unzipped(
        result(anomaly_scores=[0.25], anomaly_maps=[[[0, 1]]]),
        result(anomaly_scores=[1.33], anomaly_maps=[[[4, 25]]]),
    )
    table = files.pop("results.csv").decode()
    assert table == '\ufeff"png","anomaly_scores"\n"000000.png",0.25\n"000001.png",1.33\n'
    assert [samples.pixels_of(file).tolist() for file in files.values()] == [[[0, 51]], [[102, 255]]]


def test_a_reply_with_no_images_is_refused():
    with pytest.raises(NotAcceptable, match="this model takes a table"):
        unzipped(result(TableSchema(columns=[Column(name="a", kind="number")]), outputs=[[1]]))
    with pytest.raises(NotAcceptable, match="'score' with 'explain'"):
        unzipped(result(anomaly_scores=[1]))
