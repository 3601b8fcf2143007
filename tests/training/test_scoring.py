"""A version stores the oddest rows of its whole training file, and a sample of it, for its report."""

import numpy as np
import pandas as pd
import pytest

from latentry.models import Store
from latentry.models.copying import copy_version
from latentry.models.manifest import REPORT_ROWS
from latentry.models.report_rows import ReportRows, ScoreHistogram, report_rows
from latentry.training import scoring, train
from latentry.training.export.quantize import quantize
from support import samples
from support.reports import checked_report
from support.stores import republish

QUICK = {"method": "pca", "latent": 2}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    """Customers under a title, of whom the one on line 4,004 has no possible age."""
    rows = samples.customers(5000).astype({"spend": object})
    rows.loc[4000, ["age", "spend"]] = 400, "1234.56789010"
    path = tmp_path_factory.mktemp("scoring") / "customers.csv"
    path.write_text("Customers in 2024\n\n" + rows.to_csv(index=False))
    return path


@pytest.fixture(scope="module")
def trained(file):
    store = Store(file.parent / "store")
    train(file, "shop", store=store, label="region", **QUICK)
    return store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def stored(store, model):
    """The model's rows for its report."""
    return report_rows(store, store.manifest(model))


def scores_of(store, model, data):
    """The anomaly scores that the model serves."""
    return np.asarray(store.load(model).score(data).anomaly_scores)


def oddest(page):
    """The text of each of the report's oddest rows, by heading."""
    table = page.sections["anomalies"].block("The oddest rows").table()
    return [{heading: cell.text for heading, cell in row.items()} for row in table]


def test_the_rows_are_a_random_sample_and_the_oddest_of_the_whole_file(trained, file):
    rows, frame = stored(trained, "shop"), pd.read_csv(file, skiprows=2)
    scores = scores_of(trained, "shop", file)
    assert (rows.total, rows.sampled, rows.is_held_out, rows.id_name) == (5000, 3000, False, "id")
    assert rows.positions[:300].mean() == pytest.approx(2500, rel=0.1)
    assert len(set(rows.positions)) == len(rows.values) <= 3100
    assert set(np.argsort(-scores)[:100]) <= set(rows.positions)
    assert rows.scores == pytest.approx(scores[rows.positions], rel=1e-4)
    assert (rows.histogram.rows, rows.histogram.over(1)) == (5000, (scores > 1).sum())
    assert (rows.lines == rows.positions + 4).all()
    assert rows.ids == frame.id[rows.positions].tolist()
    assert rows.labels["region"].tolist() == frame.region[rows.positions].tolist()
    assert rows.cells["joined"] == frame.joined[rows.positions].tolist()


@pytest.mark.parametrize("has_data", [False, True])
def test_the_report_lists_them_by_line_and_id_with_their_own_cells(trained, file, has_data):
    page = checked_report(trained, "shop", file if has_data else None)
    first, scores = oddest(page)[0], scores_of(trained, "shop", file)
    assert (first["Line"], first["id"], first["Score"]) == ("4004", "c-0-04000", f"{scores[4000]:.2f}")
    assert (first["age"], first["spend"]) == ("400", "1234.56789010")
    assert first["At fault"].startswith("age 400")
    whole = "5,000 rows" if has_data else "5,000 rows of the training data"
    assert f"Of all {whole}, {(scores > 1).sum()} (" in page.found
    assert "In the oddest (line 4004, id c-0-04000), “age” is 400" in page.found
    (further,) = page.sections["anomalies"].all("details")
    assert 10 + len(further.table()) == (scores > 1).sum()


def test_repeated_rows_are_listed_in_the_files_order(store):
    rows = samples.readings(300)
    rows[20:28] = rows[20] * [9, -9, 9, -9, 9]
    train(rows, "twins", store=store, **QUICK)
    listed = oddest(checked_report(store, "twins"))[:8]
    assert [row["Row"] for row in listed] == list(map(str, range(20, 28)))


