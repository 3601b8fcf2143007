"""Awkward columns and images keep their units on the way through a model."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="module")
def awkward():
    """A table of huge, tiny, constant, coded and rare values."""
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "clock": 1.7e9 + random.normal(0, 100, 1000),
            "tiny": random.normal(0, 1e-12, 1000),
            "constant": np.full(1000, 0.1),
            "code": 10 * random.integers(50, size=1000),
            "count": random.integers(100_000, size=1000),
            "rare": np.where(np.arange(1000) % 50 == 0, "rare", "usual"),
        }
    )


@pytest.fixture(scope="module")
def model(fit, customers):
    """The default model of the customers."""
    return fit(customers, "denoising-ae", label=["group"], epochs=30, clusters=3)


def test_huge_tiny_and_constant_columns_survive_the_round_trip(fit, awkward):
    model = fit(awkward, "pca", latent=7, clusters=2)
    outputs = model.run("reconstruct")["outputs"]
    assert np.abs(outputs[:, 0] - awkward.clock).max() < 0.01
    assert np.abs(outputs[:, 1] - awkward.tiny).max() < 1e-16
    assert (outputs[:, 2:] == model.rows[:, 2:]).all()


@pytest.mark.parametrize("method", ["kmeans", "ae", "vae", "gan"])
def test_samples_stay_in_range_and_invent_no_code(fit, awkward, method):
    model = fit(awkward, method, epochs=8, clusters=3)
    samples = model.generate(3000)
    assert (samples >= model.rows.min(0)).all()
    assert (samples <= model.rows.max(0)).all()
    assert (samples[:, 2] == 0.1).all()
    assert set(samples[:, 3]) <= set(awkward.code)
    assert (samples[:, 4] == samples[:, 4].round()).all()


def test_samples_keep_a_rare_category_and_the_spread_of_numbers(fit, awkward):
    model = fit(awkward, "denoising-ae", epochs=10, clusters=2)
    samples = model.generate(5000)
    assert (samples[:, 5] == model.schema.columns[5].values.index("rare")).mean() == pytest.approx(
        0.02, abs=0.01
    )
    assert samples[:, 0].std() == pytest.approx(100, rel=0.15)


def test_the_anomaly_score_keeps_growing_and_nothing_overflows(model):
    rows = np.tile(model.held_out[:1], (5, 1))
    rows[:, 1] = [1e3, 1e5, 1e10, 1e25, 3e38]
    for graph in ("encode", "reconstruct", "cluster", "denoise"):
        assert all(np.isfinite(values).all() for values in model.run(graph, rows).values())
    answer = model.run("reconstruct", rows)
    assert (np.diff(answer["anomaly_scores"], prepend=1) > 0).all()
    assert (answer["column_errors"].argmax(1) == 1).all()


@pytest.mark.parametrize("index", [-1, 3], ids=["unknown", "from a grown vocabulary"])
def test_an_unknown_category_raises_the_anomaly_score(model, index):
    rows = model.held_out.copy()
    rows[:, 0] = index
    scores = model.run("reconstruct", rows)["anomaly_scores"]
    assert (scores > model.run("reconstruct", model.held_out)["anomaly_scores"]).all()
    assert (scores > 1).all()


def test_missing_values_have_no_error_and_a_row_of_them_is_answered(model):
    rows = np.vstack([model.held_out[:20], np.full(5, np.nan)])
    rows[:, 3] = np.nan
    answer = model.run("reconstruct", rows)
    assert (answer["column_errors"][np.isnan(rows)] == 0).all()
    counts = np.maximum(1, (~np.isnan(rows)).sum(1))
    assert answer["errors"] == pytest.approx(answer["column_errors"].sum(1) / counts)
    assert np.isfinite(answer["outputs"]).all()


def test_missing_values_do_not_pull_a_column_towards_its_mean(fit):
    random = np.random.default_rng(0)
    rows = random.normal(size=(1000, 1)) + 0.01 * random.normal(size=(1000, 3))
    incomplete = rows.copy()
    incomplete[random.random(1000) < 0.6, 2] = np.nan
    filled = fit(incomplete, "ae", latent=1, clusters=2).run("denoise")["outputs"]
    assert np.polyfit(rows[:, 2], filled[:, 2], 1)[0] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("rows", [300, 5000])
def test_about_one_fresh_row_in_a_hundred_scores_over_one(fit, rows):
    random = np.random.default_rng(0)
    mixing = random.normal(size=(3, 10))

    def draw(count):
        return random.normal(size=(count, 3)) @ mixing + 0.3 * random.normal(size=(count, 10))

    models = [fit(draw(rows), "pca", latent=3, clusters=2) for _ in range(9)]
    rates = [(model.run("reconstruct", draw(5000))["anomaly_scores"] > 1).mean() for model in models]
    assert 0.004 < np.median(rates) < 0.02


@pytest.mark.parametrize("backbone", ["mlp", "conv"])
@pytest.mark.parametrize("shape", [(7, 13), (9, 5, 3), (1, 6)], ids=str)
def test_images_of_any_shape_come_back_within_their_range(fit, shape, backbone):
    images = np.random.default_rng(0).uniform(-1, 1, (40, *shape)).astype(np.float32)
    model = fit(images, "ae", backbone=backbone, epochs=3, clusters=2)
    low, high = model.schema.pixel_range
    for outputs in (model.run("reconstruct")["outputs"], model.generate(40)):
        assert outputs.shape == (40, images[0].size)
        assert low <= outputs.min() <= outputs.max() <= high
        assert outputs.mean() == pytest.approx(images.mean(), abs=0.1)


@pytest.mark.parametrize("method", ["pca", "vae", "denoising-ae"])
def test_outputs_keep_each_columns_decimals_and_steps(fit, method):
    random = np.random.default_rng(0)
    steps = {"price": 0.01, "rating": 0.5, "deposit": 50}
    table = pd.DataFrame({name: step * random.integers(1, 900, 400) for name, step in steps.items()})
    table.loc[0, "price"] = 10 / 3  # One stray cell does not undo the rest.
    table["slot"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(15 * random.integers(9000, size=400), "min")
    model = fit(table, method, latent=2, clusters=2, **({} if method == "pca" else {"epochs": 20}))
    blanked = np.where(random.random(model.rows.shape) < 0.3, np.nan, model.rows)

    for rows in (
        model.run("reconstruct")["outputs"],
        model.run("denoise", blanked)["smoothed"],
        model.generate(99),
    ):
        assert (rows[:, 0] == rows[:, 0].round(2)).all() and len(set(rows[:, 0])) > 20
        assert not (rows[:, 1:] % [0.5, 50, 900]).any()


@pytest.mark.parametrize("method", ["pca", "denoising-ae"])
def test_a_count_that_training_saw_only_as_0_and_1_scores_as_unusual_at_2(fit, method):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"children": random.integers(2, size=300), "age": random.normal(40, 9, 300)})
    model = fit(table, method, latent=1, clusters=2)
    rows = model.schema.encode([{"children": count, "age": 40} for count in (0, 1, 2)])
    assert (model.run("reconstruct", rows.values)["anomaly_scores"] > 1).tolist() == [False, False, True]
    assert "column 'children': 2 is treated as" in rows.warnings[0]
