"""What `fit_network` promises for every method: seeds, awkward data, and refusals."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import normalized_mutual_info_score

from latentry.api.errors import InvalidInput, InvalidOption, TrainingFailed
from latentry.metrics.clustering import nmi_and_purity
from latentry.training.methods import METHODS
from latentry.training.trainer import loop

# lupi needs more columns, and has these tests among its own.
ON_TABLES = [name for name, method in METHODS.items() if "table" in method.data and name != "lupi"]
OWN_CLUSTERS = ("denoising-ae", "kmeans", "kohonen", "som", "pca")  # and one that has the shared head


@pytest.fixture
def briefly(fit):
    """A short fit of any method on a table, with whatever labels and source that method needs."""

    def briefly(rows, name, **options):
        method, rows = METHODS[name], pd.DataFrame(rows).rename(columns=str)
        if "epochs" in method.Options.model_fields:
            options["epochs"] = 3
        if len(rows) > 5 and name not in OWN_CLUSTERS:  # the search for a count would be most of the fit
            options["clusters"] = 2
        if method.needs_source:
            encoder = "contractive-ae" if name == "tangent-classifier" else "ae"
            options["source"] = fit(rows, encoder, epochs=3, clusters=2).method
        if method.uses_labels == "always" or name == "distill":  # which is then a surrogate
            rows, options["label"] = rows.assign(side=np.arange(len(rows)) % 2), ["side"]
        return fit(rows, name, **options)

    return briefly


def answers(model):
    """Every field of every operation, as one vector."""
    served = model.method.served
    fields = [values for graph in served if graph != "generate" for values in model.run(graph).values()]
    return np.concatenate(
        [own.ravel() for own in fields + ([model.generate(20)] if "generate" in served else [])]
    )


@pytest.mark.parametrize("method", ON_TABLES)
def test_a_seed_repeats_a_model_and_leaves_the_callers_state_alone(briefly, customers, method):
    before = torch.get_rng_state(), torch.get_num_threads()
    first, second = (briefly(customers, method, seed=5) for _ in range(2))
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.get_num_threads() == before[1]
    assert first.metrics == second.metrics
    assert (answers(first) == answers(second)).all()


def test_another_seed_gives_another_model(fit, customers):
    first, second = (fit(customers, "ae", seed=seed, epochs=3, clusters=2) for seed in (1, 2))
    assert not np.allclose(first.codes(), second.codes())


def test_a_label_scores_the_clusters_and_never_changes_the_fit(fit, customers):
    labelled = fit(customers, "ae", label=["group"], epochs=10)
    assert (labelled.codes() == fit(customers.drop(columns="group"), "ae", epochs=10).codes()).all()
    assert labelled.metrics["labels"]["group"]["nmi"] > 0.9


def test_nmi_equals_scikit_learns_on_the_labelled_rows():
    random = np.random.default_rng(0)
    labels = random.integers(4, size=200).astype(float)
    clusters = (labels.astype(int) + random.integers(2, size=200)) % 3
    labels[:20] = np.nan
    expected = normalized_mutual_info_score(labels[20:], clusters[20:])
    assert nmi_and_purity(labels, clusters)["nmi"] == pytest.approx(expected)


@pytest.mark.parametrize("rows", [5, 129, 152])
@pytest.mark.parametrize("method", ON_TABLES)
def test_few_rows_and_awkward_counts_train(briefly, method, rows):
    assert np.isfinite(answers(briefly(np.random.default_rng(0).normal(size=(rows, 3)), method))).all()


@pytest.mark.parametrize("method", ON_TABLES)
def test_a_single_column_trains(briefly, customers, method):
    for column in ("spend", "plan"):
        assert np.isfinite(answers(briefly(customers[[column]], method))).all()


def test_three_rows_are_refused(fit):
    with pytest.raises(InvalidInput, match=r"3 rows.*at least 5"):
        fit(np.random.default_rng(0).normal(size=(3, 4)), "pca")


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("kmeans", {"clusters": 50}, "more than the 34 distinct rows"),
        ("ae", {"clusters": 50}, "more than the 34 distinct rows"),
        ("pca", {"latent": 5}, "at most 4"),
        ("som", {"grid": [2, 2], "clusters": 5}, "too few nodes"),
        ("vae", {"backbone": "conv"}, "needs images"),
        ("ae", {"linear": True, "hidden": [8]}, "no hidden layers"),
        ("ae", {"hidden": [4096] * 8, "latent": 4096}, "million weights"),
    ],
)
def test_impossible_options_are_refused_before_training(fit, monkeypatch, method, options, message):
    monkeypatch.delattr(loop.Trainer, "schedule")
    with pytest.raises(InvalidOption, match=message):
        fit(np.random.default_rng(0).normal(size=(40, 4)), method, **options)


@pytest.mark.parametrize("method", ["ae", "vae", "gan"])
def test_a_wild_learning_rate_fails_with_the_fix(fit, customers, method):
    with pytest.raises(TrainingFailed, match="lower learning_rate"):
        fit(customers, method, learning_rate=10, epochs=20)


def test_a_fit_far_worse_than_the_mean_image_is_not_kept(fit):
    images = np.zeros((300, 8, 8), np.uint8)
    images[:, 2:6] = np.random.default_rng(0).integers(100, 200, (300, 4, 8))
    with pytest.raises(TrainingFailed, match="lower learning_rate"):
        fit(images, "ae", learning_rate=10, epochs=20)
