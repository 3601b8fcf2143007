"""What `denoise` changes in a table and says that it changed, and `generate`'s blanks, in every interface."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from latentry.api import Client
from latentry.api.errors import InvalidInput, InvalidOption
from latentry.api.frames import write_stream
from latentry.api.layout import ARROW
from latentry.api.stubs import latentry_pb2 as pb
from latentry.cli.main import run
from latentry.models import Store
from latentry.models.manifest import RuleSummary
from latentry.training import train
from support import messages, samples
from support.scripted import LEAVE_BLANK, OVERFLOW, REPAIR, publish_scripted
from support.service import running_service

pytestmark = pytest.mark.xdist_group("changed")

SOUND = {
    "fee": "$154.9",
    "size": "1e3",
    "count": "007",
    "plan": "gold",
    "paid": "maybe",
    "children": "2",
    "day": "31/12/2024",
    "at": "2024-01-05T24:00:00+05:30",
    "booked_date": "20240105",
    "took": "90 min",
    "volume": "24.591K",
}
GAPS = dict.fromkeys(["fee", "plan", "paid", "children", "day", "at", "booked_date", "took"], "")
ROWS = [SOUND, SOUND | GAPS, SOUND | GAPS | {"count": str(LEAVE_BLANK)}, SOUND | {"count": str(REPAIR)}]
CHANGED = [[], list(GAPS), [], [name for name in SOUND if name != "count"]]
NUMBERS = ["key", "changed", "=price"]
RULES = [
    RuleSummary(text="at is after day", share=0.9996, columns=("at", "day")),
    *(RuleSummary(text=f"{name} is never negative", share=1, columns=(name,)) for name in SOUND),
]
COUNTS = pytest.mark.parametrize("count", [1, 400])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("changed"), np.random.default_rng(0)
    store, orders = Store(folder / "store"), samples.orders(200)[list(SOUND)]
    numbers = pd.DataFrame(random.normal(5, 1, (200, 3)), columns=NUMBERS)
    for name, frame, key in (("orders", orders, "count"), ("numbers", numbers, "key")):
        frame.to_csv(folder / "rows.csv", index=False)
        train(folder / "rows.csv", f"plain-{name}", store=store, method="pca", latent=2, clusters=2)
        version = publish_scripted(store, f"plain-{name}", name, key, rules=tuple(RULES)).version
        store.promote(name, version)
    return store


@pytest.fixture(scope="module")
def service(store):
    with running_service(store.objects.location) as running:
        yield running


@pytest.fixture(scope="module", params=["local", "client"])
def load(request, store, service):
    with Client(service.url) as client:
        yield store.load if request.param == "local" else client.model


def post(service, url, accept="application/json", text=None, **request):
    headers = {"accept": accept} | ({"content-type": "text/csv"} if text else {})
    return service.http.post(url, headers=headers, content=text, **request).raise_for_status()


def as_csv(rows):
    return pd.DataFrame(rows).to_csv(index=False)


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def assert_only_the_changed_differ(outputs, changed, count=1):
    assert changed == CHANGED * count
    for row, output, names in zip(ROWS * count, outputs, changed, strict=True):
        assert [
            name for name in row if (output[name] if output[name] is not None else "") != row[name]
        ] == names


@COUNTS
def test_json_and_csv_name_the_filled_and_repaired_cells_and_keep_the_others(service, count):
    reply = post(service, "/denoise?model=orders", json={"inputs": ROWS * count}).json()
    assert_only_the_changed_differ(reply["outputs"], reply["changed"], count)

    lines = read_csv(post(service, "/denoise?model=orders", "text/csv", as_csv(ROWS * count)).text)
    assert list(lines[0]) == [*SOUND, "changed"]
    changed = [line["changed"].split(";") if line["changed"] else [] for line in lines]
    assert_only_the_changed_differ(lines, changed, count)


@COUNTS
def test_arrow_and_parquet_have_a_list_of_names(service, count):
    body = bytes(write_stream(pa.Table.from_pylist(ROWS * count)))
    for accept, read in (
        (ARROW, lambda content: pa.ipc.open_stream(content).read_all()),
        ("application/vnd.apache.parquet", lambda content: parquet.read_table(io.BytesIO(content))),
    ):
        headers = {"content-type": ARROW, "accept": accept}
        table = read(service.http.post("/denoise?model=orders", content=body, headers=headers).content)
        assert table["changed"].type == pa.list_(pa.string())
        assert_only_the_changed_differ(table.to_pylist(), table["changed"].to_pylist(), count)


@COUNTS
def test_grpc_and_python_name_them_too(service, load, count):
    reply = messages.fields(service.grpc.Denoise(messages.request("orders", ROWS * count)))
    assert_only_the_changed_differ(reply["outputs"], reply["changed"], count)

    reply = load("orders").denoise(ROWS * count)
    assert_only_the_changed_differ(reply.outputs, reply.changed, count)
    reply = load("orders").denoise(pd.DataFrame(ROWS * count))
    outputs = reply.outputs.fillna("").to_dict("records")
    assert_only_the_changed_differ(outputs, reply.changed, count)


def test_grpc_columns_of_texts_come_back_as_the_same_values_in_their_kinds_lists(service):
    inputs = messages.columns(**{name: [cell] for name, cell in SOUND.items()})
    (row,) = messages.rows_of(service.grpc.Denoise(messages.request("orders", inputs)).outputs.columns)
    assert row == SOUND | {"fee": 154.9, "size": 1000, "count": 7, "children": 2, "volume": 24591}


def test_open_inference_gives_names_beside_json_rows_and_a_mask_beside_a_tensor(service):
    def infer(model, datatype, data):
        tensor = {"name": "inputs", "datatype": datatype, "shape": np.shape(data), "data": data}
        body = {"inputs": [tensor], "parameters": {"operation": "denoise"}}
        return post(service, f"/v2/models/{model}/infer", json=body).json()["outputs"]

    fields = infer("orders", "BYTES", list(map(json.dumps, ROWS)))
    assert_only_the_changed_differ(*(list(map(json.loads, field["data"])) for field in fields))
    _, changed = infer("numbers", "FP64", [[1, None, 2]])
    assert (changed["datatype"], changed["shape"], changed["data"]) == ("BOOL", [1, 3], [False, True, False])


def test_the_command_writes_json_lines_that_are_still_a_table(store, tmp_path):
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    files = [str(tmp_path / "rows.jsonl"), "-o", str(tmp_path / "clean.jsonl")]
    assert run(["denoise", "orders", *files, "--store", store.objects.location]) == 0

    lines = list(map(json.loads, (tmp_path / "clean.jsonl").read_text().splitlines()))
    assert_only_the_changed_differ(lines, [line["changed"] for line in lines])


def test_only_missing_repairs_nothing_and_adds_no_column_to_a_file(service):
    url = "/denoise?model=orders&only_missing"
    assert post(service, url, json={"inputs": ROWS}).json()["changed"] == [[], list(GAPS), [], []]
    lines = read_csv(post(service, url, "text/csv", as_csv(ROWS)).text)
    assert [lines[0], *lines[2:]] == [ROWS[0], *ROWS[2:]]


def test_smooth_rebuilds_every_cell_and_conflicts_with_only_missing(service, load):
    reply = load("orders").denoise(ROWS, smooth=True)
    assert "changed" not in reply
    assert reply.outputs == load("orders").generate(len(ROWS), gaps=False).outputs
    over_grpc = messages.fields(service.grpc.Denoise(messages.request("orders", ROWS, smooth=True)))
    assert over_grpc == {"outputs": reply.outputs}
    with pytest.raises(InvalidOption, match="give one of the two"):
        load("orders").denoise(ROWS, smooth=True, only_missing=True)


def test_a_repaired_cell_is_written_in_the_style_of_its_file(service, load):
    typical = load("numbers").generate(gaps=False).outputs[0]["changed"]
    text = f"key;changed;=price\n{REPAIR};1,5;2,5\n1,25;3,5;4,5\n"
    repaired, sound = read_csv(post(service, "/denoise?model=numbers", "text/csv", text).text)
    assert (repaired["changed"], sound["changed"]) == (str(typical).replace(".", ","), "3,5")


def test_a_column_of_the_users_called_changed_keeps_its_cells(service):
    url, rows = "/denoise?model=numbers", [{"key": 1, "changed": 2.5, "=price": None}]
    (line,) = read_csv(post(service, url, "text/csv", json={"inputs": rows}).text)
    assert (line["changed"], line["reply_changed"]) == ("2.5", "'=price")
    line = post(service, url, "application/x-ndjson", json={"inputs": rows}).json()
    assert (line["changed"], line["reply_changed"]) == (2.5, ["=price"])
    reply = post(service, f"{url}&keep=changed", json={"inputs": rows}).json()
    assert (reply["kept_changed"], reply["changed"]) == ([2.5], [["=price"]])


_TEXTS = st.sampled_from(["7", "7.0", "7.50", "-0.125", "1E3", "2e-2", "9007199254740993"])


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from(["1", "2.0", str(REPAIR)]), _TEXTS, _TEXTS), min_size=1, max_size=4),
    st.sampled_from([1, 100, 1300]),
    st.sampled_from([",", " ,\r\n "]),
)
def test_rows_of_plain_numbers_come_back_as_their_own_text(service, store, rows, count, comma):
    typical = store.load("numbers").generate(gaps=False, form="array").outputs[0].tolist()
    expected = [(row[0], *map(repr, typical[1:])) if row[0] == str(REPAIR) else row for row in rows] * count
    body = (
        '{"inputs": [' + comma.join(f"[{comma.join(row)}]" for row in rows * count) + '], "model": "numbers"}'
    )
    outputs = service.http.post("/denoise", content=body).json()["outputs"]
    assert repr(outputs) == repr([list(map(json.loads, row)) for row in expected])

    text = "\r\n".join(map(",".join, [NUMBERS, *rows * count]))
    lines = post(service, "/denoise?model=numbers", "text/csv", text).text.splitlines()[1:]
    numbers = [tuple(cell.removesuffix(".0") for cell in row) for row in expected]
    assert [tuple(cell.removesuffix(".0") for cell in line.split(",")[:3]) for line in lines] == numbers
    assert all(
        line.startswith(",".join(row))
        for line, row in zip(lines, rows, strict=False)
        if row[0] != str(REPAIR)
    )


@COUNTS
@pytest.mark.parametrize("line", ["{}", "{0[0]}a,{0},b{0[0]}"])
def test_the_gaps_in_lines_of_plain_numbers_are_filled_or_left(service, store, count, line):
    typical = store.load("numbers").generate(gaps=False).outputs[0]["changed"]
    text = "\n".join(
        map(line.format, [",".join(NUMBERS), *["1,,2.50", "3,4,5", f"{LEAVE_BLANK},,7"] * count])
    )
    lines = post(service, "/denoise?model=numbers", "text/csv", text).text.splitlines()[1:]
    assert lines == [f'1,{typical},2.50,"changed"', "3,4,5,", f"{LEAVE_BLANK},,7,"] * count


def test_a_blank_is_let_through_and_an_overflow_is_not(load):
    model = load("numbers")
    np.testing.assert_array_equal(
        model.denoise(np.array([[LEAVE_BLANK, np.nan, 1]])).outputs, [[LEAVE_BLANK, np.nan, 1]]
    )
    assert model.denoise([[float(LEAVE_BLANK), None, 1.0]]).outputs == [[LEAVE_BLANK, None, 1]]
    with pytest.raises(InvalidInput, match="finite results"):
        model.denoise(np.array([[OVERFLOW, np.nan, 1]]))


def test_a_blank_row_of_one_column_is_not_an_empty_line(tmp_path, capsys):
    train(samples.readings()[:, :1], "plain", store=(store := Store(tmp_path)), method="pca", clusters=2)
    version = publish_scripted(store, "plain", "one", "column_1").reference
    assert run(["generate", version, "--count=30", "--seed=0", "--store", str(tmp_path)]) == 0
    frame = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert len(frame) == 30 and frame.column_1.isna().any()


def test_a_frames_column_of_nothing_is_filled_in_the_type_of_its_kind(load):
    model = load("orders")
    filled = model.denoise(pd.DataFrame([SOUND]).assign(size=None, children=None)).outputs
    made = model.generate(form="pandas", gaps=False).outputs
    pd.testing.assert_frame_equal(filled[["size", "children"]], made[["size", "children"]])


def test_a_typed_frame_keeps_its_blanks(load):
    frame = pd.DataFrame([SOUND] * 2).assign(
        count=LEAVE_BLANK,
        paid=pd.array([True, None]),
        children=pd.array([1, None]),
        took=pd.to_timedelta(["1h", None]),
    )
    for outputs in (
        load("orders").denoise(frame).outputs,
        load("orders").generate(40, inputs=frame, seed=0).outputs,
    ):
        assert outputs[["paid", "children", "took"]].isna().any().all()


@pytest.mark.parametrize("model", ["orders", "numbers"])
@pytest.mark.parametrize("count", [1, 1100])
def test_every_format_has_the_same_blanks(service, load, model, count):
    url, request = f"/generate?model={model}&seed=5&count={count}", {"seed": 5, "count": count}
    rows = post(service, url).json()["outputs"]
    blanks = pd.DataFrame(rows).isna().to_numpy()
    assert blanks.any(axis=0).all() or count == 1

    def over_grpc(form):
        return service.grpc.Generate(messages.request(model, form=form, **request)).outputs

    tables = [
        pa.ipc.open_stream(post(service, url, ARROW).content).read_all(),
        pa.ipc.open_stream(over_grpc(pb.FORM_ARROW).arrow).read_all(),
        load(model).generate(form="arrow", **request).outputs,
        load(model).generate(form="polars", **request).outputs.to_arrow(),
    ]
    for others in (*(table.to_pylist() for table in tables), load(model).generate(**request).outputs):
        np.testing.assert_array_equal([[cell is None for cell in row.values()] for row in others], blanks)
    for others in (
        read_csv(post(service, url, "text/csv").text),
        messages.rows_of(over_grpc(pb.FORM_COLUMNS).columns),
    ):
        np.testing.assert_array_equal(
            [[cell == "" or cell != cell for cell in row.values()] for row in others], blanks
        )
    np.testing.assert_array_equal(load(model).generate(form="pandas", **request).outputs.isna(), blanks)
    if model == "numbers":
        array = np.load(io.BytesIO(post(service, url, "application/x-npy").content))
        np.testing.assert_array_equal(np.isnan(array), blanks)


def test_without_gaps_there_are_none_even_beside_requests_that_want_them(service, store, load, capsys):
    model = store.load("orders")
    expected = {gaps: model.generate(3, seed=1, gaps=gaps).outputs for gaps in (True, False)}
    assert pd.DataFrame(expected[True]).isna().any(axis=None)
    assert pd.DataFrame(expected[False]).notna().all(axis=None)

    def generate(gaps):
        return post(
            service, "/generate", json={"model": "orders", "count": 3, "seed": 1, "gaps": gaps}
        ).json()

    with ThreadPoolExecutor(8) as pool:
        assert [reply["outputs"] for reply in pool.map(generate, [True, False] * 20)] == [
            *expected.values()
        ] * 20
    assert load("orders").generate(3, inputs=[SOUND], gaps=False).outputs == expected[False]
    assert messages.fields(service.grpc.Generate(messages.request("orders", count=3, gaps=False))) == {
        "outputs": expected[False]
    }
    assert (
        run(
            [
                "generate",
                "orders",
                "--count=3",
                "--no-gaps",
                "--format=json",
                "--store",
                store.objects.location,
            ]
        )
        == 0
    )
    assert json.loads(capsys.readouterr().out)["outputs"] == expected[False]


def test_a_models_rules_are_listed(service, store, capsys):
    listed = [rule.model_dump(mode="json") for rule in RULES]
    assert service.http.get("/models/orders").json()["rules"] == listed
    rules = service.grpc.GetModel(pb.ModelRequest(name="orders")).rules
    assert [{"text": each.text, "share": each.share, "columns": each.columns} for each in rules] == listed

    assert run(["show", "orders", "--store", store.objects.location]) == 0
    shown = capsys.readouterr().out
    assert " 99.9%  at is after day" in shown and "100.0%  fee is never negative" in shown
    assert "and 3 more" in shown and "volume is never" not in shown
