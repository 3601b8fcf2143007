"""`keep=*` gives back the caller's whole table, and for `generate` the training file's whole shape."""

import datetime
import decimal
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from google.protobuf.json_format import MessageToDict
from pyarrow import parquet

from latentry.api import Client
from latentry.api.errors import InvalidOption, TooLarge
from latentry.api.stubs import latentry_pb2 as pb
from latentry.cli.main import run
from latentry.models import Store
from latentry.training import train
from support import messages, samples
from support.service import running_service

pytestmark = pytest.mark.xdist_group("keep")

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
NAMES = ["number", "age", "email", "plan", "model", "spend", "churn", "remark", "joined", "value", "order id"]


def accounts(count, seed=0):
    """A table as its file has it: inputs among ids, free text and the labels `churn` and `value`."""
    random, rows = np.random.default_rng(seed), samples.customers(count, seed)
    leaves = random.random(count) < np.where(rows.plan == "free", 0.8, 0.1)
    columns = {
        "number": np.arange(1, count + 1).astype(str),
        "age": rows.age.astype(str),
        "email": [f"real{at}@corp.org" for at in range(count)],
        "plan": rows.plan.replace("=team", "team"),
        "model": random.choice(["A1", "B2"], count),
        "spend": [f"{spend:.2f}" if spend == spend else "" for spend in rows.spend],
        "churn": np.where(leaves, "Yes", "No"),
        "remark": [f'Said "café {at}", and then a few more words' for at in range(count)],
        "joined": rows.joined,
        "value": [f"${10 * age + random.normal(0, 5):.2f}" for age in rows.age],
        "order id": [f"{at:06}-X" for at in range(count)],
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keep")
    accounts(900).to_csv(folder / "accounts.csv", index=False)
    store = Store(folder / "store")
    train(folder / "accounts.csv", "accounts", store=store, label=["churn", "value"], condition="churn")
    return store


@pytest.fixture(scope="module")
def service(store):
    with running_service(store.objects.location) as running:
        yield running


@pytest.fixture(scope="module", params=["local", "client"])
def model(request, store, service):
    with Client(service.url) as client:
        yield store.load("accounts") if request.param == "local" else client.model("accounts")


def command(store, *words):
    assert run([*map(str, words), "--keep", "*", "--store", store.objects.location]) == 0


def as_text(content):
    return pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False)


def post(service, operation, content, accept, content_type="text/csv"):
    headers = {"content-type": content_type, "accept": accept}
    reply = service.http.post(f"/{operation}?model=accounts&keep=*", content=content, headers=headers)
    assert reply.status_code == 200, reply.text
    return reply


@pytest.mark.parametrize("count", [1, 30, 3000])
@pytest.mark.parametrize("operation", ["encode", "reconstruct", "score", "cluster"])
def test_the_answers_follow_the_files_own_columns(store, service, tmp_path, operation, count):
    given = accounts(count, seed=1)[NAMES[::-1]].rename(columns={"age": "AGE"} if count == 30 else {})
    given.to_csv(tmp_path / "in.csv", index=False)
    command(store, operation, "accounts", tmp_path / "in.csv", "-o", tmp_path / "out.csv")
    served = post(service, operation, given.to_csv(index=False), "text/csv").content
    for table in map(as_text, ((tmp_path / "out.csv").read_bytes(), served)):
        assert table.iloc[:, : len(NAMES)].equals(given)
        assert table.shape[1] > len(NAMES)


@pytest.mark.parametrize("count", [1, 30, 40_000])
def test_a_json_reply_lists_its_kept_columns_in_order(service, count):
    given = accounts(count, seed=1).assign(**{"2021": "a", "kept_order": "b", "anomaly_scores": "c"})
    reply = post(service, "score", given.to_csv(index=False), "application/json").json()
    names = [name.replace("model", "kept_model") for name in NAMES]
    assert reply["kept_order"] == [*names, "2021", "kept_kept_order", "kept_anomaly_scores"]
    assert reply["kept_kept_order"] == ["b"] * count


