"""The client beside the local model: the same types, values, warnings and errors."""

import datetime
import decimal
import json
import shutil

import httpx
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from latentry.api.errors import InvalidInput, LatentryError
from latentry.api.operations import OPERATIONS
from latentry.training import train
from support import samples

ROWS = 100
FULLEST = {
    "reconstruct": {"explain": True},
    "score": {"explain": True},
    "cluster": {"soft": True},
    "denoise": {"only_missing": True},
}
CUSTOMERS = samples.customers(ROWS, seed=1).set_axis(range(500, 500 + ROWS))
RECORDS, READINGS, DIGITS = samples.records(CUSTOMERS), samples.readings(ROWS), samples.digits(ROWS)


def assert_same(remote, local):
    """Assert equal types and close values: a graph may round differently in a batch of another size."""
    assert type(remote) is type(local)
    if isinstance(local, dict):
        assert list(remote) == list(local)
        for key in local:
            assert_same(remote[key], local[key])
    elif isinstance(local, list):
        for pair in zip(remote, local, strict=True):
            assert_same(*pair)
    elif isinstance(local, np.ndarray):
        np.testing.assert_allclose(remote, local, rtol=1e-4, atol=2e-3, strict=True)
        assert remote.flags.writeable
    elif isinstance(local, pd.DataFrame):
        pd.testing.assert_frame_equal(remote, local, rtol=1e-4, atol=1e-4)
    elif isinstance(local, pl.DataFrame | pa.Table):
        assert remote.schema == local.schema
        assert_same(remote.to_pandas(), local.to_pandas())
    else:
        assert remote == local or abs(remote - local) <= 1e-4 * (1 + min(abs(local), 1e4))


def assert_every_operation(client, store, names, inputs, keep=()):
    """Compare each operation once, on the first of these models that has it. Return those that were run."""
    done = set()
    for name in names:
        local, remote = store.load(name), client.model(name)
        for operation in set(store.describe(name)["operations"]) - done:
            options = {"seed": 3} if operation == "generate" else FULLEST.get(operation, {}) | {"keep": keep}
            assert_same(*(model.call(OPERATIONS[operation], inputs, **options) for model in (remote, local)))
            done.add(operation)
    return done


def test_the_clusters_description_matches_the_local_models(admin, store):
    described = store.load("customers").clusters()
    assert admin.model("customers").clusters() == described == admin.clusters("customers")
    assert sum(each["share"] for each in described.clusters) == pytest.approx(1, abs=0.01)


def typed(frame):
    """The customers with narrow, categorical, boolean and zoned column types."""
    return frame.assign(
        age=frame.age.astype("int16"),
        plan=frame.plan.astype("category"),
        active=frame.active == "yes",
        joined=pd.to_datetime(frame.joined, utc=True).dt.tz_convert("Europe/Paris"),
    )


def pythonic(row):
    """A row with cells that JSON has no type for."""
    return row | {
        "age": np.int32(row["age"]),
        "spend": decimal.Decimal(str(row["spend"])) if row["spend"] else float("nan"),
        "joined": datetime.date.fromisoformat(row["joined"]),
        "id": 2**70,
    }


TABLES = {
    "pandas": CUSTOMERS,
    "pandas with types": typed(CUSTOMERS),
    "polars": pl.from_pandas(CUSTOMERS),
    "arrow": pa.table(CUSTOMERS),
    "dicts": RECORDS,
    "dicts of objects": list(map(pythonic, RECORDS)),
    "one dict": RECORDS[0],
    "columns": CUSTOMERS.to_dict("list"),
}


@pytest.mark.parametrize("kind", TABLES)
def test_named_rows_match_the_local_model(client, store, kind):
    done = assert_every_operation(client, store, ["customers", "mixed"], TABLES[kind], keep=["id", "joined"])
    assert done == set(OPERATIONS)


@pytest.mark.parametrize("cell", [None, 7, "7.5"])
def test_dicts_of_numbers_go_by_name(client, store, cell):
    rows = [
        {"id": at} | {f"column_{n}": row[n - 1] for n in (5, 1, 2, 3, 4)}
        for at, row in enumerate(READINGS.tolist())
    ]
    rows[70]["column_2"] = cell
    assert_every_operation(client, store, ["readings"], rows, keep="id")


