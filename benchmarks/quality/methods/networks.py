"""`ae` and `vae`: their defining properties, and two long fits against published results."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA

from latentry.training import restore
from latentry.training.data.examples import Examples

from ...datasets import ImageSet, eurosat, fashion, mnist
from ..metric import Metric
from ..models import ModelCache
from ..scores import squared_error

_ROWS = 12_000
_IMPORTANCE_SAMPLES = 500
_ERROR = "squared error per test image"


def ae(models: ModelCache) -> Iterator[Metric]:
    """A linear autoencoder finds PCA's subspace, and a deep one beats PCA."""
    training, test = fashion()[0].first(_ROWS), fashion()[1]
    linear = models.train("fashion-linear-ae", training, "ae", linear=True, latent=8, epochs=20, clusters=10)
    decoder = restore(models.store, linear.manifest.reference).method.decoder
    directions = decoder[0].weight.detach().numpy()  # (pixels, latent)
    angle = np.degrees(subspace_angles(directions, PCA(8).fit(training.pixels).components_.T).max())
    yield Metric("`ae`, linear: widest angle to PCA's 8 axes", "Fashion-MNIST", angle, max=5, spec=".1f")

    deep = models.train("fashion-deep-ae", training, "ae", latent=32, epochs=8, clusters=10)
    baseline, measure = _pca_error(training, test, 32), f"`ae`, 32 codes: {_ERROR}"
    yield Metric(measure, "Fashion-MNIST", squared_error(deep, test), {"PCA": baseline}, max=baseline)


def ae_colour(models: ModelCache) -> Iterator[Metric]:
    """On satellite tiles, which are close to Gaussian textures, where PCA is hard to beat."""
    training, test = eurosat()
    model = models.train("eurosat-ae", training, "ae", clusters=10)
    baselines = {"PCA": _pca_error(training, test, 32)}
    yield Metric(f"`ae`, 32 codes: {_ERROR}", "EuroSAT", squared_error(model, test), baselines)


def vae(models: ModelCache) -> Iterator[Metric]:
    """Importance sampling tightens the ELBO, and a larger β leaves fewer units active."""
    training = fashion()[0].first(_ROWS)
    plain, tight = (
        models.train(
            f"fashion-vae-{beta}", training, "vae", beta=beta, epochs=8, clusters=10
        ).manifest.metrics
        for beta in (1, 8)
    )
    shares = training.pixels.mean(0).clip(1e-6)
    independent = -(shares * np.log(shares) + (1 - shares) * np.log1p(-shares)).sum()
    baselines = {"-ELBO": -plain["elbo"], "independent pixels": independent}
    yield Metric(
        "`vae`, held-out NLL", "Fashion-MNIST", plain["nll"], baselines, max=-plain["elbo"], spec=".1f"
    )
    active, fewer = plain["active_units"], tight["active_units"]
    yield Metric("`vae`, active units of 32", "Fashion-MNIST", active, {"β = 8": fewer}, fewer + 1, spec="d")


def ae_mnist(models: ModelCache) -> Iterator[Metric]:
    """A long fit against Hinton and Salakhutdinov's error."""
    model = models.train("mnist-ae-long", mnist()[0], "ae", latent=30, epochs=45, clusters=10)
    baselines = {"Hinton and Salakhutdinov": 3.0, "PCA": _pca_error(*mnist(), 30)}
    yield Metric(f"`ae`, 30 codes: {_ERROR}", "MNIST", squared_error(model, mnist()[1]), baselines, max=2.3)


def vae_fashion(models: ModelCache) -> Iterator[Metric]:
    """A long fit against a published log-likelihood."""
    options = {"latent": 40, "binarise": True, "importance_samples": 4, "epochs": 38, "clusters": 10}
    model = models.train("fashion-vae-long", fashion()[0], "vae", **options)
    method = restore(models.store, model.manifest.reference).method
    test = Examples.of(method.kind, fashion()[1].images.reshape(-1, 784))
    torch.manual_seed(0)
    with torch.no_grad():
        bounds = torch.cat(
            [torch.stack(method.bounds(cells, _IMPORTANCE_SAMPLES), 1) for cells in test.chunks()]
        )
    elbo, log_likelihood = bounds.mean(0).tolist()
    measure = f"`vae`, test NLL by {_IMPORTANCE_SAMPLES} importance samples"
    baselines = {"-ELBO": -elbo, "published, by 5,000": 228.7}
    yield Metric(measure, "Fashion-MNIST", -log_likelihood, baselines, max=231, spec=".2f")


def _pca_error(training: ImageSet, test: ImageSet, latent: int) -> float:
    pca = PCA(latent, random_state=0).fit(training.pixels)
    return float(np.square(pca.inverse_transform(pca.transform(test.pixels)) - test.pixels).sum(1).mean())


CHECKS = (ae, ae_colour, vae, ae_mnist, vae_fashion)