@pytest.mark.parametrize("count", [12, 3000])
def test_denoise_fills_the_file_in_place(store, service, tmp_path, count):
    given = accounts(count, seed=1).rename(columns={"spend": "Spend"} if count == 12 else {})
    spend, given.iloc[0, 5] = given.columns[5], ""
    given.to_csv(tmp_path / "in.csv", index=False)
    command(store, "denoise", "accounts", tmp_path / "in.csv", "--only-missing", "-o", tmp_path / "out.csv")
    filled = as_text((tmp_path / "out.csv").read_bytes())
    assert filled.mask(given == "", "").equals(given)
    assert (filled[spend] != "").all()
    served = as_text(post(service, "denoise", given.to_csv(index=False), "text/csv").content)
    assert list(served.columns) == [*given.columns, "changed"]
    assert served.changed[0] == "spend"


def test_json_has_each_column_beside_the_fields_and_whole_outputs(service):
    rows = [row | {"spend": None, "tags": [1, {"a": 2}]} for row in accounts(3).to_dict("records")]
    reply = service.http.post("/denoise", json={"model": "accounts", "inputs": rows, "keep": "*"}).json()
    assert (reply["model"], reply["kept_model"]) == ("accounts", [row["model"] for row in rows])
    assert [list(row) for row in reply["outputs"]] == [[*NAMES, "tags"]] * 3
    assert [row | {"spend": None} for row in reply["outputs"]] == rows
    assert all(row["spend"] > 0 for row in reply["outputs"])
    lines = post(service, "score", json.dumps({"inputs": rows}), "application/x-ndjson", "application/json")
    scored = list(map(json.loads, lines.text.splitlines()))
    assert [row.pop("anomaly_scores") >= 0 for row in scored] == [True] * 3
    assert scored == rows


@pytest.mark.parametrize("count", [3, 12_000])
def test_a_key_that_only_the_last_row_has_is_kept(store, service, model, tmp_path, count):
    rows = accounts(count).to_dict("records")
    rows[-1]["late"], late = "here", [None] * (count - 1) + ["here"]
    (file := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command(store, "cluster", "accounts", file, "-o", tmp_path / "out.csv")
    assert as_text((tmp_path / "out.csv").read_bytes()).late.tolist() == [cell or "" for cell in late]
    assert (
        post(service, "cluster", json.dumps({"inputs": rows}), "*/*", "application/json").json()["late"]
        == late
    )
    assert model.cluster(rows, keep="*").late == model.cluster(file, keep="*").late == late


def test_requests_that_share_a_batch_see_only_their_own_keys(service):
    def keys(number):
        inputs = [accounts(1).to_dict("records")[0] | {f"own{number}": number}]
        reply = service.http.post("/encode?model=accounts&keep=*", json={"inputs": inputs}).json()
        return [key for key in reply if key.startswith("own")]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(keys, range(96))) == [[f"own{number}"] for number in range(96)]


def test_rows_with_few_keys_in_common_are_refused(model):
    row = accounts(1).to_dict("records")[0]
    with pytest.raises(TooLarge, match="too many different keys"):
        model.score([row | {f"key{at}": 1} for at in range(2000)], keep="*")


def test_parquet_keeps_every_type(store, service, tmp_path):
    given = pa.Table.from_pandas(accounts(40).drop(columns=["age", "spend"]), preserve_index=False)
    extras = {
        "age": pa.array([30] * 40, pa.int16()),
        "spend": pa.array([200.5] * 40),
        "price": pa.array([decimal.Decimal("1.10")] * 40),
        "seen": pa.array([10**18 + 1] * 40, pa.timestamp("ns", "Asia/Tokyo")),
        "basket": pa.array([[{"sku": 1}]] * 40),
    }
    for name, cells in extras.items():
        given = given.append_column(name, cells)
    parquet.write_table(given, file := tmp_path / "in.parquet")
    command(store, "score", "accounts", file, "-o", tmp_path / "out.parquet")
    served = post(service, "score", file.read_bytes(), *["application/vnd.apache.parquet"] * 2).content
    for table in map(parquet.read_table, (tmp_path / "out.parquet", io.BytesIO(served))):
        assert table.select(list(extras)).equals(parquet.read_table(file, columns=list(extras)))
        assert (
            table.drop_columns(["anomaly_scores", *extras]).to_pylist()
            == given.drop_columns(list(extras)).to_pylist()
        )
        assert not any(map(pa.types.is_dictionary, table.schema.types))
    assert (
        as_text(
            post(service, "score", file.read_bytes(), "text/csv", "application/vnd.apache.parquet").content
        ).basket[0]
        == '[{"sku":1}]'
    )


