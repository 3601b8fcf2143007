"""What each method that learns from labels or from another model is for, beside its control."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import r2_score

from latentry.api.errors import InvalidInput, InvalidOption
from latentry.training.layers.label_spreading import spread_labels
from latentry.training.teacher import Teacher
from support.versions import Version

pytestmark = pytest.mark.xdist_group("derived methods")

MIXING = np.random.default_rng(0).normal(size=(6, 24))
QUICK = {"clusters": 2, "hidden": [32], "backbone": "mlp"}


def things(count, seed, classes=range(12)):
    """Six causes, of which three give the class and three are loud noise, seen through 24 mixed columns."""
    random = np.random.default_rng(seed)
    sort = random.choice(classes, count)
    places = np.random.default_rng(1).normal(size=(18, 3))
    causes = np.c_[places[sort] + 0.1 * random.normal(size=(count, 3)), 3 * random.normal(size=(count, 3))]
    return pd.DataFrame(causes @ MIXING).add_prefix("x").assign(sort=[f"s{own:02}" for own in sort])


def predicted(version, rows, at=0):
    """The predictions of the target at index `at`, as classes or numbers."""
    target, values = version.method.targets.columns[at], version.ask("predict", "predictions", rows)[:, at]
    return np.array(target.classes)[values.astype(int)] if target.classes else values


def accuracy(version, rows, at=0):
    """The share of `rows` whose target at index `at` is predicted correctly."""
    return np.mean(predicted(version, rows, at) == rows[version.method.targets.columns[at].column])


@pytest.fixture(scope="module")
def encoder():
    """It has learned twelve classes."""
    return Version(
        things(1500, 0), "transfer", label=["sort"], latent=8, epochs=25, learning_rate=0.02, **QUICK
    )


def made_from(encoder, rows, method, label=("sort",), **options):
    """Fit `method` with a copy of `encoder` as its source."""
    return Version(rows, method, teacher=deepcopy(encoder.method), label=label, **options)


def test_with_few_labels_transfer_beats_the_same_net_from_scratch(encoder):
    rows, test = things(24, 1, range(12, 18)), things(500, 2, range(12, 18))
    frozen = made_from(encoder, rows, "transfer", clusters=2, epochs=100)
    scratch = Version(rows, "transfer", label=["sort"], latent=8, epochs=200, **QUICK)
    assert accuracy(frozen, test) > accuracy(scratch, test) + 0.05
    np.testing.assert_array_equal(frozen.codes(test), encoder.codes(test))


def test_labels_spread_along_clumps_of_codes_and_not_across_one():
    random = np.random.default_rng(0)
    side, turn = np.arange(600) % 2, random.uniform(0, 2 * np.pi, 600)
    rings = (1 + 2 * side[:, None]) * np.c_[np.cos(turn), np.sin(turn)] + 0.1 * random.normal(size=(600, 2))
    guessed = spread_labels(
        torch.tensor(rings).float(), torch.tensor(np.where(np.arange(600) < 20, side, np.nan)), 2
    )
    assert np.mean(guessed.numpy() == side) > 0.98

    cloud = random.normal(size=(600, 10))
    labels = torch.tensor(np.where(np.arange(600) < 100, cloud.sum(1) > 0, np.nan))
    assert spread_labels(torch.tensor(cloud).float(), labels, 2)[100:].isnan().all()


def test_fine_tuning_learns_what_the_frozen_codes_have_lost(encoder):
    def with_noise(rows):
        return rows.assign(loud=(rows.iloc[:, :24].to_numpy() @ np.linalg.pinv(MIXING))[:, 3])

    rows, test = with_noise(things(400, 1)).drop(columns="sort"), with_noise(things(300, 2))
    options = {"clusters": 2, "epochs": 40, "head": "linear", "learning_rate": 0.02}
    frozen, tuned = (
        made_from(encoder, rows, "transfer", ["loud"], finetune=own, **options) for own in (False, True)
    )
    assert r2_score(test.loud, predicted(tuned, test)) > max(
        0.9, r2_score(test.loud, predicted(frozen, test)) + 0.1
    )


def test_a_head_reads_the_codes_of_a_whole_chain(encoder):
    rows = things(200, 1, range(3))
    chain = made_from(encoder, rows.drop(columns="sort"), "pca", (), latent=4, clusters=2)
    head = made_from(chain, rows, "transfer", clusters=2, epochs=30)
    np.testing.assert_allclose(head.codes(rows), chain.codes(rows), atol=1e-5)
    assert accuracy(head, things(100, 2, range(3))) > 0.9


def test_a_task_with_few_labels_gains_from_another():
    def with_parity(rows):
        return rows.assign(odd=rows.sort.str[1:].astype(int) % 2 * 1.0)

    rows, test = with_parity(things(1200, 1, range(6))), with_parity(things(500, 2, range(6)))
    rows.loc[20:, "odd"] = np.nan
    options = {"latent": 8, "learning_rate": 0.02, **QUICK}
    together = Version(rows, "multitask", label=["odd", "sort"], epochs=20, **options)
    alone = Version(rows.drop(columns="sort"), "multitask", label=["odd"], epochs=160, **options)
    assert accuracy(together, test) > accuracy(alone, test) + 0.05
    assert accuracy(together, test, 1) > 0.9


@pytest.mark.parametrize("shots", [1, 5])
def test_prototypes_of_unseen_classes_beat_those_of_the_raw_columns(encoder, shots):
    rows, test = things(200, 1, range(12, 18)).groupby("sort").head(shots), things(500, 2, range(12, 18))
    spread = test.iloc[:, :24].std().to_numpy()
    means = rows.groupby("sort").mean()
    nearest = np.square((test.iloc[:, :24].to_numpy()[:, None] - means.to_numpy()) / spread).sum(2).argmin(1)
    assert (
        accuracy(made_from(encoder, rows, "few-shot"), test)
        > np.mean(means.index[nearest] == test.sort) + 0.2
    )


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_two_rows_are_enough_for_prototypes(encoder, metric):
    rows, test = things(50, 1, [0, 1]).groupby("sort").head(1), things(100, 2, [0, 1])
    model = made_from(encoder, rows, "few-shot", metric=metric)
    assert accuracy(model, test) > 0.95
    assert model.ask("predict", "probabilities", rows).max(1).min() > 0.99
    assert model.method.cluster_count == 2


def test_a_decoder_leaves_the_codes_alone_and_beats_the_mean_image(digits):
    source = Version(digits[:600], "simclr", epochs=2, latent=32, **QUICK)
    decoder, test = made_from(source, digits[:600], "invert", (), epochs=40, **QUICK), digits[600:800]
    np.testing.assert_array_equal(decoder.codes(test), source.codes(test))
    pixels = test.reshape(200, -1).astype(float)
    error = np.square(decoder.ask("reconstruct", "outputs", test) - pixels).mean()
    assert error < 0.5 * pixels.var(0).mean()


def test_a_student_of_a_predictor_serves_just_that_and_agrees(encoder):
    rows, test = things(600, 1).drop(columns="sort"), things(300, 2)
    student = Version(
        rows, "distill", teacher=Teacher(encoder.fit.network), hidden=[32], generated=1500, epochs=25
    )
    assert student.method.served == encoder.method.served == ("encode", "cluster", "predict")
    assert np.mean(predicted(student, test) == predicted(encoder, test)) > 0.9
    assert np.mean(student.clusters(test) == encoder.clusters(test)) > 0.95
    assert student.fit.metrics["teacher"]["cosine"] > 0.97


def test_a_surrogate_predicts_a_smooth_function_of_fresh_inputs():
    def table(count, seed):
        rows = pd.DataFrame(np.random.default_rng(seed).uniform(-1, 1, (count, 3)), columns=list("abc"))
        return rows.assign(out=1e6 + np.sin(2 * rows.a) * rows.b + rows.c**2)

    surrogate, test = Version(table(800, 0), "distill", label=["out"], epochs=80, clusters=2), table(300, 1)
    assert surrogate.method.served == ("encode", "cluster", "predict")
    assert r2_score(test.out, predicted(surrogate, test)) > 0.99


def margins(count, seed):
    """The first of Lopez-Paz et al.'s experiments: the teacher sees each row's distance from the border."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(count, 50))).add_prefix("x")
    margin = rows.to_numpy() @ np.random.default_rng(9).normal(size=50)
    return rows.assign(margin=margin, side=margin + random.normal(size=count) > 0)


