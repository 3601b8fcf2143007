"""`ae` and `vae`: what makes each that method, and two long fits beside published figures."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA

from latentry.models.model import Model
from latentry.training import restore
from latentry.training.data.examples import Examples

from ...pictures import Pictures, eurosat, fashion, mnist
from ..figure import Figure
from ..shelf import Shelf

_ROWS = 12_000
_IMPORTANCE_SAMPLES = 500
_ERROR = "squared error per test image"


def squared_error(model: Model, pictures: Pictures) -> float:
    """The mean of each image's sum, with pixels from 0 to 1."""
    rebuilt = model.reconstruct(pictures.images).outputs.reshape(len(pictures.images), -1) / 255
    return float(np.square(rebuilt - pictures.pixels).sum(1).mean())


def ae(shelf: Shelf) -> Iterator[Figure]:
    training, test = fashion()[0].first(_ROWS), fashion()[1]
    linear = shelf.model("fashion-linear-ae", training, "ae", linear=True, latent=8, epochs=20, clusters=10)
    decoder = restore(shelf.store, linear.manifest.reference).method.decoder
    directions = decoder[0].weight.detach().numpy()  # (pixels, latent)
    angle = np.degrees(subspace_angles(directions, PCA(8).fit(training.pixels).components_.T).max())
    yield Figure("`ae`, linear: widest angle to PCA's 8 axes", "Fashion-MNIST", angle, most=5, style=".1f")

    deep = shelf.model("fashion-deep-ae", training, "ae", latent=32, epochs=8, clusters=10)
    bar, measure = _pca_error(training, test, 32), f"`ae`, 32 codes: {_ERROR}"
    yield Figure(measure, "Fashion-MNIST", squared_error(deep, test), {"PCA": bar}, most=bar)


def ae_colour(shelf: Shelf) -> Iterator[Figure]:
    """Satellite tiles are close to Gaussian textures, on which PCA is hard to beat."""
    training, test = eurosat()
    model = shelf.model("eurosat-ae", training, "ae", clusters=10)
    beside = {"PCA": _pca_error(training, test, 32)}
    yield Figure(f"`ae`, 32 codes: {_ERROR}", "EuroSAT", squared_error(model, test), beside)


def vae(shelf: Shelf) -> Iterator[Figure]:
    training = fashion()[0].first(_ROWS)
    plain, tight = (
        shelf.model(f"fashion-vae-{beta}", training, "vae", beta=beta, epochs=8, clusters=10).manifest.metrics
        for beta in (1, 8)
    )
    shares = training.pixels.mean(0).clip(1e-6)
    alone = -(shares * np.log(shares) + (1 - shares) * np.log1p(-shares)).sum()
    beside = {"-ELBO": -plain["elbo"], "independent pixels": alone}
    yield Figure(
        "`vae`, held-out NLL", "Fashion-MNIST", plain["nll"], beside, most=-plain["elbo"], style=".1f"
    )
    active, fewer = plain["active_units"], tight["active_units"]
    yield Figure("`vae`, active units of 32", "Fashion-MNIST", active, {"β = 8": fewer}, fewer + 1, style="d")


def ae_mnist(shelf: Shelf) -> Iterator[Figure]:
    model = shelf.model("mnist-ae-long", mnist()[0], "ae", latent=30, epochs=45, clusters=10)
    beside = {"Hinton and Salakhutdinov": 3.0, "PCA": _pca_error(*mnist(), 30)}
    yield Figure(f"`ae`, 30 codes: {_ERROR}", "MNIST", squared_error(model, mnist()[1]), beside, most=2.3)


def vae_fashion(shelf: Shelf) -> Iterator[Figure]:
    options = {"latent": 40, "binarise": True, "importance_samples": 4, "epochs": 38, "clusters": 10}
    model = shelf.model("fashion-vae-long", fashion()[0], "vae", **options)
    method = restore(shelf.store, model.manifest.reference).method
    test = Examples.of(method.kind, fashion()[1].images.reshape(-1, 784))
    torch.manual_seed(0)
    with torch.no_grad():
        bounds = torch.cat(
            [torch.stack(method.bounds(cells, _IMPORTANCE_SAMPLES), 1) for cells in test.chunks()]
        )
    elbo, log_likelihood = bounds.mean(0).tolist()
    measure = f"`vae`, test NLL by {_IMPORTANCE_SAMPLES} importance samples"
    beside = {"-ELBO": -elbo, "published, by 5,000": 228.7}
    yield Figure(measure, "Fashion-MNIST", -log_likelihood, beside, most=231, style=".2f")


def _pca_error(training: Pictures, test: Pictures, latent: int) -> float:
    pca = PCA(latent, random_state=0).fit(training.pixels)
    return float(np.square(pca.inverse_transform(pca.transform(test.pixels)) - test.pixels).sum(1).mean())


WORKS = (ae, ae_colour, vae, ae_mnist, vae_fashion)
