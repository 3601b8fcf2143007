"""A text column is an input by its n-grams, and no operation gives back a training text."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from latentry.api import Client
from latentry.api.errors import InvalidInput, InvalidOption
from latentry.data.readers.options import ReadOptions
from latentry.data.readers.training_set import load_dataset
from latentry.metrics.embeddings import nearest_neighbours
from latentry.models import Store
from latentry.models.manifest import REPORT_ROWS
from latentry.training import train
from support import messages, samples
from support.reports import checked_report
from support.service import running_service

pytestmark = pytest.mark.xdist_group("text")

KINDS = {"title": "text", "note": "text"}
FRESH = samples.staff(60, seed=1)
ROWS = FRESH.astype(object).where(FRESH.notna(), None).to_dict("records")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("text"))
    train(samples.staff(), "staff", store=store, kind=KINDS)
    return store


@pytest.fixture(scope="module")
def model(store):
    return store.load("staff")


@pytest.fixture(scope="module")
def service(store):
    with running_service(store.objects.location) as running:
        yield running


def test_every_interface_gives_the_same_codes(model, service, tmp_path):
    codes, file = model.encode(ROWS), tmp_path / "staff.csv"
    FRESH.to_csv(file, index=False)
    FRESH.to_excel(tmp_path / "staff.xlsx", index=False)
    as_csv = {"content": file.read_bytes(), "headers": {"content-type": "text/csv"}}
    with Client(service.url) as client:
        others = [
            *map(model.encode, (FRESH, pl.from_pandas(FRESH), file, tmp_path / "staff.xlsx")),
            np.concatenate([model.encode([list(row.values())]) for row in ROWS]),
            *map(client.model("staff").encode, (ROWS, FRESH, file)),
            service.http.post("/encode", json={"model": "staff", "inputs": ROWS}).json()["codes"],
            service.http.post("/encode?model=staff", **as_csv).json()["codes"],
            messages.fields(service.grpc.Encode(messages.request("staff", ROWS)))["codes"],
        ]
    for other in others:
        np.testing.assert_allclose(np.asarray(other), codes, atol=1e-5)


def test_equal_titles_share_their_numbers_of_the_code(model):
    one, other = model.encode([ROWS[0], ROWS[1] | {"title": ROWS[0]["title"]}])
    assert len(one) == 32
    assert 10 <= np.isclose(one, other, atol=1e-6).sum() < 32


def test_a_gap_is_filled_from_the_words(model):
    rows = [
        {"title": f"{title.upper()} III", "pay": None, "site": "east", "note": None}
        for title in samples.TITLES
    ]
    reply = model.denoise(rows)
    np.testing.assert_allclose([row["pay"] for row in reply.outputs], list(samples.TITLES.values()), atol=8)
    assert reply.changed == [["pay"]] * len(rows)
    assert [row | {"pay": None} for row in reply.outputs] == rows


def test_words_that_do_not_fit_their_row_are_anomalies(model):
    assert (model.score(ROWS).anomaly_scores > 1).mean() < 0.1
    guard = {"title": "Crossing Guard", "pay": 20.0, "site": "east", "note": None}
    reply = model.score([guard, guard | {"pay": 110.0}, guard | {"title": "qzxv wkjj"}], explain=True)
    assert list(reply.anomaly_scores > 1) == [False, True, True]
    assert reply.reasons[2][0] == {"column": "title", "value": "qzxv wkjj", "expected": None, "rule": None}


@pytest.mark.parametrize("count", [3, 60])
def test_a_reply_has_only_the_callers_own_text(model, count):
    texts = [{name: row[name] for name in KINDS} for row in ROWS[:count]]
    for reply in (model.reconstruct(ROWS[:count]), model.denoise(ROWS[:count], smooth=True)):
        assert [{name: row[name] for name in KINDS} for row in reply.outputs] == texts
    assert model.reconstruct(FRESH[:count]).outputs.title.tolist() == FRESH.title[:count].tolist()
    for options in ({}, {"gaps": False}, {"inputs": ROWS}, {"keep": "*"}):
        assert {row[name] for row in model.generate(count, **options).outputs for name in KINDS} == {None}


def test_new_rows_fit_a_given_text(model):
    rows = model.generate(50, seed=0, given={"title": "Crossing Guard II"}).outputs
    assert {row["title"] for row in rows} == {"Crossing Guard II"}
    assert abs(np.median([row["pay"] for row in rows]) - 20) < 5


def test_training_text_is_stored_only_for_the_report(store):
    manifest, page = store.manifest("staff"), checked_report(store, "staff")
    files = store.files(manifest) | {"manifest": manifest.model_dump_json().encode()}
    has_text = [name for name, content in files.items() if b"zebra" in content or b"Librarian" in content]
    assert has_text == [REPORT_ROWS]
    oddest = page.sections["anomalies"].block("The oddest rows").table()
    titles = samples.staff().title
    assert all(row["title"].text == titles[int(row["Row"].text)] for row in oddest)


@pytest.mark.parametrize("media", ["text/csv", "application/vnd.apache.parquet"])
def test_text_comes_back_in_a_file(service, media):
    headers = {"content-type": "text/csv", "accept": media}
    read = pd.read_csv if media == "text/csv" else pd.read_parquet
    for path in ("/denoise?model=staff&explain", "/reconstruct?model=staff"):
        reply = service.http.post(path, content=FRESH.to_csv(index=False), headers=headers)
        assert read(io.BytesIO(reply.content))[list(KINDS)].fillna("").equals(FRESH[list(KINDS)].fillna(""))
    drawn = service.http.post("/generate?model=staff&count=30", headers={"accept": media})
    assert read(io.BytesIO(drawn.content)).title.isna().all()


def test_a_line_with_only_text_is_a_row_and_a_total_is_not(model, tmp_path):
    lines = ["title,pay,site,note", "Bus Operator,44,east,Fine", "Guard: nights,,,", "Librarian,70,west,Fine"]
    (file := tmp_path / "few.csv").write_text("\n".join(lines))
    assert model.cluster(file, keep="title").title == ["Bus Operator", "Guard: nights", "Librarian"]
    file.write_text("\n".join([*lines[:2], lines[3], lines[1], "Total,158,,"]))
    assert len(model.encode(file, keep="title").title) == 3


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize("notes", [[1984, 7], ["None", "n/a"]])
def test_a_text_comes_back_whatever_it_looks_like(model, service, tmp_path, notes, count):
    given = pd.concat([FRESH[:2].assign(note=notes)] * count, ignore_index=True)
    given.to_parquet(tmp_path / "in.parquet")
    given.to_csv(tmp_path / "in.csv", index=False)
    rows = given.to_dict("records")
    for inputs in (rows, tmp_path / "in.parquet", tmp_path / "in.csv"):
        for reply in (model.denoise(inputs), model.reconstruct(inputs)):
            assert [str(row["note"]) for row in reply.outputs] == list(map(str, notes)) * count
    for media, read in {"text/csv": pd.read_csv, "application/vnd.apache.parquet": pd.read_parquet}.items():
        reply = service.http.post("/denoise?model=staff", json={"inputs": rows}, headers={"accept": media})
        table = read(io.BytesIO(reply.content), **{"keep_default_na": False} if media == "text/csv" else {})
        assert table.note.astype(str).tolist() == list(map(str, notes)) * count


def test_a_drawn_label_fits_a_given_text(tmp_path):
    table = samples.staff(400)[["title", "site", "pay"]]
    train(table, "pay", store=(store := Store(tmp_path)), kind={"title": "text"}, label="pay", epochs=30)
    for title in ("Crossing Guard", "Information Technology Specialist"):
        rows = store.load("pay").generate(100, seed=0, given={"title": title}, keep="*").outputs
        assert abs(np.median([row["pay"] for row in rows]) - samples.TITLES[title]) < 8


def test_a_retrain_that_gains_or_loses_text_chooses_its_size_again(tmp_path):
    store, table = Store(tmp_path), samples.staff(200).assign(age=np.arange(200) % 40)
    sizes = []
    for settings in ({"method": "pca"}, {"kind": {"note": "text"}}, {"ignore": "note"}):
        version = train(table, "staff", store=store, promote="always", **settings).version
        sizes.append(store.manifest(f"staff@{version}").options["latent"])
    assert sizes[0] == sizes[2] < sizes[1] == 32


def test_a_list_is_no_text(model):
    with pytest.raises(InvalidInput, match=r"Row 0, column 'title'.* is not text"):
        model.encode([ROWS[0] | {"title": ["Bus"]}])


def test_a_retrain_keeps_the_codes(store, tmp_path):
    from latentry.models.copying import copy_version

    copy_version(store, "staff", own := Store(tmp_path))
    outcome = train(samples.staff(seed=2), "staff", store=own)
    assert outcome.promoted, outcome.reason
    before, after = (own.load(f"staff@{version}").encode(ROWS) for version in (1, 2))
    assert np.square(after - before).mean() < 0.05 * before.var(axis=0).mean()


@pytest.mark.parametrize("method", ["pca", "vae", "som"])
def test_a_table_of_names_alone_finds_misspelt_ones(method, tmp_path):
    random = np.random.default_rng(0)
    syllables = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
    names = list({" ".join("".join(random.choice(syllables, 3)) for _ in range(2)): 0 for _ in range(400)})
    options = {"epochs": 100} if method == "vae" else {}
    train(
        pd.DataFrame({"name": names}),
        "names",
        store=(store := Store(tmp_path)),
        method=method,
        kind={"name": "text"},
        **options,
    )
    codes, misspelt = (
        store.load("names").encode({"name": own}) for own in (names, [name[1:] for name in names])
    )
    found = (nearest_neighbours(misspelt, 5, codes) == np.arange(len(names))[:, None]).any(axis=1).mean()
    assert found > (0.95 if method == "pca" else 0.2)


def test_training_suggests_text_for_words_that_it_leaves_out():
    table = samples.staff().assign(
        ticket=[f"T-{at}" for at in range(500)], email=[f"a{at}@b.org" for at in range(500)]
    )
    assert "To learn from the words, pass --kind note=text." in load_dataset(table).describe()
    with pytest.raises(InvalidInput, match=r"pass --kind 'the note=text'\.$"):
        load_dataset(table[["note"]].rename(columns={"note": "the note"}))
    assert "words" not in load_dataset(table, ReadOptions(ignore=["note"])).describe()


def test_no_rule_reads_text(tmp_path):
    with pytest.raises(InvalidOption, match="'title' is text"):
        train(samples.staff(), "staff", store=Store(tmp_path), kind=KINDS, rule=["title follows from site"])
