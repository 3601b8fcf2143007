"""The contract of a method that learns from ratings: as a job, through every interface, and in a retrain."""

import io
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from latentry.api import Client
from latentry.api.operations import OPERATIONS
from latentry.api.stubs import latentry_pb2 as pb
from latentry.cli.main import run
from latentry.metrics.embeddings import mean_cosine_similarity
from latentry.models import Store
from latentry.models.catalogue import catalogue
from latentry.training import restore, train
from support import messages
from support.reports import check_report
from support.samples import by_user, ratings
from support.service import eventually, running_service

pytestmark = pytest.mark.xdist_group("contract-ratings")

METHODS = [name for name, entry in catalogue()["methods"].items() if "ratings" in entry["data"]]
ON_ROWS = {
    "encode": {},
    "reconstruct": {"explain": True},
    "score": {"explain": True},
    "cluster": {"soft": True},
    "denoise": {},
}
LINES = ratings(range(400, 412))  # of users whom no version has seen
ROWS = by_user(LINES)
BUSY = ("queued", "running")
PAIR = ["userId", "movieId"]


@pytest.fixture(scope="module", params=METHODS)
def case(request, tmp_path_factory):
    """A model that a job has trained on an upload."""
    folder = tmp_path_factory.mktemp("ratings")
    store, file = Store(folder / "store"), folder / "lines.csv"
    LINES.to_csv(file, index=False)
    with running_service(store.objects.location, "--max-cells", 6000) as service:
        http = service.http
        upload = http.post("/datasets", content=ratings().to_csv(index=False)).raise_for_status().json()
        asked = {"model": "films", "dataset": upload["id"], "method": request.param}
        job = http.post("/jobs", json=asked | {"options": {"latent": 12}}).raise_for_status().json()["id"]
        status = eventually(
            lambda: (now := http.get(f"/jobs/{job}").json())["status"] not in BUSY and now, 240
        )
        assert (status["status"], status["promoted"]) == ("succeeded", True), status
        eventually(lambda: http.get("/v2/models/films/ready").is_success)
        yield SimpleNamespace(store=store, service=service, file=file, model=store.load("films@1"))


def post(case, operation, **request):
    """POST an operation to the ratings model."""
    return case.service.http.post(f"/{operation}?model=films@1", **request)


def over_rest(case, operation, options):
    """The operation's reply over REST."""
    rows = {} if operation == "generate" else {"inputs": ROWS}
    return post(case, operation, json=rows | options).raise_for_status().json()


def over_grpc(case, operation, options):
    """The operation's reply over gRPC."""
    request = messages.request("films@1", None if operation == "generate" else ROWS, **options)
    return messages.fields(getattr(case.service.grpc, operation.capitalize())(request))


def over_client(case, operation, options):
    """The operation's reply through the Python client."""
    with Client(case.service.url) as client:
        inputs = None if operation == "generate" else case.file
        return client.model("films@1").call(OPERATIONS[operation], inputs, **options)


def over_cli(case, operation, options, output="reply.json"):
    """The operation's reply from the command line."""
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
    data, output = [] if operation == "generate" else [str(case.file)], case.file.with_name(output)
    assert (
        run([operation, "films@1", *data, *flags, "-o", str(output), "--store", case.store.objects.location])
        == 0
    )
    return json.loads(output.read_text()) if output.suffix == ".json" else pd.read_csv(output)


def numbers(case, entries):
    """A reply field as an array, with a column for each item if its entries are objects."""
    if isinstance(entries[0], list) and isinstance(entries[0][0], dict):  # each user's first reason
        return np.array([[own[0][key] for key in ("column", "value", "expected")] for own in entries], float)
    if isinstance(entries[0], dict):
        return pd.DataFrame(entries)[case.model.schema.items].to_numpy(float)
    return np.asarray(entries, float)