@pytest.mark.parametrize("cell", [True, np.inf, 10**400], ids=["boolean", "infinite", "huge"])
def test_what_is_no_number_among_dicts_of_numbers_is_refused(client, cell):
    rows = [{f"column_{n}": 1.5 for n in range(1, 6)} for _ in range(ROWS)]
    rows[70]["column_2"] = cell
    with pytest.raises(InvalidInput, match="Row 70, column 'column_2'"):
        client.model("readings").encode(rows)


@pytest.mark.parametrize("kind", [float, int, "float32", "Float64"])
def test_a_frame_of_numbers_goes_by_name_and_keeps_its_types(client, store, kind):
    frame = pd.DataFrame(READINGS, CUSTOMERS.index, range(1, 6)).add_prefix("column_").astype(kind)
    assert_every_operation(client, store, ["readings"], frame.iloc[:, ::-1].assign(note="spare"))


@pytest.mark.parametrize(
    "rows",
    [
        READINGS,
        READINGS.astype(np.float32).T.copy().T,
        READINGS.astype(int),
        READINGS.tolist(),
        list(READINGS),
    ],
    ids=["float64", "float32 by column", "integers", "lists", "arrays"],
)
def test_numbers_match_the_local_model(client, store, rows):
    assert_every_operation(client, store, ["readings"], rows, keep="column_2")


def test_mixed_rows_with_no_names_match_the_local_model(client, store):
    assert_every_operation(client, store, ["customers"], CUSTOMERS[samples.CUSTOMER_COLUMNS].to_numpy())


def write_report(frame, path):
    """Titles, a Western code page, a header in another case, a cell of two lines, and a footnote."""
    table = frame.assign(id=frame.id + "\né").rename(columns={"age": "Age"}).to_csv(index=False, sep="\t")
    path.write_text(f"Customers\n\n{table}\nSource: our books\n", "cp1252")


FILES = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "a.csv.gz": lambda frame, path: frame.to_csv(path, encoding="utf-16"),
    "report.txt": write_report,
    "a.parquet": lambda frame, path: frame.rename(columns={"age": "AGE"}).to_parquet(path),
    "a.arrow": lambda frame, path: frame.to_feather(path, chunksize=70),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.json": lambda frame, path: frame.to_json(path, orient="records", indent=1),
    "wrapped.json": lambda frame, path: frame.to_json(path, orient="table"),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


@pytest.mark.parametrize("name", FILES)
def test_table_files_match_the_local_model(client, store, tmp_path, name):
    FILES[name](CUSTOMERS, tmp_path / name)
    for model, operation in (("customers", "reconstruct"), ("mixed", "predict")):
        remote, local = (
            getattr(each(model), operation)(tmp_path / name, keep="id") for each in (client.model, store.load)
        )
        assert bool(remote.pop("warnings")) == bool(local.pop("warnings"))
        assert_same(remote, local)


def test_files_of_numbers_match_the_local_model(client, store, tmp_path):
    np.save(tmp_path / "a.npy", READINGS)
    assert_every_operation(client, store, ["readings"], str(tmp_path / "a.npy"))
    np.savetxt(tmp_path / "bare.csv", READINGS, delimiter=",")
    assert_same(
        *(each("readings").denoise(tmp_path / "bare.csv").outputs for each in (client.model, store.load))
    )


@pytest.fixture(scope="module")
def dated(store, tmp_path_factory):
    """A model whose training file put the day first, and had decimal points."""
    path = tmp_path_factory.mktemp("dated") / "train.csv"
    frame = samples.customers()[["age", "spend", "joined"]]
    frame.assign(joined=pd.to_datetime(frame.joined).dt.strftime("%d/%m/%Y")).to_csv(path, index=False)
    train(path, "dated", store=store, method="pca", latent=2)
    return "dated"


