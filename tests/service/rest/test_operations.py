"""The operations over REST, in every body and reply format."""

import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from support import samples
from support.samples import CUSTOMER, CUSTOMER_COLUMNS, npy, png

ARROW = "application/vnd.apache.arrow.stream"


def post(service, path, **request):
    """The reply to a POST that must succeed."""
    return service.http.post(path, **request).raise_for_status()


def arrow(frame):
    """A frame as an Arrow stream."""
    table, sink = pa.Table.from_pandas(frame), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def test_a_reply_names_its_model_and_version(service):
    reply = post(service, "/cluster?model=customers", json={"inputs": [CUSTOMER]}).json()
    assert reply.keys() == {"model", "version", "warnings", "clusters", "distances"}
    assert (reply["model"], reply["version"], reply["warnings"]) == ("customers", 1, [])
    headers = post(service, "/generate?model=readings@2", headers={"Accept": "text/csv"}).headers
    assert (headers["latentry-model"], headers["latentry-version"]) == ("readings", "2")


def test_options_go_in_the_query_or_beside_the_inputs(service):
    in_body = post(
        service, "/cluster", json={"inputs": [CUSTOMER], "model": "customers", "soft": True}
    ).json()
    for query in ("soft=true", "soft=1", "soft"):
        assert (
            post(service, f"/cluster?model=customers&{query}", json={"inputs": [CUSTOMER]}).json() == in_body
        )
    assert sum(in_body["memberships"][0]) == pytest.approx(1, abs=1e-5)


def test_rows_match_by_name_or_by_order_and_come_back_in_their_form(service):
    shuffled = dict(reversed(CUSTOMER.items())) | {"id": "007"}
    named = post(service, "/reconstruct?model=customers&explain&keep=id", json={"inputs": [shuffled]}).json()
    ordered = post(
        service, "/reconstruct?model=customers&explain", json={"inputs": [list(CUSTOMER.values())]}
    ).json()
    assert named["id"] == ["007"]
    for field in ("outputs", "column_errors"):
        assert list(named[field][0]) == CUSTOMER_COLUMNS
        assert list(named[field][0].values()) == ordered[field][0]


@pytest.mark.parametrize("count", [1, 9000])
def test_every_table_body_gives_the_same_codes(service, shared_store, count):
    frame = samples.customers(count, seed=2)
    bodies = [
        ("application/json; charset=utf-8", json.dumps({"inputs": samples.records(frame)})),
        ("application/x-www-form-urlencoded", json.dumps({"inputs": samples.records(frame)}, indent=1)),
        ("text/csv", frame.to_csv(index=False)),
        (
            "text/csv",
            frame.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n").encode("utf-8-sig"),
        ),
        (ARROW, arrow(frame)),
        ("application/vnd.apache.parquet", frame.to_parquet()),
    ]
    expected = shared_store.load("customers").encode(frame)
    for media_type, body in bodies:
        reply = post(
            service, "/encode?model=customers&keep=id", content=body, headers={"Content-Type": media_type}
        ).json()
        np.testing.assert_allclose(reply["codes"], expected, atol=1e-4, err_msg=media_type)
        assert reply["id"] == list(frame.id)
    reply = post(
        service, "/encode?model=customers", files={"file": ("a.csv", frame.to_csv(index=False), "text/csv")}
    )
    np.testing.assert_allclose(reply.json()["codes"], expected, atol=1e-4)