def test_a_csv_files_numbers_and_dates_get_their_types_in_parquet(service):
    reply = post(service, "score", accounts(30).to_csv(index=False), "application/vnd.apache.parquet")
    types = parquet.read_table(io.BytesIO(reply.content)).schema
    assert [str(types.field(name).type) for name in ("age", "spend", "joined", "order id")] == [
        "int64",
        "double",
        "timestamp[us]",
        "string",
    ]


def test_a_workbook_has_numbers_and_dates_and_keeps_text_as_text(store, service, tmp_path):
    given = accounts(30).assign(remark="=HYPERLINK(1)", code="007", card="4111111111111111")
    given.to_csv(tmp_path / "in.csv", index=False)
    command(store, "score", "accounts", tmp_path / "in.csv", "--explain", "-o", tmp_path / "out.xlsx")
    for book in (
        tmp_path / "out.xlsx",
        io.BytesIO(post(service, "denoise", given.to_csv(index=False), XLSX).content),
    ):
        header, first, *others = openpyxl.load_workbook(book).active.iter_rows()
        cells = {name.value: cell for name, cell in zip(header, first, strict=True)}
        assert (list(cells)[: given.shape[1]], len(others)) == (list(given.columns), 29)
        assert (cells["remark"].value, cells["remark"].data_type) == ("=HYPERLINK(1)", "s")
        assert [cells[name].value for name in ("number", "age", "code", "card")] == [
            1,
            int(given.age[0]),
            "007",
            given.card[0],
        ]
        assert cells["joined"].value == datetime.datetime.fromisoformat(given.joined[0])
    model = store.load("accounts")
    np.testing.assert_allclose(model.encode(tmp_path / "out.xlsx"), model.encode(tmp_path / "in.csv"))


def test_a_workbook_keeps_a_typed_files_types_and_no_cell_can_write_markup(store, tmp_path):
    markup = '<r><t>x</t></r></is></c><c r="F2"><f>1+1</f></c><c r="G2" t="inlineStr"><is><r><t>y</t></r>'
    day = datetime.datetime(2024, 5, 1)
    accounts(3).assign(remark=markup, zip="12345", paid=True, seen=day).to_parquet(tmp_path / "in.parquet")
    command(store, "score", "accounts", tmp_path / "in.parquet", "--top", 2, "-o", tmp_path / "out.xlsx")
    header, first, _ = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    cells = dict(zip(header, first, strict=True))
    assert [cells[name] for name in ("remark", "zip", "paid", "seen")] == [markup, "12345", True, day]
    assert type(cells["age"]) is int


@pytest.mark.parametrize("charset", ["charset=utf-8-sig", 'CHARSET="UTF-8-SIG"; q=0.5'])
def test_csv_has_a_byte_order_mark_only_on_request(service, charset):
    content = accounts(3).assign(remark="Zoë").to_csv(index=False)
    plain, marked = (
        post(service, "score", content, f"text/csv; {own}") for own in ("charset=utf-8", charset)
    )
    assert marked.content == plain.content.decode().encode("utf-8-sig") and plain.content.startswith(b'"')
    assert marked.headers["content-type"] == "text/csv; charset=utf-8"


def test_a_long_number_in_a_workbook_keeps_its_digits(model, tmp_path):
    accounts(3).assign(ean=4006381333931).to_excel(tmp_path / "in.xlsx", index=False)
    assert list(map(str, model.cluster(tmp_path / "in.xlsx", keep="*").ean)) == ["4006381333931"] * 3


def test_a_workbooks_booleans_come_back_as_booleans(model, tmp_path):
    accounts(3).assign(paid=[True, None, False]).to_excel(tmp_path / "in.xlsx", index=False)
    model.write(tmp_path / "out.xlsx", "cluster", tmp_path / "in.xlsx", keep="*")
    columns = {
        name: cells
        for name, *cells in zip(*openpyxl.load_workbook(tmp_path / "out.xlsx").active.values, strict=True)
    }
    assert list(map(repr, columns["paid"])) == ["True", "None", "False"]


