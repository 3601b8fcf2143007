"""An operation reads any file as the command line does, by its own name, and with its reading options."""

import bz2
import gzip
import io
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest

from latentry.cli.main import run
from latentry.models import Store
from latentry.training import train
from support import samples
from support.packing import zipped
from support.samples import npy, png
from support.service import running_service

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
TABLE = samples.customers(30, seed=1).assign(id=[f"é{at:03}" for at in range(30)])
CSV = TABLE.to_csv(index=False).encode()
DIGITS = samples.digits(6)


def xlsx(start=0, **sheets):
    with pd.ExcelWriter(file := io.BytesIO(), engine="openpyxl") as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False, startrow=start)
    return file.getvalue()


def npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


def post(service, query, content, name=None, content_type="application/octet-stream", accept="*/*"):
    headers = {"content-type": content_type, "accept": accept}
    if name:
        headers["content-disposition"] = f"attachment; filename*=UTF-8''{quote(name)}"
    return service.http.post(query, content=content, headers=headers)


PHOTOS = {f"scans/{'odd' if at % 2 else 'even'}/{at}.png": png(image) for at, image in enumerate(DIGITS)}
FILES = {
    "a.xlsx": ("customers", XLSX, xlsx(2, Notes=pd.DataFrame({"Read me": ["Hello"]}), Data=TABLE)),
    "a.csv.bz2": ("customers", "application/x-bzip2", bz2.compress(CSV)),
    "a.csv.zip": ("customers", "application/zip", zipped({"a.csv": CSV, "__MACOSX/._a.csv": b""})),
    "a.xlsx.zip": ("customers", "application/x-zip-compressed", zipped({"a.xlsx": xlsx(Data=TABLE)})),
    "a.csv": ("customers", "application/vnd.ms-excel", CSV),  # as browsers call it on Windows
    "a.txt": ("customers", "text/plain", TABLE.to_csv(index=False, sep="\t").encode("utf-16")),
    "a.csv.gz": ("customers", "application/x-www-form-urlencoded", gzip.compress(CSV)),  # curl's default
    "a.json": ("customers", "application/x-ndjson", TABLE.to_json(orient="split").encode()),
    "a.parquet": (
        "customers",
        "application/vnd.apache.parquet",
        TABLE.rename(columns=str.upper).to_parquet(),
    ),
    "a.npz": ("readings", "application/x-npz", npz(x=np.asarray(samples.readings(5)))),
    "a.npy.gz": ("readings", "application/gzip", gzip.compress(npy(np.asarray(samples.readings(5))))),
    "scans.zip": ("digits", "application/zip", zipped(PHOTOS | {"scans/notes.txt": b"Hello"})),
    "scans.npz": ("digits", "application/zip", npz(images=DIGITS, digit=np.arange(6), who=list("abcdef"))),
    "scans.npy": ("digits", "application/x-npy", npy(DIGITS[:, None])),
    "café 7.png": ("digits", "image/png", png(DIGITS[0])),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gets_the_command_lines_answer(shared_store, service, tmp_path, name):
    model, media_type, content = FILES[name]
    (tmp_path / name).write_bytes(content)
    words = ["reconstruct", model, tmp_path / name, "--keep", "*", "-o", tmp_path / "out.csv"]
    assert run([*map(str, words), "--store", shared_store.objects.location]) == 0
    expected, query = pd.read_csv(tmp_path / "out.csv"), f"/reconstruct?model={model}&keep=*"
    for reply in (
        post(service, query, content, name, accept="text/csv"),
        post(service, query, content, name, media_type, accept="text/csv"),
        service.http.post(query, files={"file": (name, content)}, headers={"accept": "text/csv"}),
    ):
        assert reply.status_code == 200, reply.text
        pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(reply.content)), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.astype(str).astype("category"),
        TABLE.assign(spend=[f"{at},5" for at in range(30)]),
        TABLE.assign(joined=[f"{at + 1:02}/04/2021" for at in range(30)]).astype({"joined": "category"}),
        TABLE.rename(columns={"age": "Age", "id": " "}),
        TABLE.assign(address=[{"town": "Łódź"}] * 30),
    ],
)
def test_parquet_is_read_the_same_with_and_without_a_name(service, table):
    plain, named = (
        post(service, "/denoise?model=customers&keep=*", table.to_parquet(), name) for name in (None, "a")
    )
    assert (plain.status_code, plain.json()) == (200, named.json())


def test_a_file_with_no_header_is_filled_in_place_under_the_models_names(service):
    content, query = npy(np.asarray(samples.readings(2))), "/denoise?model=readings&keep=*"
    plain, named = (post(service, query, content, name).json() for name in (None, "a.npy"))
    assert (
        named == plain and named["kept_order"] == service.http.get("/layout?model=readings").json()["columns"]
    )


def test_a_named_array_of_ratings_has_a_row_for_each_user(tmp_path):
    train(
        samples.ratings(range(40), range(8), 0.9), "films", store=Store(tmp_path), method="rbm-cf", epochs=1
    )
    with running_service(tmp_path) as service:
        plain, named = (
            post(service, "/encode?model=films", npy(np.full((2, 8), 3.0)), name, "application/x-npy").json()
            for name in (None, "a.npy")
        )
    assert named == plain and len(named["codes"]) == 2


