"""The autoencoders that predict, and what rows without labels do for them."""

from copy import deepcopy

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine

from latentry.api.errors import InvalidOption

TRUTH = load_digits().target
SMALL = {"clusters": 2, "hidden": [64]}


@pytest.fixture(scope="module")
def files(digits, tmp_path_factory):
    """All the digits, of which two of each class, or 1%, have labels; and those twenty alone."""
    known = np.isin(np.arange(len(TRUTH)), [np.flatnonzero(digit == TRUTH)[:2] for digit in range(10)])
    folder = tmp_path_factory.mktemp("labels")
    np.savez(folder / "all.npz", images=digits, labels=np.where(known, TRUTH, -1))
    np.savez(folder / "alone.npz", images=digits[known], labels=TRUTH[known])
    return folder / "all.npz", folder / "alone.npz"


def accuracy(model, digits):
    """The share of all the digits that the model predicts correctly."""
    return np.mean(model.run("predict", digits.reshape(-1, 64))["predictions"][:, 0] == TRUTH)


def test_with_a_hundredth_of_the_labels_it_beats_the_same_net_on_those_rows_alone(fit, digits, files):
    ours, alone = (
        fit(file, "supervised-ae", epochs=epochs, **SMALL)
        for file, epochs in zip(files, (40, 480), strict=True)
    )
    assert accuracy(ours, digits) > accuracy(alone, digits) + 0.03


@pytest.mark.parametrize(
    ("method", "options"), [("supervised-ae", {}), ("stacked-ae", {"finetune": "labels"})]
)
def test_it_predicts_a_class_and_a_number_at_once_and_still_rebuilds(fit, customers, method, options):
    model = fit(customers, method, label=["plan", "spend"], epochs=60, **SMALL, **options)
    scores = model.metrics["predictions"]
    assert scores["plan"]["accuracy"] > 0.95 and scores["spend"]["r2"] > 0.95
    assert model.metrics["loss"] < 0.1 * model.metrics["baseline_loss"]


def test_a_stack_without_labels_does_not_predict(fit, customers):
    assert "predict" not in fit(customers, "stacked-ae", label=["plan"], epochs=2, **SMALL).method.served


@pytest.fixture(scope="module")
def contractive(fit, digits):
    """A contractive autoencoder of the digits, as a source of tangents."""
    return fit(digits, "contractive-ae", epochs=120, **SMALL).method


def test_tangents_help_a_classifier_with_few_labels(fit, digits, files, contractive):
    # At the default rate the encoder moves little, and the gain is 0.02 to 0.06, depending on the seed.
    options = {"epochs": 300, "learning_rate": 0.016, "augment": 0, "clusters": 2}
    ours, without = (
        fit(files[0], "tangent-classifier", source=deepcopy(contractive), **options, **weight)
        for weight in ({}, {"tangent_weight": 0})
    )
    assert accuracy(ours, digits) > accuracy(without, digits) + 0.03


def test_what_gives_no_tangents_is_refused(fit, digits, customers, files, contractive):
    with pytest.raises(InvalidOption, match=r"gives no tangents.*contractive-ae"):
        fit(files[0], "tangent-classifier", source=fit(digits, "kmeans", clusters=4).method)
    with pytest.raises(InvalidOption, match="tangents=17 is more than the 16"):
        fit(files[0], "tangent-classifier", source=deepcopy(contractive), tangents=17)
    source = fit(customers, "contractive-ae", label=["spend"], epochs=1, **SMALL).method
    with pytest.raises(InvalidOption, match="must hold classes"):
        fit(customers, "tangent-classifier", label=["spend"], source=source)


def test_tangents_do_not_drag_a_tables_predictions_across_its_classes(fit):
    wines = load_wine(as_frame=True).frame
    few = wines.assign(target=wines.groupby("target").sample(4, random_state=0).target.astype(str).radd("c"))
    source = fit(few, "contractive-ae", label=["target"], epochs=150, clusters=2).method
    model = fit(few, "tangent-classifier", source=source, label=["target"], epochs=300, clusters=2)
    assert np.mean(model.run("predict")["predictions"][:, 0] == wines.target) > 0.92
