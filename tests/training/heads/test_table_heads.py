"""What the default table model answers, with no options."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_wine, make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score

from latentry.api.errors import TrainingFailed
from latentry.data.readers.training_set import load_dataset
from latentry.metrics.predictions import roc_auc
from latentry.metrics.samples import memorisation_scores
from latentry.models.recipe import Recipe
from latentry.training.features import Cells
from latentry.training.fitting import fit_network
from latentry.training.heads.gaussian import ProbabilisticPCA

SIZE, WAVE, TWIN, CLOCK, CODE, GAIN, PRICE, SIDE, RARE, CONSTANT = range(10)


def shop(count, seed):
    """A table with linear, curved and categorical dependence, and awkward columns."""
    random = np.random.default_rng(seed)
    size = random.uniform(-2, 2, count)
    return pd.DataFrame(
        {
            "size": size,
            "wave": np.sin(2 * size) + 0.05 * random.normal(size=count),
            "twin": 3 * size + 0.1 * random.normal(size=count),
            "clock": 1.7e9 + 100 * size + 10 * random.normal(size=count),
            "code": 10 * random.integers(50, size=count),
            "gain": np.where(random.random(count) < 0.8, 0, random.integers(100, 9000, count)),
            "price": random.lognormal(3, 0.3, count).round(2),
            "side": np.where(size > 0, "right", "left"),
            "rare": np.where(np.arange(count) % 100 == 0, "rare", "usual"),
            "constant": 0.1,
        }
    )


@pytest.fixture(scope="module")
def model(fit):
    """Trained with 10% of its cells blank."""
    frame = shop(1500, 0)
    return fit(frame.mask(np.random.default_rng(1).random(frame.shape) < 0.1), "denoising-ae", clusters=2)


@pytest.fixture(scope="module")
def fresh(model):
    """Encoded rows that the model has not seen."""
    return model.schema.encode(shop(3000, 2)).values


@pytest.fixture(scope="module")
def samples(model):
    """Rows that the model generates."""
    return model.generate(10_000)


def scores(model, rows):
    """The anomaly scores of `rows`."""
    return model.run("reconstruct", rows)["anomaly_scores"]


def test_samples_have_no_blanks_and_only_values_that_could_be_real(model, samples):
    assert (samples >= np.nanmin(model.rows, 0)).all() and (samples <= np.nanmax(model.rows, 0)).all()
    assert set(samples[:, CODE]) == set(range(0, 500, 10))
    assert (samples[:, GAIN] == samples[:, GAIN].round()).all()
    assert (samples[:, PRICE] == samples[:, PRICE].round(2)).all()
    assert (samples[:, CONSTANT] == 0.1).all()
    assert len(set(samples[:, SIZE])) > 9900


def test_samples_keep_the_shares_of_a_spike_and_a_rare_category(model, samples):
    assert (samples[:, GAIN] == 0).mean() == pytest.approx(0.8, abs=0.03)
    rare = model.schema.columns[RARE].values.index("rare")
    assert (samples[:, RARE] == rare).mean() == pytest.approx(0.01, abs=0.005)


def test_samples_keep_linear_curved_and_categorical_dependence(model, samples):
    size, right = samples[:, SIZE], model.schema.columns[SIDE].values.index("right")
    assert np.corrcoef(size, samples[:, CLOCK])[0, 1] > 0.97
    assert np.corrcoef(np.sin(2 * size), samples[:, WAVE])[0, 1] > 0.85
    assert ((size > 0) == (samples[:, SIDE] == right)).mean() > 0.96


def test_samples_are_not_copies(fit):
    frame = shop(1400, 3)
    small = fit(frame[:400], "denoising-ae", hidden=[8], clusters=2)
    others = small.schema.encode(frame[400:]).values
    measures = memorisation_scores(small.schema, small.rows, small.generate(1000), others)
    assert measures["distance_ratio"] > 0.9
    assert measures["exact"] == 0
    assert 0.003 <= (scores(small, others) > 1).mean() <= 0.03


def test_with_no_time_at_all_samples_keep_their_dependence_and_the_user_is_told(progress):
    random = np.random.default_rng(0)
    home = random.integers(6, size=1500)
    frame = pd.DataFrame({"home": home, "team": (home + (random.random(1500) < 0.1)) % 6}).map("c{}".format)
    recipe = Recipe(method="denoising-ae", options={"clusters": 2}, time_limit=1e-6)
    dataset = load_dataset(frame, recipe)
    network = fit_network(dataset, recipe, progress).network
    made = network.run("generate", {"noise": random.normal(size=(2000, 4))})["outputs"]
    made = pd.DataFrame(dataset.schema.to_json(made, "objects"))
    assert (made.home == made.team).mean() == pytest.approx(0.9, abs=0.06)
    assert any("time limit left the conditional model 100 of" in note for note in progress.notes)


def test_a_condition_gives_rows_of_that_class(fit):
    conditional = fit(shop(600, 0), "denoising-ae", condition="side", label=["side"], hidden=[8], clusters=2)
    left, right, either = (conditional.generate(1000, condition)[:, SIZE] for condition in (0, 1, -1))
    assert (left < 0).mean() > 0.9 and (right > 0).mean() > 0.9
    assert (either > 0).mean() == pytest.approx(0.5, abs=0.07)


def test_about_one_fresh_row_in_a_hundred_is_an_anomaly(model, fresh):
    assert 0.003 <= (scores(model, fresh) > 1).mean() <= 0.03


def test_rows_whose_cells_do_not_belong_together_are_anomalies(model, fresh):
    mismatched = np.random.default_rng(0).permuted(fresh, axis=0)
    assert roc_auc(scores(model, fresh), scores(model, mismatched)) > 0.95


def test_one_extreme_cell_among_forty_is_an_anomaly(fit):
    rows = np.random.default_rng(0).normal(size=(800, 40))
    wide, fresh = fit(rows[:500], "denoising-ae", epochs=5, clusters=2), rows[500:]
    fresh[:, 3] = 5.5
    assert (scores(wide, fresh) > 1).mean() > 0.95


def test_the_default_code_keeps_what_a_classifier_needs(fit):
    rows, cultivars = load_wine(return_X_y=True)
    codes = fit(rows, "denoising-ae", epochs=150, clusters=2).codes()
    assert cross_val_score(LogisticRegression(), codes, cultivars).mean() > 0.95


def test_a_far_group_is_anomalous_even_when_the_training_rows_hold_it(fit):
    random = np.random.default_rng(0)
    is_outlier = np.arange(1500) % 12 == 0
    rows = random.normal(size=(1500, 8)) + 4 * is_outlier[:, None]
    found = scores(fit(rows[:1000], "denoising-ae", epochs=5, clusters=2), rows[1000:])
    assert roc_auc(found[~is_outlier[1000:]], found[is_outlier[1000:]]) > 0.95


@pytest.mark.parametrize(("column", "shift"), [(WAVE, 4), (TWIN, -15), (CLOCK, 500)])
def test_explain_names_a_corrupted_cell(model, fresh, column, shift):
    rows = fresh[:300].copy()
    rows[:, column] += shift
    assert (model.run("reconstruct", rows)["column_errors"].argmax(1) == column).mean() > 0.9


@pytest.mark.parametrize(("column", "most"), [(TWIN, 0.1), (WAVE, 0.3), (CLOCK, 0.15), (SIDE, 0.35)])
def test_a_missing_value_is_imputed_from_the_other_columns(model, fresh, column, most):
    incomplete = fresh.copy()
    incomplete[:, column] = np.nan
    errors = model.run("denoise", incomplete)["outputs"][:, column] - fresh[:, column]
    assert np.sqrt(np.mean(errors**2)) < most * fresh[:, column].std()


def test_a_cell_from_another_row_is_the_most_surprising(model, fresh):
    rows = fresh[:500].copy()
    rows[:, TWIN] = fresh[500:1000, TWIN]
    rows = rows[np.abs(rows[:, TWIN] - fresh[:500, TWIN]) > 2]
    found = model.run("score", rows) | model.run("denoise", rows)
    assert (found["surprises"].argmax(1) == TWIN).mean() > 0.9
    assert roc_auc(scores(model, fresh), found["anomaly_scores"]) > 0.95
    assert (found["anomaly_scores"] == scores(model, rows)).all()


def test_faults_in_the_training_rows_do_not_hide_themselves(fit):
    random = np.random.default_rng(0)
    miles = random.lognormal(0.5, 0.8, 3000)
    fare, minutes = (miles * random.lognormal(mean, 0.1, 3000) for mean in (1, 1.5))
    miles[:12] = np.where(miles[:12] < 2, 8, 1 / 8) * miles[:12]
    rides = pd.DataFrame({"miles": miles, "fare": fare, "minutes": minutes}).round(2)
    model = fit(rides, "denoising-ae", epochs=30, hidden=[8], clusters=2)
    found = model.run("score") | model.run("denoise")
    assert (np.argsort(-found["anomaly_scores"])[:20] < 12).sum() >= 11
    assert (found["surprises"][:12].argmax(1) == 0).all()


@pytest.mark.parametrize(("column", "factor"), [(PRICE, 100), (WAVE, 50), (CODE, 1000)])
def test_a_plainly_wrong_cell_is_repaired_and_no_other(model, fresh, column, factor):
    sound = fresh[np.abs(fresh[:, column]) > 0.5][:200]
    rows = sound.copy()
    rows[:, column] *= factor
    outputs = model.run("denoise", rows)["outputs"]
    is_changed = outputs != rows
    assert is_changed[:, column].mean() > 0.9 and not np.delete(is_changed, column, 1).any()
    assert np.abs(outputs[is_changed[:, column], column]).max() <= np.abs(sound[:, column]).max()


def test_sound_cells_are_left_alone(model, fresh):
    assert (model.run("denoise", fresh)["outputs"] != fresh).mean(0).max() <= 0.001


def test_of_two_cells_that_only_contradict_each_other_neither_is_repaired(fit):
    random = np.random.default_rng(0)
    size = random.uniform(0, 1, 1000)
    pairs = fit(
        np.column_stack([size, np.sin(size) + 0.005 * random.normal(size=1000)]),
        "denoising-ae",
        epochs=30,
        clusters=2,
    )
    rows = np.array([[0.1, 0.75], [0.9, 0.15]])
    assert (scores(pairs, rows) > 1).all() and (pairs.run("denoise", rows)["outputs"] == rows).all()


def test_nine_intervals_in_ten_hold_the_true_value_and_probabilities_are_honest(model, fresh):
    is_hidden = np.random.default_rng(0).random(fresh.shape) < 0.25
    rows = np.where(is_hidden, np.nan, fresh)
    found, filled = model.run("confidence", rows), model.run("denoise", rows)["outputs"]
    numbers = [SIZE, WAVE, TWIN, CLOCK, CODE, PRICE]
    is_inside = (found["lows"] <= fresh) & (fresh <= found["highs"])
    for column in numbers:
        assert is_inside[is_hidden[:, column], column].mean() == pytest.approx(0.9, abs=0.06)
    assert ((found["lows"] <= filled) & (filled <= found["highs"]))[:, numbers].all()
    widths = (found["highs"] - found["lows"])[:, TWIN]
    is_alone = is_hidden[:, [SIZE, TWIN, CLOCK]].all(1)
    assert widths[is_alone].mean() > 3 * widths[is_hidden[:, TWIN] & ~is_hidden[:, SIZE]].mean()
    right = (filled == fresh)[is_hidden[:, SIDE], SIDE].mean()
    assert found["probabilities"][is_hidden[:, SIDE], SIDE].mean() == pytest.approx(right, abs=0.06)


def given(model, cells, count=1000):
    """Seeded samples that hold `cells`, by column, with no blanks."""
    inputs = np.full((count, model.schema.width), np.nan)
    inputs[:, list(cells)] = list(cells.values())
    noise = np.random.default_rng(0).standard_normal((count, *model.network.layouts()["given"]["noise"][1]))
    fields = model.network.run("given", {"inputs": inputs, "noise": noise})
    assert (fields["outputs"][:, list(cells)] == list(cells.values())).all()
    return fields.get("filled", fields["outputs"])


def test_the_other_cells_of_a_sample_fit_the_given_ones(model):
    rows, left = given(model, {TWIN: -4.5}), model.schema.columns[SIDE].values.index("left")
    assert np.median(rows[:, SIZE]) == pytest.approx(-1.5, abs=0.1)
    assert (np.abs(rows[:, SIZE] + 1.5) < 0.3).mean() > 0.9 and (rows[:, SIDE] == left).mean() > 0.9
    assert rows[:, PRICE].std() == pytest.approx(np.nanstd(model.rows[:, PRICE]), rel=0.2)


def test_the_detector_does_not_keep_an_extreme(fit):
    rows = np.random.default_rng(0).normal(size=(300, 2))
    kept = []
    for extreme in (5.0, 5.2):
        rows[::100, 0] = extreme
        kept.append(fit(rows, "denoising-ae", epochs=1, clusters=2).network.table.detector.highs[0])
    assert kept[0] == kept[1]


def test_no_centroid_is_a_row_even_far_from_all_others(fit):
    rows = np.random.default_rng(0).normal(size=(300, 4))
    rows[:6] = 8 * np.random.default_rng(1).normal(size=(6, 4))
    imputer = fit(rows, "denoising-ae", epochs=1, clusters=2).network.table.imputer
    assert torch.cdist(imputer.centroids.points, imputer.kind.cells(torch.tensor(rows)).features).min() > 0.02


def test_the_gaussians_solver_finds_the_conditional_mean():
    torch.manual_seed(0)
    rows, gaussian = torch.randn(4000, 6) @ torch.randn(6, 6) + torch.randn(4000, 6) + 2, ProbabilisticPCA()
    gaussian.fit(Cells(rows, torch.ones_like(rows)))
    given, covariance, mean = (torch.arange(6) >= 3).float().expand(4000, 6), rows.T.cov(), rows.mean(0)
    expected = mean[:3] + (rows - mean)[:, 3:] @ torch.linalg.solve(covariance[3:, 3:], covariance[3:, :3])
    torch.testing.assert_close(gaussian(Cells(rows * given, given))[:, :3], expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("count", [3, 7])
def test_auto_finds_the_number_of_blobs(fit, count):
    rows, groups = make_blobs(500, 6, centers=count, random_state=count)
    blobs = fit(rows, "denoising-ae", epochs=25)
    assert blobs.metrics["clusters"] == count
    assert adjusted_rand_score(groups, blobs.run("cluster")["clusters"]) > 0.98


def test_sixty_correlated_columns_of_few_rows_keep_their_dependence(fit):
    random = np.random.default_rng(0)
    loadings = random.normal(size=(4, 60))
    rows = random.normal(size=(700, 4)) @ loadings + 0.3 * random.normal(size=(700, 60))
    model = fit(
        np.where(random.random((500, 60)) < 0.05, np.nan, rows[:500]), "denoising-ae", epochs=15, clusters=2
    )

    off_plane = model.generate(500) @ np.linalg.svd(loadings)[2][4:].T
    faulty = rows[500:] + 3 * (np.arange(60) == 1)

    assert off_plane.std() == pytest.approx(0.3, rel=0.3)
    assert (model.run("denoise", faulty)["surprises"].argmax(1) == 1).mean() > 0.9


def test_the_interval_of_a_date_whose_year_is_given_spans_that_year(fit):
    days = pd.Timestamp("1990-01-01") + pd.to_timedelta(
        np.random.default_rng(0).integers(9000, size=600), "D"
    )
    model = fit(pd.DataFrame({"hired": days, "year_hired": days.year}), "denoising-ae", epochs=5, clusters=2)
    found, dates = model.run("confidence", model.rows * [np.nan, 1]), model.rows[:, 0]
    assert ((found["lows"][:, 0] <= dates) & (dates <= found["highs"][:, 0])).mean() > 0.9
    assert (found["highs"] - found["lows"])[:, 0].max() < 366 * 86400


def test_a_price_follows_its_product_even_if_many_products_are_rare(fit):
    random = np.random.default_rng(0)
    prices, products = random.lognormal(3, 1, 200), random.integers(200, size=1100)
    frame = pd.DataFrame(
        {"product": products, "price": (prices[products] * random.normal(1, 0.02, 1100)).round(2)}
    )
    model = fit(
        frame.assign(product=frame["product"].map("p{}".format)), "denoising-ae", epochs=5, clusters=2
    )
    made = pd.DataFrame(model.schema.to_json(model.generate(500), "objects"))
    assert (np.abs(made.price / prices[made["product"].str[1:].astype(int)] - 1) < 0.2).mean() > 0.8


def test_a_table_too_wide_for_the_network_gives_every_answer(fit):
    random = np.random.default_rng(0)
    rows = random.normal(size=(500, 1)) + 0.3 * random.normal(size=(500, 300))
    wide, fresh = fit(rows[:300], "denoising-ae", epochs=20, clusters=2), rows[300:]
    assert wide.network.table.model is None

    made = wide.generate(500)
    assert np.corrcoef(made[:, 0], made[:, -1])[0, 1] > 0.7
    assert given(wide, {0: 1.5}, 200)[:, 1:].mean() > 0.8  # exactly, 1.38

    is_hidden = random.random(fresh.shape) < 0.2
    found = wide.run("confidence", np.where(is_hidden, np.nan, fresh))
    assert ((found["lows"] <= fresh) & (fresh <= found["highs"]))[is_hidden].mean() == pytest.approx(
        0.9, abs=0.06
    )

    faulty = fresh + 9 * (np.arange(300) == 7)
    assert (wide.run("denoise", faulty)["surprises"].argmax(1) == 7).all()
    is_changed = wide.run("denoise", faulty)["outputs"] != faulty
    assert is_changed[:, 7].mean() > 0.8 and is_changed.sum() == is_changed[:, 7].sum()


def test_a_learning_rate_of_one_trains_or_fails_clearly(fit):
    try:
        model = fit(shop(300, 0), "denoising-ae", learning_rate=1, epochs=10, clusters=2)
    except TrainingFailed as error:
        assert "lower learning_rate" in str(error)
    else:
        assert all(weights.isfinite().all() for weights in model.network.parameters())
        assert np.isfinite(scores(model, model.rows)).all()