def test_a_result_too_large_for_xlsx_is_sent_to_csv(service):
    reply = service.http.post("/generate?model=digits&count=32000", headers={"accept": XLSX})
    assert reply.status_code == 413 and "download it as CSV, which Excel opens too" in reply.text


def test_a_zip_of_images_keeps_their_names_and_folders(service):
    reply = post(service, "/score?model=digits&keep=*&lines=true", FILES["scans.zip"][2]).json()
    assert reply["kept_order"] == ["file", "labels"]
    assert (reply["file"], reply["labels"]) == (sorted(PHOTOS), ["even"] * 3 + ["odd"] * 3)
    assert reply["warnings"][0].endswith("1 .txt.")


def test_messages_name_the_file(service):
    wrong = TABLE.astype({"age": object})
    wrong.loc[5, "age"] = "old"
    for content in (xlsx(Data=wrong), wrong.to_csv(index=False).encode()):
        named = post(service, "/score?model=customers", content, "Zoë's (2).xlsx")
        assert named.json()["error"].startswith("Line 7 of Zoë's (2).xlsx, column 'age'")
        assert (
            post(service, "/score?model=customers", content).json()["error"].startswith("Line 7 of the body")
        )
    unknown = TABLE[:1].assign(plan="gold").to_csv(index=False)
    (warning,) = post(service, "/score?model=customers", unknown, "new.csv", "text/csv").json()["warnings"]
    assert warning.startswith("Line 2 of new.csv")
    damaged = [("file", ("a.png", png(DIGITS[0]))), ("file", ("b.png", b"junk"))]
    assert "The file b.png is damaged" in service.http.post("/score?model=digits", files=damaged).text
    assert "but a.csv is a table" in post(service, "/score?model=digits", CSV, "a.csv").text
    assert (
        "several files as in a.zip" in post(service, "/score?model=customers", zipped(PHOTOS), "a.zip").text
    )


def test_a_refusal_names_the_option_that_settles_it(service):
    content, query = xlsx(May=TABLE[:20], June=TABLE[20:]), "/score?model=customers&keep=id"
    assert post(service, query, content, "a.xlsx").json() == {
        "error": "The file a.xlsx has tables on the sheets 'May', 'June'; pick one with the option 'sheet'.",
        "code": "ambiguous_file",
    }
    in_form = service.http.post(query, files={"file": ("a.xlsx", content)}, data={"sheet": "June"})
    for reply in (post(service, f"{query}&sheet=June", content), in_form):
        assert reply.json()["id"] == list(TABLE.id[20:])


def test_reading_options_apply_to_a_short_csv_body(service):
    content = "Title\nage;plan;spend;active;joined;clock\n-9;pro;1,234;yes;03/04/2021;n.k.\nSigned: Zoë"
    options = "na=-9&na=n.k.&decimal=,&date_order=day-first&header_line=2&last_line=3&encoding=cp1250"
    read = post(service, f"/encode?model=customers&{options}", content.encode("cp1250"), None, "text/csv")
    row = [None, "pro", 1.234, "yes", "2021-04-03", None]
    assert read.json() == service.http.post("/encode?model=customers", json={"inputs": [row]}).json()


@pytest.mark.parametrize(
    ("option", "content_type", "message"),
    [
        ("decimal=x", "text/csv", "The option 'decimal' cannot be 'x'"),
        ("header_line=99", "text/csv", "There is no line 99 in the body; fix the option 'header_line'."),
        (f"last_line={10**20}", "text/csv", "The option 'last_line' cannot be"),
        ("encoding=a%00", "text/csv", "There is no encoding"),
        ("file_name=a", "text/csv", "There is no option 'file_name'"),
        ("sheet=May", "application/json", "The option 'sheet' is only for a file"),
    ],
)
def test_a_wrong_reading_option_is_refused(service, option, content_type, message):
    content = CSV if content_type == "text/csv" else b'{"inputs": [[1]]}'
    reply = post(service, f"/score?model=customers&{option}", content, None, content_type)
    assert (reply.status_code, reply.json()["error"][: len(message)]) == (422, message)


def test_lines_gives_each_rows_line_first(service):
    query, (header, *rows) = "/score?model=customers&keep=*&lines=true", CSV.splitlines(keepends=True)
    content = b"".join([b"Title\n\n", header, rows[0], b"\n", *rows[1:]])
    reply = post(service, query, content).json()
    assert (reply["kept_order"], reply["line"]) == (["line", *TABLE], [4, *range(6, 35)])
    typed = post(service, query, content, accept="application/vnd.apache.parquet").content
    assert list(pd.read_parquet(io.BytesIO(typed)).line) == reply["line"]
    assert post(service, query, FILES["a.xlsx"][2]).json()["line"] == list(range(4, 34))
    clashing = post(service, query, TABLE.assign(line="A").to_csv(index=False)).json()
    assert (clashing["kept_order"][0], clashing["kept_line"][0], clashing["line"][0]) == ("kept_line", 2, "A")
    assert "line" not in post(service, query, TABLE.to_parquet()).json()
    filled = post(service, query.replace("score", "denoise"), content, accept="text/csv").text
    assert filled.splitlines()[1].startswith("4,")


def test_the_openapi_document_lists_the_reading_options(service):
    parameters = service.http.get("/openapi.json").json()["paths"]["/score"]["post"]["parameters"]
    assert {"na", "sheet", "header_line", "decimal", "lines"} <= {each["name"] for each in parameters}