def test_every_image_body_gives_the_same_codes(service, shared_store):
    images = samples.digits(3)
    requests = [
        {"json": {"inputs": images.tolist()}},
        {"json": {"inputs": images.reshape(3, -1).tolist()}},
        {"json": {"inputs": [base64.b64encode(png(image)).decode() for image in images]}},
        {"files": [("file", ("a.png", png(image), "image/png")) for image in images]},
        {"files": [("file", ("blob", png(image), "application/octet-stream")) for image in images]},
        *(
            {"content": npy(array), "headers": {"Content-Type": "application/x-npy"}}
            for array in (images, images.astype(">f4"), np.asfortranarray(images.reshape(3, -1), np.float32))
        ),
    ]
    expected = shared_store.load("digits").encode(images)
    for request in requests:
        np.testing.assert_allclose(
            post(service, "/encode?model=digits", **request).json()["codes"], expected, atol=1e-4
        )
    reply = post(
        service, "/encode?model=digits", content=png(images[0]), headers={"Content-Type": "image/png"}
    )
    np.testing.assert_allclose(reply.json()["codes"], expected[:1], atol=1e-4)


def test_images_come_back_flat_nested_or_as_files(service, shared_store):
    image = samples.digits(1)[0]
    expected = shared_store.load("digits").denoise(image[None]).outputs[0]

    def denoised(row, **headers):
        return post(service, "/denoise?model=digits", json={"inputs": [row]}, headers=headers)

    np.testing.assert_allclose(denoised(image.tolist()).json()["outputs"][0], expected, atol=1e-3)
    np.testing.assert_allclose(
        denoised(image.ravel().tolist()).json()["outputs"][0], expected.ravel(), atol=1e-3
    )
    as_file = base64.b64decode(denoised(base64.b64encode(png(image)).decode()).json()["outputs"][0])
    for content in (as_file, denoised(image.tolist(), Accept="image/png").content):
        np.testing.assert_allclose(samples.pixels_of(content), expected, atol=0.51)


@pytest.mark.parametrize("count", [2, 30_000])
def test_every_reply_type_holds_the_same_numbers(service, shared_store, count):
    rows = samples.readings(count, seed=1)
    expected = shared_store.load("readings").reconstruct(rows)

    def reply(accept):
        return post(
            service, "/reconstruct?model=readings", json={"inputs": rows.tolist()}, headers={"Accept": accept}
        )

    np.testing.assert_allclose(reply("text/html, */*;q=0.8").json()["outputs"], expected.outputs, atol=1e-4)
    np.testing.assert_allclose(
        np.load(io.BytesIO(reply("application/x-npy").content)), expected.outputs, atol=1e-4
    )
    as_csv = pd.read_csv(io.BytesIO(reply("application/json;q=0.5, text/csv").content))
    for table in (as_csv, pa.ipc.open_stream(reply(ARROW).content).read_pandas()):
        np.testing.assert_allclose(table.iloc[:, :5], expected.outputs, atol=1e-4)
        np.testing.assert_allclose(table.anomaly_scores, expected.anomaly_scores, atol=1e-3)


def test_untouched_cells_stay_with_their_rows_in_a_long_request(service):
    rows = [CUSTOMER | {"plan": f"plan {at}" if at % 700 == 0 else "pro"} for at in range(6000)]
    reply = post(service, "/denoise?only_missing", json={"inputs": rows, "model": "customers"}).json()
    assert [row["plan"] for row in reply["outputs"]] == [row["plan"] for row in rows]
    assert all(row["spend"] > 0 for row in reply["outputs"]) and reply["warnings"]


def test_a_cell_cannot_break_out_of_the_warnings_header(service):
    row = CUSTOMER | {"plan": "é\r\nSet-Cookie: a=b"}
    reply = post(
        service, "/encode?model=customers", json={"inputs": [row]}, headers={"Accept": "application/x-npy"}
    )
    assert "set-cookie" not in reply.headers and "é" in json.loads(reply.headers["latentry-warnings"])[0]


def test_requests_at_once_each_get_their_own_rows_options_and_errors(service, shared_store):
    model = shared_store.load("readings")

    def call(index):
        rows, soft = samples.readings((1, 3, 7)[index % 3], seed=index), index % 2 == 0
        if index % 16 == 5:
            rows[-1, 2] = 1e39
        reply = service.http.post("/cluster?model=readings", json={"inputs": rows.tolist(), "soft": soft})
        if index % 16 == 5:
            assert reply.status_code == 422 and f"Row {len(rows) - 1}, " in reply.json()["error"]
        else:
            assert ("memberships" in reply.json()) == soft
            np.testing.assert_allclose(reply.json()["distances"], model.cluster(rows).distances, atol=1e-4)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(call, range(320)))


