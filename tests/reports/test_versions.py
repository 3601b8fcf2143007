"""Reports of models that predict, rate, have a teacher, or follow another version."""

import json

import numpy as np
import pandas as pd
import pytest

from latentry.cli.main import run
from latentry.models import Store
from latentry.training import train
from support import samples
from support.ratings import ratings
from support.reports import page_of


def readings(count=600, seed=0):
    return pd.DataFrame(samples.readings(count, seed), columns=list("abcde"))


def test_a_retrain_says_what_changed_and_what_the_gate_said(store):
    train(readings(), "m", store=store, method="pca", latent=2)
    passed = train(readings(800, seed=1), "m", store=store)
    refused = train(readings(seed=2).eval("c = 1000 * c"), "m", store=store)
    assert passed.promoted and not refused.promoted

    page = page_of(store, "m@2")
    assert passed.reason in page.sections["retrain"].text and "The gate passed it." in page.good
    changes = {row[""].text: row for row in page.sections["retrain"].block("What changed").table()}
    assert (changes["Training rows"]["Version 1"].text, changes["Training rows"]["Version 2"].text) == (
        "510",
        "680",
    )
    assert "Method" not in changes and "No column of the data has clearly moved" in page.found

    page = page_of(store, "m@3")
    assert f"The gate refused it. Retrain {refused.reason}" in page.doubts
    assert page.sections["retrain"].block("The columns that moved most").texts("h4") == ["c"]

    train(readings().rename(columns={"e": "f"}), "m", store=store, method="pca", fresh=True)
    text = page_of(store, "m@4").sections["retrain"].text
    assert (
        "cannot take these rows" in text
        and "Column “f” none number" in text
        and "Column “e” number none" in text
    )

    assert store.repository("m").remove_after(store.promotion("m"), [1])
    assert "version 1, is gone" in page_of(store, "m@2").found


def test_a_student_stands_beside_its_teacher_while_there_is_one(own_store):
    rows = samples.readings(400, seed=3)
    train(samples.readings(), "student", store=own_store, method="distill", source="readings", epochs=3)
    teacher = page_of(own_store, "student", rows).sections["teacher"]
    same = np.equal(*(own_store.load(name).cluster(rows).clusters for name in ("student", "readings"))).mean()
    measure = teacher.block("Agreement").table()[0]
    assert measure["Measure"].text == "The same cluster number"
    assert float(measure["Value"].text.rstrip("%")) == pytest.approx(100 * same, abs=0.51)
    assert [row["Model"].text for row in teacher.block("Speed").table()] == ["student@1", "readings@1"]
    own_store.delete("readings")
    assert "readings@1, which is gone" in page_of(own_store, "student").found


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("predictor"))
    labels = ["region", "clock"]
    train(samples.customers(), "m", store=store, method="supervised-ae", label=labels, epochs=30)
    return store


def evaluated(store, model, rows, folder, capsys):
    rows.to_csv(folder / "rows.csv", index=False)
    capsys.readouterr()
    assert (
        run(["evaluate", model, str(folder / "rows.csv"), "--store", store.objects.location, "--json"]) == 0
    )
    return json.loads(capsys.readouterr().out)


def test_predictions_are_scored_by_class_and_an_unseen_class_is_named(predictor):
    rows = samples.customers(200, seed=1).replace({"region": {"west": "east"}})
    page = page_of(predictor, "m", rows)
    classes = {row["Class"].text: row for row in page.sections["predictions"].block("region").table()}
    assert classes["north"]["Right"].text == "100%"
    assert classes["east not seen in training"]["Taken for"].text == "west (100%)"
    assert len(page.sections["predictions"].block("clock").pictures()) == 1
    assert "predicts “region” better than the commonest class" in page.good


def test_evaluate_scores_the_labels_that_the_data_has(predictor, tmp_path, capsys):
    rows = samples.customers(200, seed=1)
    guesses = predictor.load("m").predict(rows).predictions
    rows.loc[:19, "region"], rows.loc[20:29, "region"] = None, "east"
    scores = evaluated(predictor, "m", rows, tmp_path, capsys)["predictions"]
    assert scores["region"]["rows"] == 180
    assert scores["region"]["accuracy"] == pytest.approx((guesses.region == rows.region).sum() / 180)
    assert scores["clock"]["rmse"] == pytest.approx(
        np.sqrt(np.mean((guesses.clock - rows.clock) ** 2)), rel=1e-3
    )

    fewer = evaluated(predictor, "m", rows.drop(columns="clock"), tmp_path, capsys)
    assert list(fewer["predictions"]) == ["region"] and "no labels for 'clock'" in fewer["notes"][0]


def test_an_encoder_with_no_decoder_is_reported_and_evaluated_by_its_neighbours(store, tmp_path, capsys):
    train(samples.customers(), "m", store=store, method="simclr", label="region", epochs=5)
    assert list(page_of(store, "m").sections) == ["map", "clusters", "neighbours", "training", "data"]
    measures = evaluated(store, "m", samples.customers(200, seed=1), tmp_path, capsys)
    assert measures["neighbours"]["region"]["same_label"] > 0.9 and "anomalies" not in measures


def test_a_model_of_ratings_is_judged_on_hidden_ones_and_suggests_unrated_items(store, tmp_path, capsys):
    train(ratings(), "m", store=store, method="rbm-cf")
    fresh = ratings(users=range(300, 400))
    page = page_of(store, "m", fresh)
    assert "guesses a user's ratings better" in page.good
    for row in page.sections["ratings"].table():
        rated, suggested = (
            {part.split(":")[0] for part in row[name].text.split(" · ")} for name in list(row)[1:]
        )
        assert len(suggested) == 4 and not rated & suggested
    filling = evaluated(store, "m", fresh, tmp_path, capsys)["filling"]
    assert filling["rmse"] < filling["baseline"] and filling["ratings"] == pytest.approx(
        0.15 * len(fresh), rel=0.2
    )