def test_a_nested_cell_is_filled_in_its_object(tmp_path):
    rows = [{"id": f"r{at}", "at": {"x": at % 7, "y": [at % 5, at % 3]}} for at in range(100)]
    (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    train(file, "nested", store=(store := Store(tmp_path / "store")), method="pca")
    (row,) = (
        store.load("nested").denoise([{"id": "a", "at": {"x": None, "y": [1, 2], "z": 0}}], keep="*").outputs
    )
    assert type(row["at"].pop("x")) is int
    assert row == {"id": "a", "at": {"y": [1, 2], "z": 0}}


def test_a_cell_too_long_for_a_sheet_is_refused(service):
    content = accounts(2).assign(remark="a" * 40_000).to_csv(index=False)
    headers = {"content-type": "text/csv", "accept": XLSX}
    reply = service.http.post("/score?model=accounts&keep=*", content=content, headers=headers)
    assert (reply.status_code, "32,767 characters" in reply.text) == (406, True)


@pytest.mark.parametrize("form", ["rows", "columns", "arrow"])
def test_grpc_has_the_columns_in_order(service, form):
    rows = [row | {"spend": None} for row in accounts(4).to_dict("records")]
    given = messages.columns(**{name: [row[name] or "" for row in rows] for name in NAMES})
    reply = service.grpc.Denoise(
        messages.request("accounts", given, keep=["*"], form=pb.Form.Value(f"FORM_{form.upper()}"))
    )
    assert list(reply.kept_order) == NAMES
    assert list(reply.kept["email"]) == [row["email"] for row in rows]
    if form == "arrow":
        outputs = pa.ipc.open_stream(reply.outputs.arrow).read_all().to_pylist()
    else:
        outputs = (
            messages.rows_of(reply.outputs.columns)
            if form == "columns"
            else MessageToDict(reply.outputs.rows)["rows"]
        )
    assert [(row["remark"], float(row["spend"]) > 0) for row in outputs] == [
        (row["remark"], True) for row in rows
    ]


def test_a_frame_comes_back_with_its_index_and_types(model):
    given = accounts(20).astype({"number": "Int32", "age": int, "churn": "category"}).set_axis([7] * 20)
    given["spend"] = np.where(np.arange(20) % 2, np.nan, 1100.0)
    filled = model.denoise(given, keep="*", only_missing=True)
    pd.testing.assert_frame_equal(filled.outputs.drop(columns="spend"), given.drop(columns="spend"))
    assert list(filled.outputs.columns) == NAMES and filled.outputs.spend.notna().all()
    assert list(filled.to_frame().columns) == [*NAMES, "changed"]
    scored = model.score(given, keep="*").to_frame()
    pd.testing.assert_frame_equal(scored.drop(columns="anomaly_scores"), given)
    coded = model.encode(pl.from_pandas(given), keep="*").to_frame()
    assert coded.columns[: len(NAMES) + 1] == [*NAMES, "codes_0"]
    assert list(model.reconstruct(given, keep="*").to_frame().columns)[len(NAMES)] == "outputs_age"


def test_one_frame_has_each_column_once(model):
    given = accounts(6).rename(columns={"remark": 2024}).assign(clusters=0).set_axis(list("abcdef"))
    assert list(model.denoise(given, keep="*", smooth=True).to_frame().columns) == list(given.columns)
    assert list(model.cluster(given, keep="*").to_frame().columns) == [*given, "reply_clusters", "distances"]
    assert {"age", "outputs_age"} <= set(model.denoise(given, keep="age").to_frame().columns)
    for frame in (pa.table(accounts(6)), pl.from_pandas(accounts(6))):
        reasons = pa.table(model.score(frame, keep="*", explain=True).to_frame())["reasons"].to_pylist()
        assert list(map(json.loads, reasons)) == model.score(frame, explain=True).reasons
    drawn = model.generate(9, inputs=given, keep="*").to_frame()
    assert drawn.email.tolist() == [f"person{number}@example.com" for number in range(1, 10)]


def test_a_file_comes_back_as_rows(model, tmp_path):
    (given := accounts(20)).to_csv(tmp_path / "in.csv", index=False)
    reply = model.denoise(tmp_path / "in.csv", keep="*")
    assert [list(row) for row in reply.outputs] == [NAMES] * 20
    assert model.cluster(tmp_path / "in.csv", keep="*").to_frame()[NAMES].equals(given)


def test_new_rows_have_the_training_files_shape(model):
    table = model.generate(2500, seed=0, keep="*", form="pandas").outputs
    assert list(table.columns) == NAMES
    assert table.number.tolist() == list(range(1, 2501))
    assert table.email.is_unique and table.email.str.endswith("@example.com").all()
    assert table["order id"].tolist()[:2] == ["order-id-1", "order-id-2"]
    assert table.remark.isna().all()
    churn = (table.churn == "Yes").groupby(table.plan == "free").mean()
    np.testing.assert_allclose(churn, [0.1, 0.8], atol=0.08)
    assert np.corrcoef(table.value, table.age)[0, 1] > 0.97
    plain = model.generate(2500, seed=0, form="pandas").outputs
    assert table[plain.columns].equals(plain)


def test_new_rows_go_on_from_those_that_are_skipped(model):
    whole = model.generate(1100, seed=3, keep="*").outputs
    assert model.generate(90, seed=3, skip=1010, keep="*").outputs == whole[1010:]


def test_new_rows_hold_their_condition_and_given_cells(model):
    rows = model.generate(40, condition="No", given={"plan": "free"}, keep=["churn", "email"]).outputs
    assert {(row["churn"], row["plan"]) for row in rows} == {("No", "free")}
    assert list(rows[0]) == ["age", "email", "plan", "model", "spend", "churn", "joined"]
    with pytest.raises(InvalidOption, match="no column 'chrun' to keep; did you mean 'churn'"):
        model.generate(keep="chrun")


def test_new_rows_are_the_same_over_every_interface(store, service, tmp_path):
    rows = store.load("accounts").generate(3, seed=1, keep="*").outputs
    for _ in range(3):  # a seed's rows come to share batches
        assert service.http.post("/generate?model=accounts&count=3&seed=1&keep=*").json()["outputs"] == rows
    reply = service.grpc.Generate(messages.request("accounts", count=3, seed=1, keep=["*"]))
    assert messages.fields(reply)["outputs"] == rows
    command(store, "generate", "accounts", "--count", 3, "--seed", 1, "-o", tmp_path / "new.csv")
    assert as_text((tmp_path / "new.csv").read_bytes()).value.tolist() == [
        f"${row['value']:.2f}" for row in rows
    ]


def test_no_real_identifier_or_rare_label_is_stored(tmp_path):
    table = accounts(200).assign(grade=["rare-grade"] * 3 + ["a", "b"] * 98 + ["a"])
    numbers = np.random.default_rng(0).permutation(200)
    table = table.assign(revenue=numbers, loss=-numbers / 7, token=[f"k{at}" for at in numbers])
    settings = {"label": ["grade", "email"], "ignore": ["revenue", "loss", "token"]}
    train(table, "own", store=(store := Store(tmp_path)), method="pca", **settings)
    text = store.manifest("own").model_dump_json()
    assert "rare-grade" not in text and "corp.org" not in text and "000001-X" not in text
    rows = store.load("own").generate(300, seed=0, keep="*").outputs
    assert {(row["revenue"], row["loss"]) for row in rows} == {(None, None)}
    assert rows[0]["token"] == "token-1"
    assert ({row["grade"] for row in rows}, {row["email"] for row in rows}) == ({"a", "b"}, {None})


def test_images_keep_their_files_and_folders(shared_store, tmp_path):
    for at, image in enumerate(samples.digits(4)):
        (folder := tmp_path / str(at % 2)).mkdir(exist_ok=True)
        (folder / f"{at}.png").write_bytes(samples.png(image))
    model = shared_store.load("digits")
    assert list(model.cluster(tmp_path, keep="*").to_frame().columns) == [
        "file",
        "labels",
        "clusters",
        "distances",
    ]
    assert len(model.cluster(samples.digits(4), keep="*").clusters) == 4