def assert_same(case, actual, expected, rows=slice(None)):
    """Assert that a reply has the fields of `expected`, and the values of its `rows`."""
    fields = expected.keys() - {"model", "version", "warnings"}
    assert fields and fields == actual.keys() - {"model", "version", "warnings", "userId"}
    for field in fields:
        left, right = numbers(case, actual[field]), numbers(case, expected[field])[rows]
        np.testing.assert_allclose(left, right, atol=1e-4, rtol=1e-4, err_msg=field)


def test_it_serves_what_the_catalogue_says_and_has_a_report(case):
    manifest = case.model.manifest
    assert list(manifest.operations) == catalogue()["methods"][manifest.method]["operations"]
    check_report(case.store, "films@1")


@pytest.mark.parametrize("interface", [over_rest, over_grpc, over_client, over_cli])
def test_every_interface_gives_the_local_models_numbers_and_samples(case, interface):
    for operation, options in ON_ROWS.items():
        expected = case.model.call(OPERATIONS[operation], ROWS, **options)
        assert_same(case, interface(case, operation, options), expected)
    made = case.model.generate(5, seed=7)
    assert_same(case, interface(case, "generate", {"count": 5, "seed": 7}), made)
    assert set(numbers(case, made.outputs).flat) == {1, 2, 3, 4, 5}
    assert made.outputs != case.model.generate(5, seed=8).outputs


def test_onnx_gives_torchs_numbers(case):
    network, values = restore(case.store, "films@1"), case.model.schema.encode(ROWS).values
    for operation in ON_ROWS.keys() & case.model.manifest.graphs.keys():
        expected = network.run(operation, {"inputs": values})
        for field, actual in case.model.engine.infer(operation, list(expected), values).items():
            np.testing.assert_allclose(actual, expected[field], atol=1e-3, err_msg=field)


def test_a_users_result_does_not_depend_on_the_batch(case):
    company = [*ROWS, {}, {"1": 1e30}, dict.fromkeys(case.model.schema.items, 5)]
    for operation, options in ON_ROWS.items():
        together = post(case, operation, json={"inputs": company, **options}).json()
        assert_same(case, case.model.call(OPERATIONS[operation], ROWS[5], **options), together, slice(5, 6))


def test_decoding_a_users_code_gives_their_reconstruction(case):
    decoded = case.model.generate(codes=case.model.encode(ROWS))
    assert_same(case, decoded, {"outputs": case.model.reconstruct(ROWS).outputs})


def test_only_missing_predicts_every_other_item_and_touches_nothing_else(case):
    given = {"3": 4.3, "7": 1, "8": None}
    (filled,) = post(case, "denoise", json={"inputs": [given], "only_missing": True}).json()["outputs"]
    assert filled.keys() == {str(item) for item in range(60)}
    assert (filled["3"], filled["7"]) == (4.3, 1)
    assert all(1 <= rating <= 5 for rating in filled.values())
    assert case.model.denoise({3: 4.3, 7: 1}, only_missing=True).outputs == [filled]


def test_lines_come_back_as_lines(case):
    expected = numbers(case, case.model.denoise(ROWS).outputs)
    mixed = LINES.sample(frac=1, random_state=0)
    csv = {"content-type": "text/csv", "accept": "text/csv"}
    with pa.ipc.new_stream(sink := io.BytesIO(), (table := pa.table(mixed)).schema) as writer:
        writer.write_table(table)
    arrow = case.service.grpc.Denoise(pb.Request(model="films@1", inputs=pb.Data(arrow=sink.getvalue())))
    for lines in (
        case.model.denoise(mixed).outputs,
        over_cli(case, "denoise", {}, "reply.csv"),
        pd.read_csv(io.StringIO(post(case, "denoise", content=mixed.to_csv(), headers=csv).text)),
        pa.ipc.open_stream(arrow.outputs.arrow).read_pandas(),
    ):
        assert list(lines) == [*PAIR, "rating"]
        wide = lines.pivot(index="userId", columns="movieId", values="rating")
        np.testing.assert_allclose(wide[list(map(int, case.model.schema.items))], expected, atol=1e-4)


