"""`denoise` with `only_missing` hands back each given cell as it was sent, through every interface."""

import csv
import datetime
import decimal
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from google.protobuf.json_format import MessageToDict

from latentry.api import Client
from latentry.api.frames import write_stream
from latentry.api.layout import ARROW
from latentry.api.stubs import latentry_pb2 as pb
from latentry.models import Store
from latentry.training import train
from support import messages
from support.samples import orders
from support.service import running_service

ODD = {
    "fee": "$154.9",
    "size": "1e3",
    "count": "1234567890123456789",
    "plan": "PRO",
    "paid": "YES",
    "children": "2",
    "day": "45413",
    "at": "2024-01-05T24:00:00+05:30",
    "booked_date": "20240105",
    "took": "90 min",
    "volume": "24.591K",
    "email_box": "x",
}
OTHER = ODD | {"fee": "7.50", "count": "007", "plan": "gold", "paid": "maybe", "email_box": ""}
BLANK = dict.fromkeys(ODD, "") | {"fee": "$1", "size": "2", "count": "3"}
TYPED = ODD | {
    "fee": 7,
    "size": 7.0,
    "count": 2**62 + 1,
    "paid": True,
    "children": 2,
    "booked_date": 20240105,
}
COUNTS = pytest.mark.parametrize("count", [1, 10, 800])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("given")
    orders(300).to_csv(folder / "orders.csv", index=False)
    store = Store(folder / "store")
    train(folder / "orders.csv", "orders", store=store, method="pca", latent=2, ignore=["phone_box"])
    train(np.random.default_rng(0).normal(size=(200, 3)), "floats", store=store, method="pca", latent=2)
    numbers = orders(300)[["size", "children", "booked_date", "took", "email_box", "phone_box"]]
    numbers.replace({"Email": "1", "Phone": "1"}).to_csv(folder / "numbers.csv", index=False)
    train(folder / "numbers.csv", "numbers", store=store, method="pca", latent=2)
    return store


@pytest.fixture(scope="module")
def service(store):
    with running_service(store.objects.location) as running:
        yield running


@pytest.fixture(scope="module", params=["local", "client"])
def model(request, store, service):
    if request.param == "local":
        yield store.load("orders")
    else:
        with Client(service.url) as client:
            yield client.model("orders")


def fill(service, model="orders", **request):
    return service.http.post(f"/denoise?model={model}&only_missing", **request).raise_for_status()


def assert_handed_back(sent, received):
    for row, output in zip(sent, received, strict=True):
        for name, cell in row.items():
            if cell != "":
                assert (type(output[name]), output[name]) == (type(cell), cell)
            else:
                assert (output[name] in ("", None)) == (name == "email_box")


def as_csv(rows):
    return pd.DataFrame(rows).to_csv(index=False)


@COUNTS
@pytest.mark.parametrize("rows", [[ODD, OTHER, BLANK], [ODD | {"children": "1"}]])
def test_csv_comes_back_as_the_text_that_was_sent(service, rows, count):
    headers = {"content-type": "text/csv", "accept": "text/csv"}
    reply = fill(service, content=as_csv(rows * count), headers=headers).text
    assert_handed_back(rows * count, csv.DictReader(io.StringIO(reply)))
    assert reply.splitlines()[1].startswith('$154.9,1e3,1234567890123456789,"PRO",')


@COUNTS
def test_json_comes_back_as_the_values_that_were_sent(service, count):
    rows = [TYPED | {"children": 1}] if count == 1 else [ODD, OTHER, TYPED, BLANK] * count
    for _ in range(3):  # later requests take the fast path
        assert_handed_back(rows, fill(service, json={"inputs": rows}).json()["outputs"])
    lines = {"content": "\n".join(map(json.dumps, rows)), "headers": {"content-type": "application/x-ndjson"}}
    assert_handed_back(rows, fill(service, **lines).json()["outputs"])


@pytest.mark.parametrize("count", [1, 40_000])
def test_json_arrays_keep_their_whole_numbers(service, count):
    rows = [[7, 7.0, 2**62 + 1]] * count
    for _ in range(3):
        assert json.dumps(fill(service, "floats", json={"inputs": rows}).json()["outputs"]) == json.dumps(
            rows
        )


@COUNTS
def test_csv_as_json_has_numbers_and_booleans_and_otherwise_the_text(service, count):
    reply = fill(service, content=as_csv([ODD] * count), headers={"content-type": "text/csv"}).json()
    numbers = {"fee": 154.9, "size": 1000.0, "count": 1234567890123456789, "children": 2, "volume": 24591}
    assert_handed_back([ODD | numbers] * count, reply["outputs"])


def test_csv_as_arrow_has_types_and_exact_values(service):
    row = ODD | {"day": "2024-03-04T05:06:07.000008", "took": "0:00:01.25"}
    reply = fill(service, content=as_csv([row]), headers={"content-type": "text/csv", "accept": ARROW})
    (output,) = pa.ipc.open_stream(reply.content).read_all().to_pylist()
    assert output["day"] == datetime.datetime(2024, 3, 4, 5, 6, 7, 8)
    assert output["took"] == datetime.timedelta(seconds=1.25)
    assert (output["count"], output["children"], output["plan"]) == (1234567890123456789, 2, "PRO")


