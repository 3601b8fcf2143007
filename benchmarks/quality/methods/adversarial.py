"""`gan`, `aae` and `vae-gan` on MNIST. A classifier trained on real digits judges the samples."""

import warnings
from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from scipy.linalg import eigvals
from sklearn.neural_network import MLPClassifier

from latentry.training.methods.aae import normal_mmd

from ...pictures import Pictures, mnist
from ..figure import Figure
from ..shelf import Shelf

_SAMPLES = 5000


@cache
def judge() -> MLPClassifier:
    training = mnist()[0]
    with warnings.catch_warnings(action="ignore"):  # that it has not converged
        return MLPClassifier((128,), learning_rate_init=3e-3, max_iter=5, random_state=0).fit(
            training.pixels, training.labels
        )


def pixels(images: np.ndarray) -> np.ndarray:
    return Pictures(images, np.empty(0)).pixels


def frechet(images: np.ndarray, real: np.ndarray) -> float:
    """The Fréchet distance between two sets of images, in the judge's hidden layer."""
    sets = [np.maximum(pixels(own) @ judge().coefs_[0] + judge().intercepts_[0], 0) for own in (images, real)]
    one, other = (np.cov(hidden.T) for hidden in sets)
    shared = np.sqrt(eigvals(one @ other).real.clip(0)).sum()
    return float(np.square(sets[0].mean(0) - sets[1].mean(0)).sum() + np.trace(one + other) - 2 * shared)


def gan(shelf: Shelf) -> Iterator[Figure]:
    training, test = mnist()
    free = shelf.model("mnist-gan", training, "gan")
    shares = (
        np.bincount(judge().predict(pixels(free.generate(_SAMPLES, seed=0).outputs)), minlength=10) / _SAMPLES
    )
    beside = {
        "real digits": np.bincount(test.labels).min() / len(test.labels),
        "fit seconds": free.manifest.metrics["fit_seconds"],
    }
    yield Figure("`gan`, the rarest digit's share", "MNIST", shares.min(), beside, least=0.04)
    told = shelf.model("mnist-conditional-gan", training, "gan", condition="labels")
    right = np.mean(
        [
            judge().predict(pixels(told.generate(_SAMPLES // 10, seed=digit, condition=digit).outputs))
            == digit
            for digit in range(10)
        ]
    )
    beside = {
        "real digits": judge().score(test.pixels, test.labels),
        "fit seconds": told.manifest.metrics["fit_seconds"],
    }
    yield Figure("`gan`, conditional samples that are right", "MNIST", right, beside, least=0.9)


def aae(shelf: Shelf) -> Iterator[Figure]:
    """The plain autoencoder's codes are standardised first, so that it does not lose by its scale alone."""
    training, test = mnist()
    own, plain = (
        shelf.model(f"mnist-{method}-8", training, method, latent=8, epochs=4).encode(test.images[::3])
        for method in ("aae", "ae")
    )
    own, plain = (
        float(normal_mmd(torch.tensor(codes))) for codes in (own, (plain - plain.mean(0)) / plain.std(0))
    )
    yield Figure(
        "`aae`, MMD² from the prior", "MNIST", own, {"`ae`, standardised": plain}, most=plain, style=".4f"
    )


def vae_gan(shelf: Shelf) -> Iterator[Figure]:
    training, test = mnist()
    own, plain = (
        frechet(
            shelf.model(f"mnist-{method}-3", training, method, epochs=3).generate(_SAMPLES, seed=0).outputs,
            test.images,
        )
        for method in ("vae-gan", "vae")
    )
    beside = {"`vae`": plain, "real digits": frechet(training.images[:_SAMPLES], test.images)}
    yield Figure("`vae-gan`, Fréchet distance", "MNIST", own, beside, most=plain, style=".2f")


WORKS = (gan, aae, vae_gan)