@pytest.mark.parametrize("taught", [{"teacher_inputs": "privileged"}, {}, {"training": "joint"}])
def test_a_taught_student_beats_one_that_learns_alone_and_needs_no_privileged_column(taught):
    rows, test = margins(235, 0), margins(2000, 1).drop(columns="margin")
    options = {"privileged": "margin", "clusters": 2, "epochs": 60, "learning_rate": 0.008}
    alone, student = (
        Version(rows, "lupi", label=["side"], **options, **own) for own in ({"training": "separate"}, taught)
    )
    assert "margin" not in student.schema.names
    assert accuracy(student, test) > accuracy(alone, test) + 0.03


@pytest.mark.parametrize("linear", [True, False])
def test_privileged_learning_repeats_with_its_seed_on_five_rows_of_one_column(linear):
    rows = margins(5, 0)[["x0", "margin", "side"]]
    first, second = (
        Version(rows, "lupi", label=["side"], privileged="margin", linear=linear, epochs=3) for _ in "ab"
    )
    assert np.isfinite(shares := first.ask("predict", "probabilities", rows[["x0"]])).all()
    assert (shares == second.ask("predict", "probabilities", rows[["x0"]])).all()


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("transfer", {"latent": 5}, "source's latent=8"),
        ("transfer", {"hidden": [16]}, "leave out backbone and hidden"),
        ("invert", {"latent": 5}, "source's latent=8"),
    ],
)
def test_options_that_the_source_rules_out_are_refused(encoder, method, options, message):
    with pytest.raises(InvalidOption, match=message):
        made_from(encoder, things(30, 1), method, **options)


def test_prototypes_of_a_number_are_refused(encoder):
    with pytest.raises(InvalidInput, match="use --method transfer"):
        made_from(encoder, things(30, 1).assign(sort=np.linspace(0, 1, 30)), "few-shot")


def test_an_encoder_with_no_network_cannot_be_fine_tuned():
    axes = Version(things(50, 1), "pca", label=["sort"], clusters=2)
    with pytest.raises(InvalidOption, match="finetune=false"):
        made_from(axes, things(50, 1), "transfer", finetune=True, epochs=1)