def test_typed_cells_as_csv_take_the_form_of_their_column_and_lose_no_digit(service):
    cells = {
        "fee": [154.9, 0.125],
        "size": [decimal.Decimal("0.12345678901234567891"), decimal.Decimal("1.5")],
        "count": [2**62 + 1, None],
        "volume": [24_590, 24_591],
        "day": pa.array([1709510400 * 10**9, 1709510400 * 10**9 + 1], pa.timestamp("ns")),
        "took": [datetime.timedelta(minutes=90), datetime.timedelta(seconds=1.25)],
    }
    body = bytes(write_stream(pa.table({name: [cell] * 2 for name, cell in ODD.items()} | cells)))
    reply = fill(service, content=body, headers={"content-type": ARROW, "accept": "text/csv"})
    text = pd.read_csv(io.StringIO(reply.text), dtype=str)
    assert [list(text[name]) for name in ("fee", "volume", "day", "took")] == [
        ["$154.90", "$0.125"],
        ["24.59K", "24591.00"],
        ["04/03/2024", "2024-03-04T00:00:00.000000001"],
        ["1h 30m", "0:00:01.25"],
    ]
    assert text["count"][0] == str(2**62 + 1) and text["size"][0] == "0.12345678901234567891"


def test_parquet_in_another_style_is_filled_in_that_style(service):
    row = ODD | {"size": "1,5", "day": "03/25/2024"}
    parquet = "application/vnd.apache.parquet"
    body = pd.DataFrame([row, row | {"size": "", "day": ""}]).to_parquet()
    reply = fill(service, content=body, headers={"content-type": parquet, "accept": parquet})
    given, filled = pd.read_parquet(io.BytesIO(reply.content)).to_dict("records")
    assert given == row and "." not in filled["size"]
    assert datetime.datetime.strptime(filled["day"], "%m/%d/%Y").year == 2024


@COUNTS
def test_grpc_hands_back_rows_columns_and_arrow(service, count):
    def outputs(inputs):
        return service.grpc.Denoise(messages.request("orders", inputs, only_missing=True)).outputs

    rows = [ODD, OTHER, BLANK] * count
    table = pa.Table.from_pylist(rows)
    assert_handed_back(rows, MessageToDict(outputs(rows).rows)["rows"])
    assert_handed_back(rows, messages.rows_of(outputs(messages.columns(**table.to_pydict())).columns))
    arrow = outputs(pb.Data(arrow=bytes(write_stream(table)))).arrow
    assert_handed_back(rows, pa.ipc.open_stream(arrow).read_all().to_pylist())


def test_grpc_columns_of_numbers_and_booleans_stay_so(service):
    cells = {name: [cell] * 2 for name, cell in ODD.items()}
    cells |= {"booked_date": [20240105, np.nan], "children": [2, np.nan], "paid": [True, False]}
    reply = service.grpc.Denoise(messages.request("orders", messages.columns(**cells), only_missing=True))
    given, filled = messages.rows_of(reply.outputs.columns)
    assert (given["booked_date"], given["children"], given["paid"]) == (20240105, 2, True)
    assert filled["booked_date"] // 10_000 == 2024 and filled["children"] in (0, 1)


@COUNTS
def test_python_gets_its_own_cells_and_the_text_of_its_frames_and_files(model, count, tmp_path):
    objects = {
        "fee": decimal.Decimal("1.10"),
        "day": datetime.date(2024, 3, 4),
        "took": datetime.timedelta(1),
    }
    rows = [ODD, OTHER, BLANK] * count
    mixed = [*rows, TYPED, ODD | objects]
    assert_handed_back(mixed, model.denoise(mixed, only_missing=True).outputs)
    assert_handed_back(rows, model.denoise(pd.DataFrame(rows), only_missing=True).outputs.to_dict("records"))
    assert_handed_back(rows, model.denoise(pl.DataFrame(rows), only_missing=True).outputs.to_dicts())
    (tmp_path / "a.csv").write_text(as_csv(rows))
    texts = [{name: row[name] for name in ("plan", "day", "at", "took")} for row in rows]
    assert_handed_back(texts, model.denoise(tmp_path / "a.csv", only_missing=True).outputs)


def test_an_array_keeps_its_numbers_and_its_blank_boxes(store, service):
    sent = np.array([[0.12345, 2, 45413, 61.25, 1, np.nan], [np.nan] * 4 + [0, 1]])
    with Client(service.url) as client:
        for model in (store.load("numbers"), client.model("numbers")):
            given, filled = model.denoise(sent, only_missing=True).outputs
            np.testing.assert_array_equal(given, sent[0])
            assert filled[1] in (0, 1) and filled[2] // 10_000 == 2024 and filled[3] % 60 == 0


@pytest.mark.parametrize("count", [2, 1500])
def test_a_frame_keeps_its_dtypes_and_its_cells(model, count):
    frame = pd.DataFrame(
        {
            "fee": pd.array([1.125, None], "Float64"),
            "size": np.array([0.1, np.nan], np.float32),
            "count": pd.array([2**62 + 1, None], "Int64"),
            "plan": pd.Categorical(["pro", None], ["pro", "gold", "free"], ordered=True),
            "paid": pd.array([True, None], "boolean"),
            "children": pd.array([2, None], "Int8"),
            "day": pd.to_datetime(["2024-03-04 05:06:07.000000008", None]),
            "at": pd.to_datetime(["2024-03-04 05:06:07.5", None]).tz_localize("Asia/Kolkata"),
            "booked_date": pd.array([20240105, None], "Int64"),
            "took": pd.to_timedelta(["1.25s", None]),
            "volume": [24_591, 3],
            "email_box": [True, False],
        }
    )
    frame = pd.concat([frame] * (count // 2), ignore_index=True)
    filled = model.denoise(frame, only_missing=True).outputs
    pd.testing.assert_frame_equal(filled[::2], frame[::2], check_exact=True)
    assert filled.notna().all(axis=None) and filled.booked_date[1] // 10_000 == 2024
    made = model.denoise(
        frame.assign(count=frame["count"] % 7, children=frame.children % 2), smooth=True
    ).outputs
    pd.testing.assert_series_equal(made.dtypes, frame.dtypes)
