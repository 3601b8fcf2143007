"""`predict` over every interface, on models that serve only it, `encode` and `cluster`."""

import io
import json
import shutil

import grpc
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from latentry.api.errors import InvalidInput
from latentry.api.stubs import latentry_pb2 as pb
from latentry.cli.main import run
from latentry.models import Store
from support import messages, samples
from support.predictors import PAID, PRICE, STARS, TIER, expected_predictions, with_predictions
from support.raw_http import metric, post_concurrently
from support.service import running_service

MIXED = (TIER, PRICE, STARS, PAID)
ARROW = "application/vnd.apache.arrow.stream"


@pytest.fixture(scope="module")
def store(shared_store, tmp_path_factory):
    """A copy of `shared_store`, with models that predict each kind of label."""
    store = Store(
        shutil.copytree(shared_store.objects.location, tmp_path_factory.mktemp("predict") / "store")
    )
    with_predictions(store, "customers", "mixed", MIXED)
    with_predictions(store, "readings", "rated", [STARS, PRICE])
    with_predictions(store, "readings", "priced", [PRICE])
    with_predictions(store, "digits", "tiered", [TIER])
    return store


@pytest.fixture(scope="module")
def service(store):
    """A service on that store."""
    with running_service(store.objects.location) as running:
        yield running


@pytest.fixture(scope="module")
def frame():
    """More rows than one chunk, with a label column that the model must not read."""
    return samples.customers(1100, seed=1).assign(tier="unheard of")


def expected(cells, targets):
    """The predictions that the models' rule gives for these cells."""
    return pd.DataFrame(
        {target.column: expected_predictions(np.asarray(cells), target) for target in targets}
    )


def test_json_has_an_object_for_each_row_keyed_by_label_and_class(service, frame):
    reply = service.http.post("/predict?model=mixed&keep=id", json={"inputs": samples.records(frame)}).json()
    assert json.dumps(reply["predictions"]) == json.dumps(expected(frame.age, MIXED).to_dict("records"))
    assert reply["id"] == list(frame.id) and reply["warnings"] == []
    for predicted, shares in zip(reply["predictions"], reply["probabilities"], strict=True):
        assert {column: list(each) for column, each in shares.items()} == {
            "tier": list(TIER.classes),
            "stars": ["1", "3", "5"],
            "paid": ["false", "true"],
        }
        assert max(shares["tier"], key=shares["tier"].get) == predicted["tier"]
        assert sum(shares["paid"].values()) == pytest.approx(1, abs=1e-5)
    assert metric(service, "rows_total", model="mixed", operation="predict") >= len(frame)


def test_a_model_with_no_classes_gives_no_probabilities(service):
    reply = service.http.post("/predict?model=priced", json={"inputs": [[1.7e9, 0, 0, 0, 0]]}).json()
    assert reply == {"model": "priced", "version": 1, "warnings": [], "predictions": [{"@price": 3.4e9}]}


def test_clients_that_share_a_run_each_get_their_own_rows(service):
    bodies = [json.dumps({"inputs": [[cell, 0, 0, 0, 0]] * 2}).encode() for cell in (30, 45, 60)]
    for _ in range(3):  # the fast path takes over once the graph is known to be quick
        replies = [reply for _, reply in post_concurrently(service, "/predict?model=rated", bodies)]
        assert [[row["stars"] for row in reply["predictions"]] for reply in replies] == [
            [1, 1],
            [3, 3],
            [5, 5],
        ]


def test_a_csv_reply_runs_no_formula_and_a_kept_label_keeps_its_name(service, frame):
    headers = {"content-type": "text/csv", "accept": "text/csv"}
    text = service.http.post("/predict?model=mixed&keep=tier", content=frame.to_csv(), headers=headers).text
    table = pd.read_csv(io.StringIO(text))
    assert list(table)[:6] == [
        "tier",
        "predictions_tier",
        "'@price",
        "stars",
        "paid",
        "probabilities_tier_=gold",
    ]
    assert set(table.predictions_tier) == {"'=gold", *TIER.classes[1:]}
    assert list(table.stars) == expected_predictions(frame.age.to_numpy(), STARS)


def test_an_arrow_reply_is_typed(service, frame):
    reply = service.http.post(
        "/predict?model=mixed", files={"file": frame.to_parquet()}, headers={"accept": ARROW}
    )
    table = pa.ipc.open_stream(reply.content).read_pandas()
    pd.testing.assert_frame_equal(table.iloc[:, :4], expected(frame.age, MIXED))
    assert list(table.probabilities_paid_true > 0.5) == list(table.paid)


def test_an_npy_reply_is_all_numbers_or_all_text(service):
    def ask(model, content, kind="application/x-npy"):
        headers = {"content-type": kind, "accept": "application/x-npy"}
        return service.http.post(f"/predict?model={model}", content=content, headers=headers)

    rows = samples.readings(1100)
    numbers = np.load(io.BytesIO(ask("rated", samples.npy(rows)).content))
    np.testing.assert_array_equal(numbers, expected(rows[:, 0], [STARS, PRICE]))
    picture = samples.png(np.full((8, 8), 60, np.uint8))
    assert np.load(io.BytesIO(ask("tiered", picture, "image/png").content)).tolist() == [["größer"]]
    refusal = ask("mixed", json.dumps({"inputs": [samples.CUSTOMER]}), "application/json")
    assert refusal.status_code == 406 and "'tier'" in refusal.json()["error"]


