"""What makes each self-supervised encoder the method that it is named for."""

import math

import numpy as np
import pytest
import torch
from scipy.ndimage import shift, zoom
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.nn.functional import cosine_similarity, normalize

from latentry.api.errors import InvalidInput, InvalidOption
from latentry.data.readers.training_set import load_dataset
from latentry.models.recipe import Recipe
from latentry.training.fitting import fit_network
from latentry.training.methods import moco, simclr

LABELS = load_digits().target
SMALL = {"latent": 32, "hidden": [16, 32], "clusters": 10, "cluster_by": "centres"}
UNTRAINED = {"epochs": 1e-6, "learning_rate": 1e-12}


@pytest.fixture(scope="module")
def off_centre(digits):
    """12x12 digits that are not centred, so that their pixels say little."""
    moves = np.random.default_rng(0).integers(-1, 2, (len(digits), 2))
    padded = np.pad(digits, ((0, 0), (2, 2), (2, 2)))
    return np.stack([shift(image, move, order=0) for image, move in zip(padded, moves, strict=True)])


def accuracy(codes, classifier=None):
    """The accuracy of a probe that is fitted on half of the digits' codes and tested on the rest."""
    classifier = classifier or make_pipeline(StandardScaler(), RidgeClassifier())
    return classifier.fit(codes[::2], LABELS[::2]).score(codes[1::2], LABELS[1::2])


def test_simclrs_loss_is_the_papers_sum():
    points = torch.randn(10, 7, generator=torch.Generator().manual_seed(0))

    def similarity(i, j):
        return math.exp(cosine_similarity(points[i], points[j], dim=0) / 0.3)

    terms = [
        -math.log(similarity(i, (i + 5) % 10) / sum(similarity(i, k) for k in range(10) if k != i))
        for i in range(10)
    ]
    assert simclr.info_nce(points, 0.3).item() == pytest.approx(np.mean(terms), rel=1e-5)


def test_mocos_loss_is_the_papers_sum_without_a_rows_own_old_keys():
    queries, keys = normalize(torch.randn(9, 7, generator=torch.Generator().manual_seed(0))).split([3, 6])
    indices, weights = [4, 5, 6, 7, 4, 8], (queries @ keys.T / 0.3).exp()
    terms = [
        -math.log(weights[i, i] / sum(weights[i, j] for j in range(6) if j == i or indices[j] != indices[i]))
        for i in range(3)
    ]
    loss = moco.info_nce(queries, keys, torch.tensor(indices), 0.3)
    assert loss.item() == pytest.approx(np.mean(terms), rel=1e-5)


def test_mocos_keys_come_from_a_moving_average_and_leave_the_queue_oldest_first():
    net = nn.Linear(2, 2).requires_grad_(False)
    dictionary, rows = moco.KeyQueue(net, momentum=0.9, length=3), torch.eye(2)
    start = net.weight.add_(5).clone()  # as when a fit resumes from a checkpoint
    first, _ = dictionary.enqueue(rows, torch.tensor([0, 1]))
    net.weight.add_(1)
    keys, _ = dictionary.enqueue(rows, torch.tensor([2, 3]))
    torch.testing.assert_close(dictionary.key_encoder.weight, start + 0.1)
    assert torch.equal(keys[2:], first) and not torch.equal(keys[:2], first)
    assert dictionary.enqueue(rows, torch.tensor([4, 5]))[1].tolist() == [4, 5, 2, 3, 0]


@pytest.mark.parametrize(
    ("method", "options"),
    [("simclr", {"batch_size": 128, "epochs": 15}), ("moco", {"batch_size": 16, "epochs": 5})],
)
def test_a_probe_beats_the_same_net_untrained(fit, off_centre, method, options):
    trained, untrained = (fit(off_centre, method, **SMALL, **own).codes() for own in (options, UNTRAINED))
    assert accuracy(trained) > accuracy(untrained) + 0.08


def test_on_a_table_simclr_keeps_what_columns_share_and_drops_their_noise(fit):
    random = np.random.default_rng(0)
    shared = random.normal(size=(10, 12))[LABELS] + 0.5 * random.normal(size=(len(LABELS), 12))
    table = np.hstack([shared, random.normal(size=(len(LABELS), 20))])
    table[random.random(table.shape) < 0.1] = np.nan
    trained, untrained = (
        fit(table, "simclr", latent=8, **own).codes() for own in ({"epochs": 10}, UNTRAINED)
    )
    assert accuracy(trained) > accuracy(untrained) + 0.2


def test_labels_give_contrastive_truer_neighbours_than_simclr_has(fit, off_centre, tmp_path):
    known = np.where(np.arange(len(LABELS)) % 2, -1, LABELS)  # not those that `accuracy` tests on
    np.savez(file := tmp_path / "digits.npz", images=off_centre, labels=known)
    taught = fit(file, "contrastive", epochs=25, **SMALL)
    alone = fit(file, "simclr", epochs=10, batch_size=128, **SMALL)
    own, other = (accuracy(model.codes(), KNeighborsClassifier()) for model in (taught, alone))
    assert own > other + 0.05
    nearest = (taught.codes() @ normalize(taught.method.keys).detach().numpy().T).argmax(1)
    np.testing.assert_array_equal(taught.run("predict")["predictions"][:, 0], nearest)


def test_context_prediction_tells_the_8_places_apart_and_its_codes_gain(fit, digits):
    images = zoom(digits, (1, 1.5, 1.5), order=1)
    sizes = SMALL | {"latent": 128}
    trained, untrained = (
        fit(images, "context-prediction", **sizes, **own) for own in ({"epochs": 10}, UNTRAINED)
    )
    assert trained.metrics["position_accuracy"] > 0.4 > 0.2 > untrained.metrics["position_accuracy"]
    assert accuracy(trained.codes()) > accuracy(untrained.codes())


def test_context_prediction_warns_of_images_that_have_no_layout(progress):
    recipe = Recipe(method="context-prediction", options=SMALL | {"epochs": 3})
    images = np.random.default_rng(0).integers(256, size=(300, 9, 9), dtype=np.uint8)
    fit_network(load_dataset(images, recipe), recipe, progress)
    assert any("hardly better than chance" in note for note in progress.notes)


@pytest.mark.parametrize("method", ["simclr", "moco", "context-prediction"])
@pytest.mark.parametrize("shape", [(2, 2), (3, 37, 3), (67, 45, 3)])
def test_images_of_any_size_get_codes_of_the_size_asked_for(fit, method, shape):
    images = np.random.default_rng(0).integers(256, size=(7, *shape), dtype=np.uint8)
    codes = fit(images, method, latent=21, epochs=1, clusters=2).codes()
    assert codes.shape == (7, 21) and np.isfinite(codes).all()


def test_what_cannot_work_is_refused_with_a_fix(fit, customers):
    with pytest.raises(InvalidOption, match="Only images can be flipped"):
        fit(customers, "simclr", flips="horizontal")
    with pytest.raises(InvalidOption, match="--kind spend=category"):
        fit(customers, "contrastive", label=["spend"])
    with pytest.raises(InvalidInput, match="one pixel high"):
        fit(np.arange(200, dtype=np.uint8).reshape(20, 1, 10), "context-prediction")