def test_a_format_that_only_one_chunk_shows_holds_for_all(client, store, dated, tmp_path):
    lines = ["age\tspend\tjoined", *["40\t1,250\t03/04/2021"] * ROWS]
    lines[60] = "40\t12,5\t03/25/2021"
    (tmp_path / "a.tsv").write_text("\n".join(lines))
    remote, local = (
        each(dated).denoise(tmp_path / "a.tsv", only_missing=True) for each in (client.model, store.load)
    )
    assert_same(remote, local)
    assert remote.outputs[0] == remote.outputs[-1] == {"age": 40, "spend": 1.25, "joined": "03/04/2021"}
    march = store.load(dated).encode([{"age": 40, "spend": 1.25, "joined": "2021-03-04"}])
    assert_same(client.model(dated).encode(tmp_path / "a.tsv")[:1], march)


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "frame"])
def test_text_in_a_typed_file_may_be_formatted_otherwise_than_in_training(
    client, store, dated, tmp_path, name
):
    frame = pd.DataFrame({"age": 40, "spend": "12,5", "joined": ["03/25/2021"] * ROWS})
    frame.loc[:45, "joined"] = "03/04/2021"  # more than a chunk, and no date in it shows the order
    (frame.to_parquet if name == "a.parquet" else frame.to_feather)(tmp_path / name)
    inputs = frame if name == "frame" else tmp_path / name
    remote, local = (each(dated).denoise(inputs, only_missing=True) for each in (client.model, store.load))
    assert_same(remote, local)
    first = remote.outputs.iloc[0].to_dict() if name == "frame" else remote.outputs[0]
    assert first == {"age": 40, "spend": "12,5" if name == "frame" else 12.5, "joined": "03/04/2021"}
    march = store.load(dated).encode([{"age": 40, "spend": 12.5, "joined": "2021-03-04"}])
    assert_same(np.array(client.model(dated).encode(inputs))[:1], march)


def test_a_header_of_two_lines_holds_for_every_chunk(client, store, dated, tmp_path):
    rows = [f"{age},{age}.5,2021-03-04,{-age}" for age in range(ROWS)]
    (tmp_path / "a.csv").write_text("\n".join(["Our customers", "", "age,,joined,", ",spend,,id", *rows]))
    assert_same(*(each(dated).cluster(tmp_path / "a.csv") for each in (client.model, store.load)))


def test_a_chunk_of_a_file_with_no_header_loses_no_row(client, store, tmp_path):
    """Alone, a line of even steps would be taken for a header."""
    rows = READINGS.round(1)
    rows[10::10] = [1, 2, 3, 4, 5]
    np.savetxt(tmp_path / "bare.csv", rows, "%g", delimiter=",")
    remote, local = (each("readings").cluster(tmp_path / "bare.csv") for each in (client.model, store.load))
    assert_same(remote["distances"], local["distances"])
    (warning,) = remote["warnings"]
    assert warning.startswith("Line 1 looks like data") and "--" not in warning  # A request takes no flags.