def test_more_users_than_a_request_may_hold_are_refused_or_cut_between_users(case):
    many = ratings(range(250)).sample(frac=1, random_state=0).astype({"movieId": str})
    refusal = post(case, "encode", content=many.head(1000).to_csv(), headers={"content-type": "text/csv"})
    assert refusal.status_code == 413 and "is 100 users" in refusal.json()["error"]
    with Client(case.service.url) as client:
        remote = client.model("films@1").denoise(many)
    pd.testing.assert_frame_equal(remote.outputs, case.model.denoise(many).outputs, atol=1e-4)
    assert remote.userId == many.userId.unique().tolist()
    assert len(many.merge(remote.outputs, on=PAIR)) == len(many)


def test_an_unknown_item_is_a_warning_and_a_bad_rating_an_error(case):
    reply = post(case, "denoise", json={"inputs": [ROWS[0] | {"Alien": 5}]}).json()
    assert_same(case, reply, case.model.denoise(ROWS[0]))
    assert reply["warnings"] == ["Unknown items are left out: 'Alien'; retrain to learn them."]
    for row, cause in (({"3": "good"}, "item '3'"), ({"3": 1e39}, "too large"), ([4, 5], "item")):
        refusal = post(case, "denoise", json={"inputs": [row]})
        assert refusal.status_code == 422 and cause in refusal.json()["error"]


def test_a_user_who_rates_against_everyone_is_odd_and_such_traffic_is_drift(case):
    fresh = by_user(ratings(range(300, 400)))
    assert np.mean(case.model.reconstruct(fresh).anomaly_scores > 1) < 0.1
    extreme = [{item: 1 + 4 * (int(item) % 2) for item in row} for row in fresh]
    assert np.mean(case.model.reconstruct(extreme).anomaly_scores > 1) > 0.9
    for _ in range(5):
        post(case, "encode", json={"inputs": [dict.fromkeys(row, 1) for row in fresh]}).raise_for_status()
    assert "mean rating" in case.service.http.get("/models/films@1/drift").json()["drifted_columns"]


def test_a_retrain_with_new_users_and_items_is_a_drop_in(case):
    more = ratings(range(320), range(75)).sort_values("movieId", ascending=False)
    more.loc[more.index[::40], "rating"] = 3.5
    outcome = train(more, "films", store=case.store)
    assert outcome.promoted, outcome.reason
    old, new, rows = case.model, case.store.load("films"), by_user(ratings(range(400, 500)))
    assert np.mean(old.cluster(rows).clusters == new.cluster(rows).clusters) >= 0.95
    assert mean_cosine_similarity(old.encode(rows), new.encode(rows)) >= 0.95
    truth = ratings(range(400, 500), range(60, 75))
    told = truth.merge(new.denoise(ratings(range(400, 500))).outputs, on=PAIR)
    assert len(told) == len(truth)
    assert np.std(told.rating_x - told.rating_y) < 0.75 * truth.rating.std()


def test_the_gate_refuses_ratings_on_another_scale(case):
    outcome = train(ratings().eval("rating = 2 * rating"), "films", store=case.store, epochs=1)
    assert not outcome.promoted and "mean rating has moved" in outcome.reason


def test_lines_go_over_grpc_as_columns_and_come_back_as_they_do_in_arrow(case):
    inputs = messages.columns(**LINES.to_dict("list"))
    as_columns, as_arrow = (
        case.service.grpc.Denoise(messages.request("films@1", inputs, form=form)).outputs
        for form in (pb.FORM_AS_INPUTS, pb.FORM_ARROW)
    )
    lines = messages.rows_of(as_columns.columns)
    assert lines == pa.ipc.open_stream(as_arrow.arrow).read_all().to_pylist()
    assert {int(line["userId"]) for line in lines} == set(LINES.userId)