def test_the_sample_does_not_stand_in_for_odd_rows_that_were_too_large_to_keep(file, store, monkeypatch):
    monkeypatch.setattr(scoring, "_row_bytes", lambda _: scoring._MAX_BYTES // 30)
    train(file, "shop", store=store, **QUICK)
    (further,) = checked_report(store, "shop").sections["anomalies"].all("details")
    ranked = np.argsort(-scores_of(store, "shop", file)) + 4
    assert [int(row["Line"].text) for row in further.table()] == ranked[10:15].tolist()


def test_a_version_without_them_is_reported_on_its_held_out_rows(trained, store):
    republish(trained, "shop", store, format=1)
    page = checked_report(store, "shop@1")
    assert "Of all 750 held-out rows" in page.found and "Line" not in oddest(page)[0]


def test_a_copy_takes_them_along_and_an_export_does_not(trained, store, tmp_path):
    copy_version(trained, "shop", store)
    assert stored(store, "shop").ids == stored(trained, "shop").ids
    assert not any(b"c-0-0" in path.read_bytes() for path in store.export("shop", tmp_path / "export"))


def test_a_retrain_and_a_student_store_only_their_own_files_rows(trained, store):
    copy_version(trained, "shop", store)
    train(samples.customers(seed=1), "shop", store=store, promote="always")
    train(samples.customers(seed=2), "shop", store=store, method="distill", source="shop", epochs=1)
    for version in (2, 3):
        rows, files = stored(store, f"shop@{version}"), store.files(store.manifest(f"shop@{version}"))
        assert rows.lines is None and rows.ids == [f"c-{version - 1}-{at:05}" for at in rows.positions]
        assert not any(f"c-{version - 2}-0".encode() in content for content in files.values())


def test_an_int8_version_has_its_own_scores_of_them(store_copy):
    quantize(store_copy, "digits", 0.5)
    before, after = stored(store_copy, "digits@1"), stored(store_copy, "digits@2")
    scores = scores_of(store_copy, "digits@2", samples.digits())
    assert after.scores == pytest.approx(scores[after.positions], rel=0.01)
    assert (after.scores != before.scores).any()


def test_a_seed_repeats_every_file_of_a_version_that_scores_only_some_rows(file, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "_CORE_SECONDS", 1e-3)
    monkeypatch.setattr(scoring, "_MIN_SECONDS", 0)
    checksums = []
    for cores in (1, 4):
        monkeypatch.setattr(scoring, "usable_cores", lambda cores=cores: cores)
        train(file, "shop", store=(store := Store(tmp_path / str(cores))), **QUICK)
        assert 1024 < stored(store, "shop").histogram.rows < 5000
        checksums.append(store.manifest("shop").checksums)
    assert checksums[0] == checksums[1]


@pytest.mark.parametrize("step", [(scoring.Scorer, "_work"), (ReportRows, "of"), (ReportRows, "serialise")])
def test_a_failure_to_store_them_keeps_the_model(file, store, monkeypatch, capsys, step):
    def fail(*_):
        raise MemoryError("c-0-04000")

    with monkeypatch.context() as patch:
        patch.setattr(*step, fail)
        assert train(file, "shop", store=store, **QUICK).promoted
    notes = capsys.readouterr().err
    assert "could not be stored for the report (MemoryError)" in notes and "c-0-04000" not in notes
    assert stored(store, "shop").is_held_out


def test_a_model_that_runs_out_of_time_says_how_many_rows_it_scored(file, store, monkeypatch, capsys):
    monkeypatch.setattr(scoring, "_MIN_SECONDS", 0)
    monkeypatch.setattr(scoring, "_TIME_SHARE", 0)
    monkeypatch.setattr(scoring, "usable_cores", lambda: 1)
    train(file, "shop", store=store, time_limit=5, **QUICK)
    assert "Scored a random 1,024 of the 5,000 rows" in capsys.readouterr().err
    assert np.isfinite(stored(store, "shop").scores).tolist() == [True] * 1024 + [False] * 1976
    assert "Of a random 1,024 of the 5,000 rows of the training data" in checked_report(store, "shop").found


@pytest.mark.parametrize(
    ("columns", "settings", "id_name"),
    [
        (["email", "phone", "customer_name"], {}, None),
        (["email", "row", "customer_id", "order_id"], {}, "order_id"),
        (["email", "row"], {}, "row"),
        (["api_key", "PasswordHash"], {}, None),
        (["page", "order_id"], {}, "order_id"),
        (["email", "order_id"], {"ignore": "order_id"}, None),
        (["email", "order_id"], {"id": "email"}, "email"),
    ],
)
def test_one_column_of_ids_is_stored_and_a_personal_one_only_if_asked(store, columns, settings, id_name):
    numbers = range(60)
    others = {
        "email": [f"person{at}@example.com" for at in numbers],
        "phone": [f"+44 20 7946 {at:04}" for at in numbers],
        "customer_name": [f"Mary Smith{'abcdefgh'[at % 8]}{'abcdefgh'[at // 8]}" for at in numbers],
        "api_key": [f"sk_live_{at * 7919:x}z" for at in numbers],
        "PasswordHash": [f"$2b$12${at * 104729:x}z" for at in numbers],
        "page": [f"/shop/{at:x}z" for at in numbers],
        "row": list(numbers),
        "customer_id": [f"CUS-{at // 3:04}" for at in numbers],
        "order_id": [f"ORD-{at:04}" for at in numbers],
    }
    frame = pd.DataFrame(samples.readings(60), columns=list("abcde"))
    train(
        frame.assign(**{name: others[name] for name in columns}), "orders", store=store, **QUICK, **settings
    )
    rows, content = stored(store, "orders"), store.read(store.manifest("orders"), REPORT_ROWS)
    assert rows.id_name == id_name and list(rows.cells) == list("abcde")
    assert rows.ids == (id_name and [str(others[id_name][at]) for at in rows.positions])
    assert not any(others[name][7].encode() in content for name in set(columns) - {id_name, "row"})


def test_images_go_by_their_file_names(store, tmp_path):
    (folder := tmp_path / "digits").mkdir()
    images = samples.digits(200).astype(np.uint8)
    images[77] = 255 - images[77]
    for at, image in enumerate(images):
        (folder / f"{at:03}.png").write_bytes(samples.png(image))
    train(folder, "digits", store=store, **QUICK)
    first = checked_report(store, "digits").sections["anomalies"].block("Where they are").table()[0]
    assert (first["Image"].text, first["file"].text) == ("#1", "077.png")


def test_an_array_of_an_npz_can_give_the_ids(store, tmp_path):
    np.savez(file := tmp_path / "digits.npz", x=samples.digits(100), name=[f"n{at}" for at in range(100)])
    train(file, "digits", store=store, id="name", **QUICK)
    rows = stored(store, "digits")
    assert rows.ids == [f"n{at}" for at in rows.positions] and not rows.labels
    listed = checked_report(store, "digits", file).sections["anomalies"].block("Where they are").table()
    assert listed[0]["name"].text == rows.ids[rows.scores.argmax()]


def test_wide_rows_are_stored_within_a_size_and_by_a_model_with_no_score(store, monkeypatch):
    monkeypatch.setattr(scoring, "_MAX_BYTES", 200 * 64)
    images = samples.digits().astype(np.uint8)
    train(images, "digits", store=store, method="simclr", epochs=1)
    rows = stored(store, "digits")
    assert (rows.sampled, rows.total, rows.scores, rows.ids) == (200, 500, None, None)
    assert (rows.values == images[rows.positions].reshape(200, -1)).all()


def test_a_score_at_a_threshold_is_not_over_it():
    histogram = ScoreHistogram.of(np.float32([0, 0.5, 1, 1.0000001, 2, 4, 900, np.nan]))
    assert [histogram.rows, *map(histogram.over, (0.5, 1, 2, 4))] == [7, 5, 4, 2, 1]