def test_a_key_that_a_whole_chunk_lacks_is_a_missing_value(client, store, tmp_path):
    rows = [
        {key: cell for key, cell in row.items() if at < 5 or key != "spend"} for at, row in enumerate(RECORDS)
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert_same(*(each("customers").cluster(tmp_path / "a.jsonl") for each in (client.model, store.load)))


def test_nested_records_are_read_alike_however_they_are_sent(client, service, store, tmp_path):
    rows = [{"at": [at / 2, at % 7], "air": {"id": f"s{at}", "temp": at % 9 / 4}} for at in range(ROWS)]
    (path := tmp_path / "reply.json").write_text(json.dumps({"count": ROWS, "features": rows}))
    pd.DataFrame(rows).to_parquet(tmp_path / "a.parquet")
    train(path, "nested", store=store, method="pca", latent=2)
    remote, local = client.model("nested"), store.load("nested")
    for inputs in (path, tmp_path / "a.parquet", rows, pd.DataFrame(rows)):
        assert_same(remote.cluster(inputs, keep="air.id"), local.cluster(inputs, keep="air.id"))
        np.testing.assert_allclose(np.array(remote.encode(inputs)), np.array(local.encode(rows)), atol=1e-4)
    reply = httpx.post(
        f"{service.url}/encode?model=nested",
        json={"count": 9, "features": rows[:9]},
        headers={"authorization": "Bearer operator"},
    )
    np.testing.assert_allclose(reply.json()["codes"], local.encode(rows[:9]), atol=1e-4)


def test_a_workbook_is_sent_as_the_model_learned_its_cells(client, store, tmp_path):
    lines = [f"{at * 3}%,0{2134 + at % 3},{at}:25:09" for at in range(ROWS)]
    (tmp_path / "a.csv").write_text("\n".join(["share,zip,took", *lines]))
    train(tmp_path / "a.csv", "shown", store=store, method="pca", latent=2)
    book = openpyxl.Workbook()
    book.active.append(["Share", "zip", "took"])
    for at in range(ROWS):
        book.active.append([at * 0.03, 2134 + at % 3, datetime.timedelta(hours=at, seconds=1509)])
        for cell, code in zip(book.active[at + 2], ["0%", "00000", "[h]:mm:ss"], strict=True):
            cell.number_format = code
    book.save(tmp_path / "a.xlsx")
    assert_same(
        client.model("shown").encode(tmp_path / "a.xlsx"), store.load("shown").encode(tmp_path / "a.csv")
    )


def rotated(pixels):
    """An image with an EXIF orientation."""
    image = Image.fromarray(pixels)
    image.getexif()[0x0112] = 6
    return image


PICTURES = [Image.fromarray(pixels).resize((11, 9)) for pixels in DIGITS]
IMAGES = {
    "bytes": DIGITS,
    "flat floats": DIGITS.reshape(ROWS, -1).astype(float),
    "missing": np.where(DIGITS == 255, np.nan, DIGITS),
    "lists": DIGITS.tolist(),
    "pictures": PICTURES,
    "other modes": [
        *(PICTURES[0].convert(mode) for mode in ("1", "P", "RGBA", "CMYK", "YCbCr", "F", "I", "I;16")),
        rotated(DIGITS[1]),
    ],
    "one picture": PICTURES[0],
    "files": list(map(samples.png, DIGITS)),
    "frame": pd.DataFrame(DIGITS.reshape(ROWS, -1), index=CUSTOMERS.index),
}


@pytest.mark.parametrize("kind", IMAGES)
def test_images_match_the_local_model(client, store, kind):
    assert_every_operation(
        client, store, ["digits"] if kind == "missing" else ["digits", "tiered"], IMAGES[kind]
    )


@pytest.fixture
def album(tmp_path):
    """A folder of PNG and JPEG files, in three subfolders."""
    for at, picture in enumerate(PICTURES):
        (tmp_path / "album" / str(at % 3)).mkdir(parents=True, exist_ok=True)
        picture.save(tmp_path / "album" / str(at % 3) / f"{at:02}.{'jpg' if at % 2 else 'png'}")
    return tmp_path / "album"


def test_image_files_match_the_local_model(client, store, album, tmp_path):
    np.savez(tmp_path / "a.npz", images=DIGITS[:, None], labels=np.arange(ROWS))
    for inputs, keep in (
        (album, ["file", "labels"]),
        (shutil.make_archive(album, "zip", album), "file"),
        (album / "0/00.png", ()),
        ([album / "0/00.png", str(album / "1/01.jpg")], ()),
        (tmp_path / "a.npz", "labels"),
    ):
        assert assert_every_operation(client, store, ["digits", "tiered"], inputs, keep) == set(OPERATIONS)


@settings(max_examples=15)
@given(count=st.integers(1, 130), like=st.sampled_from([0, 1, 7, 60]), skip=st.sampled_from([0, 1000, 2**40]))
def test_a_seed_gives_the_same_rows_past_the_limit_of_a_request(client, store, count, like, skip):
    options = {"count": count, "seed": 2**40, "skip": skip, "inputs": READINGS[:like] if like else None}
    assert_same(
        *(each("readings").call(OPERATIONS["generate"], **options) for each in (client.model, store.load))
    )


def test_generating_from_nothing_a_class_or_codes_matches_the_local_model(client, store):
    codes = store.load("customers").encode(CUSTOMERS)
    for name, options in (
        ("digits", {"count": 1100, "seed": 0}),
        ("customers", {"seed": 0}),
        ("customers", {"count": 50, "seed": 0, "condition": "north"}),
        ("customers", {"count": 130, "seed": 0, "inputs": CUSTOMERS}),
        ("customers", {"codes": codes, "count": ROWS}),
    ):
        assert_same(client.model(name).generate(**options), store.load(name).generate(**options))
    assert len(np.unique(client.model("digits").generate(80).outputs, axis=0)) == 80


def test_a_late_chunk_may_widen_a_column_and_its_warning_counts_from_the_start(client, store):
    frame = CUSTOMERS.assign(plan=[*CUSTOMERS.plan[:50], *["porr"] * 50], age=[*[41.0] * 99, 41.5])
    remote, local = (
        each("customers").denoise(frame, only_missing=True) for each in (client.model, store.load)
    )
    assert_same(remote, local)
    assert [warning[:7] for warning in remote.warnings] == ["Row 50,"]
    with pytest.warns(UserWarning, match="porr"):
        client.model("customers").encode(frame)


def test_errors_count_rows_and_lines_from_the_start_of_the_input(client, store, album, tmp_path):
    faulty = CUSTOMERS.assign(age=[*map(str, CUSTOMERS.age[:-1]), "old"])
    for name, write in FILES.items():
        write(faulty, tmp_path / name)
    (album / "2/98.png").write_bytes(b"torn")
    for model, inputs in (
        ("customers", faulty),
        ("customers", CUSTOMERS.drop(columns="age").assign(agee=1)),
        ("customers", [*RECORDS, RECORDS[0] | {"spend": float("inf")}]),
        ("customers", [*RECORDS, {"age": 1}]),
        ("customers", []),
        ("customers", None),
        ("customers", tmp_path / "absent.csv"),
        *(("customers", tmp_path / name) for name in FILES),
        ("readings", np.r_[READINGS, [[np.inf] * 5]]),
        ("readings", READINGS[:, :4]),
        ("digits", np.r_[DIGITS, DIGITS[:1] / 255]),
        ("digits", album),
    ):
        with pytest.raises(LatentryError) as local:
            store.load(model).cluster(inputs)
        with pytest.raises(local.type) as remote:
            client.model(model).cluster(inputs)
        assert str(remote.value) == str(local.value)


def test_what_holds_no_rows_for_the_model_is_refused(client, album, tmp_path):
    CUSTOMERS[:0].to_csv(tmp_path / "empty.csv")
    CUSTOMERS[:0].to_parquet(tmp_path / "empty.parquet")
    for inputs in (
        album,
        CUSTOMERS[:0],
        READINGS[:0],
        READINGS[0],
        3,
        *tmp_path.glob("empty.*"),
        {"age": [1], "plan": []},
    ):
        with pytest.raises(InvalidInput):
            client.model("customers").encode(inputs)
    with pytest.raises(InvalidInput, match="takes images"):
        client.model("digits").encode(tmp_path / "empty.csv")
    with pytest.raises(InvalidInput, match="rows of 2 numbers"):
        client.model("readings").generate(codes=[[1, 2], [3]])


def test_kept_nanoseconds_come_back_as_from_a_local_model(client, store):
    frame = CUSTOMERS[:2].assign(seen=np.array([1704465906123456789, 0], "M8[ns]"))
    local, remote = (
        m.cluster(frame, keep="seen") for m in (store.load("customers"), client.model("customers"))
    )
    assert remote.seen == local.seen and local.seen[0].endswith("06.123456789")


def test_a_file_that_is_sent_in_chunks_is_warned_of_a_doubtful_mark(client, tmp_path):
    spend = [f"1.{201 + at}" for at in range(ROWS)]  # more rows than one request takes
    CUSTOMERS.assign(spend=spend).to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.warns(UserWarning, match=r"'spend': '1\.\d+' is read as 1\.\d+ and not") as caught:
        assert len(client.model("customers").encode(path)) == ROWS
    assert not any("--" in str(warning.message) for warning in caught)
