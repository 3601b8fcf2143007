"""A version is described by real cells, and what any caller or an export has is made of means."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from latentry.data.readers.options import ReadOptions
from latentry.data.readers.training_set import load_dataset
from latentry.models import Store
from latentry.models.held_out import held_out_rows
from latentry.models.typical import example_row


@pytest.mark.parametrize(
    ("cells", "summary", "mean"),
    [
        (["2007", "2008", "2009"], ("2007", "2008", "2009"), 2008),
        (["-122.45001", "-122.41942", "-122.39003"], ("-122.45001", "-122.41942", "-122.39003"), -122.42),
        (["$5.00", "$1,200.50", "$90,000.25"], ("$5.00", "$1,200.50", "$90,000.25"), 30400),
        (
            ["31/01/2020", "13/05/2021", "25/12/2023"],
            ("31/01/2020", "13/05/2021", "25/12/2023"),
            "22/10/2021",
        ),
        (["08:15", "09:45", "17:30"], ("08:15", "09:45", "17:30"), "11:00"),
        (["0:02:04", "0:25:34", "30:49:50"], ("0:02:04", "0:25:34", "30:49:50"), "10:25:00"),
    ],
)
def test_a_columns_summary_is_its_own_cells_as_they_were_written(tmp_path, cells, summary, mean):
    pd.DataFrame({"x": cells * 10, "y": np.arange(30) % 7 / 2}).to_csv(tmp_path / "a.csv", index=False)
    schema = load_dataset(
        tmp_path / "a.csv", ReadOptions(kind={"x": "duration"} if "0:02:04" in cells else {})
    ).schema
    column = schema.columns[0]

    assert tuple(column.summary.model_dump().values()) == summary
    assert column.format_value(column.typical) == summary[1]
    assert schema.example()["x"] == mean


def test_an_export_has_no_real_cell(shared_store, tmp_path):
    shared_store.export("customers", tmp_path)
    exported = json.loads((tmp_path / "manifest.json").read_text())
    spend = shared_store.manifest("customers").data_schema.columns[2]

    assert spend.typical != spend.mean == exported["schema"]["columns"][2]["typical"]
    assert not any(each["summary"] for each in exported["schema"]["columns"])


def test_a_version_of_format_1_is_described_by_its_held_out_rows(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "releases/0.1.0/store.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    store = Store(tmp_path / "store")
    described, held_out = store.describe("customers"), held_out_rows(store, store.manifest("customers"))
    spend = described["schema"]["columns"][2]["summary"]
    example = example_row(store, store.load("customers").engine)

    assert spend["sampled"] and {float(spend["median"]), example["spend"]} <= {*held_out[:, 2]}
    assert float(spend["min"]) <= np.nanmin(held_out[:, 2]) < np.nanmax(held_out[:, 2]) <= float(spend["max"])
    assert store.load("customers").score([example]).anomaly_scores[0] < 1
    assert example_row(store, store.load("stripes").engine) is None