def test_grpc_gives_the_same_predictions_in_columns_as_in_rows(service, frame):
    by_column, by_row = (
        service.grpc.Predict(messages.request("mixed", samples.records(frame), form=form))
        for form in (pb.FORM_COLUMNS, pb.FORM_ROWS)
    )
    assert messages.rows_of(by_column.predictions.columns) == messages.fields(by_row)["predictions"]


def test_grpc_gives_predictions_in_the_form_of_the_inputs(service, frame):
    rows, images = samples.readings(1100), samples.digits(2)
    named, arrow = service.grpc.StreamPredict(
        messages.request("mixed", samples.records(frame[:9]), form=form) for form in (0, pb.FORM_ARROW)
    )
    assert messages.fields(named)["predictions"] == expected(frame.age[:9], MIXED).to_dict("records")
    assert [(t.column, tuple(t.classes)) for t in named.targets] == [(t.column, t.classes) for t in MIXED]
    table = pa.ipc.open_stream(arrow.predictions.arrow).read_pandas()
    pd.testing.assert_frame_equal(table, expected(frame.age[:9], MIXED))

    reply = service.grpc.Predict(messages.request("rated", rows))
    predictions, shares = map(messages.array, (reply.predictions.tensor, reply.probabilities["stars"]))
    np.testing.assert_array_equal(predictions, expected(rows[:, 0], [STARS, PRICE]))
    assert list(1 + 2 * shares.argmax(1)) == expected_predictions(rows[:, 0], STARS)
    worded = messages.fields(service.grpc.Predict(messages.request("tiered", images)))
    assert worded["predictions"] == [{"tier": "=gold"}] * 2
    with pytest.raises(grpc.RpcError, match="are text"):
        service.grpc.Predict(messages.request("tiered", images, form=pb.FORM_TENSOR))


def test_the_open_inference_protocol_gives_numbers_as_tensors_and_text_as_json(service):
    def infer(model, row):
        tensor = {"name": "inputs", "datatype": "FP32", "shape": [1, len(row)], "data": row}
        body = {"inputs": [tensor], "parameters": {"operation": "predict"}}
        return service.http.post(f"/v2/models/{model}/infer", json=body).json()["outputs"]

    predictions, probabilities = infer("rated", [45, 0, 0, 0, 0])
    assert (predictions["data"], probabilities["shape"]) == ([3, 90], [1, 3])
    assert list(map(json.loads, infer("tiered", [60] * 64)[0]["data"])) == [{"tier": "größer"}]


def test_the_command_reads_a_file_that_still_holds_the_label(store, frame, tmp_path):
    frame.to_csv(tmp_path / "in.csv", index=False)
    line = ["predict", "mixed", tmp_path / "in.csv", "--keep=id", "-o", tmp_path / "out.jsonl"]
    assert run([*map(str, line), "--store", store.objects.location]) == 0
    lines = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert [line["predictions"] for line in lines] == expected(frame.age, MIXED).to_dict("records")
    assert [line["id"] for line in lines] == list(frame.id)


def test_python_gives_frames_for_frames_and_otherwise_rows_as_in_json(store, frame):
    model, indexed = store.load("mixed"), frame.set_index("id")
    reply = model.predict(indexed)
    pd.testing.assert_frame_equal(reply.predictions, expected(frame.age, MIXED).set_axis(indexed.index))
    pd.testing.assert_series_equal(
        reply.probabilities["tier"].idxmax(axis=1), reply.predictions.tier, check_names=False
    )
    assert model.predict(pl.from_pandas(frame)).probabilities["stars"].columns == ["1", "3", "5"]
    assert model.predict(samples.CUSTOMER).predictions == expected([41], MIXED).to_dict("records")

    reply = store.load("rated").predict(np.full((1, 5), 45))
    assert reply.predictions == [{"stars": 3, "@price": 90}]
    assert reply.probabilities == [{"stars": pytest.approx({"1": 0, "3": 1, "5": 0}, abs=1e-5)}]


def test_an_image_with_gaps_is_refused_by_a_model_that_cannot_fill_them(store):
    with pytest.raises(InvalidInput, match="Row 1 has missing pixels"):
        store.load("tiered").predict([[60] * 64, [None, *[60] * 63]])


def test_a_model_that_lacks_an_operation_says_how_to_get_it(service):
    reply = service.http.post("/predict?model=readings", json={"inputs": [[0] * 5]})
    assert reply.status_code == 400 and "--method supervised-ae" in reply.json()["error"]
    for operation in ("reconstruct", "denoise", "generate"):
        reply = service.http.post(f"/{operation}?model=rated", json={"inputs": [[0] * 5]})
        assert reply.status_code == 400 and "such as --method" in reply.json()["error"]


def test_a_model_with_no_decoder_is_described_and_watched(service):
    paths = service.http.get("/openapi.json").json()["paths"]
    examples = {
        path: paths[path]["post"]["requestBody"]["content"]["application/json"]["examples"]
        for path in ("/predict", "/denoise")
    }
    assert "mixed" not in examples["/denoise"]
    assert service.http.post("/predict", json=examples["/predict"]["mixed"]["value"]).status_code == 200
    assert service.http.get("/models/mixed/drift").json()["rows"] > 0
    assert service.http.get("/v2/models/mixed").json()["outputs"][0]["name"] == "codes"