def test_every_example_on_the_openapi_page_works(service):
    assert "openapi.json" in service.http.get("/docs").text
    paths = service.http.get("/openapi.json").json()["paths"]
    assert {"/models", "/jobs", "/datasets", "/v2/models/{name}/infer"} <= paths.keys()
    for path in ("/encode", "/reconstruct", "/cluster", "/generate", "/denoise"):
        described = paths[path]["post"]
        examples = described["requestBody"]["content"]["application/json"]["examples"]
        assert examples.keys() == {"customers", "digits", "readings"}
        for example in examples.values():
            fields = described["responses"]["200"]["content"]["application/json"]["schema"]["properties"]
            assert post(service, path, json=example["value"]).json().keys() <= fields.keys()


def test_the_examples_for_generate_are_encoded_and_checked_like_any_rows(service):
    def vary(images):
        headers = {"Content-Type": "application/x-npy"}
        return service.http.post("/generate?model=digits&seed=1", content=npy(images), headers=headers)

    images = samples.digits(2).astype(np.float64)
    np.testing.assert_allclose(*(vary(images.astype(kind)).json()["outputs"] for kind in ("f4", "f8")))
    images[1, 0, 0] = np.inf
    assert vary(images).status_code == 422 and vary(images).json()["error"].startswith("Row 1")


def test_json_lines_hold_the_same_values_as_json(service):
    asked = {"url": "/cluster?model=customers&soft", "json": {"inputs": [CUSTOMER]}}
    line = service.http.post(**asked, headers={"Accept": "application/x-ndjson"}).json()
    assert line == {name: cells[0] for name, cells in list(service.http.post(**asked).json().items())[3:]}


@pytest.mark.parametrize("given", ["9999-12-31", "0001-01-01", "2021-03-04T10:11:12", "2021-03-04"])
def test_only_missing_leaves_any_date_untouched(service, given):
    reply = post(
        service, "/denoise?model=customers&only_missing", json={"inputs": [CUSTOMER | {"joined": given}]}
    )
    assert reply.json()["outputs"][0]["joined"] == given


def test_an_upload_is_told_by_its_content_and_its_fields_are_options(service):
    frame = samples.customers(5, seed=1).assign(version=7)
    reply = post(
        service,
        "/cluster",
        files={"f": ("a", frame.to_parquet())},
        data={"model": "customers", "keep": ["id", "version"]},
    ).json()
    assert (reply["id"], reply["kept_version"], reply["version"]) == (list(frame.id), [7] * 5, 1)
    files = [("f", (f"à {at}.png", png(image))) for at, image in enumerate(samples.digits(300))]
    assert post(service, "/cluster?model=digits&keep=file", files=files).json()["file"] == [
        name for _, (name, _) in files
    ]
    assert len(post(service, "/generate?model=digits", files={"count": (None, "2")}).json()["outputs"]) == 2


@pytest.mark.parametrize(
    ("last", "column", "expected"),
    [
        ({"age": 41.5}, "age", [41, 41.5]),
        ({"tag": "007"}, "tag", ["1", "007"]),
        ({"tag": 1.5}, "tag", [1, 1.5]),
    ],
)
def test_the_last_row_of_a_long_arrow_reply_may_widen_a_column(service, last, column, expected):
    rows = [CUSTOMER | {"tag": 1}] * 3000 + [CUSTOMER | {"tag": 1} | last]
    reply = post(
        service,
        "/denoise?model=customers&only_missing&keep=tag",
        json={"inputs": rows},
        headers={"Accept": ARROW},
    )
    assert pa.ipc.open_stream(reply.content).read_all()[column].to_pylist()[-2:] == expected
