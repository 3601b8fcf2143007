"""Reports and `latentry evaluate`, for models that predict labels or ratings, or only encode."""

import json

import numpy as np
import pytest

from latentry.cli.main import run
from latentry.models import Store
from latentry.training import train
from support import samples
from support.reports import checked_report
from support.samples import ratings


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    """A store with a model that predicts a class and a number."""
    store = Store(tmp_path_factory.mktemp("predictor"))
    labels = ["region", "clock"]
    train(samples.customers(), "m", store=store, method="supervised-ae", label=labels, epochs=30)
    return store


def evaluated(store, model, rows, folder, capsys):
    """Run `latentry evaluate` on a frame, and return its JSON."""
    rows.to_csv(folder / "rows.csv", index=False)
    capsys.readouterr()
    assert (
        run(["evaluate", model, str(folder / "rows.csv"), "--store", store.objects.location, "--json"]) == 0
    )
    return json.loads(capsys.readouterr().out)


def test_predictions_are_scored_by_class_and_an_unseen_class_is_named(predictor):
    rows = samples.customers(200, seed=1).replace({"region": {"west": "east"}})
    page = checked_report(predictor, "m", rows)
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
    sections = ["map", "clusters", "rules", "neighbours", "training", "data"]
    assert list(checked_report(store, "m").sections) == sections
    measures = evaluated(store, "m", samples.customers(200, seed=1), tmp_path, capsys)
    assert measures["neighbours"]["region"]["same_label"] > 0.9 and "anomalies" not in measures


def test_a_model_of_ratings_is_judged_on_hidden_ones_and_suggests_unrated_items(store, tmp_path, capsys):
    train(ratings(), "m", store=store, method="rbm-cf")
    fresh = ratings(users=range(300, 400))
    page = checked_report(store, "m", fresh)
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
