"""`gan`, `aae` and `vae-gan` on MNIST. A classifier trained on real digits scores the samples."""

import warnings
from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from scipy.linalg import eigvals
from sklearn.neural_network import MLPClassifier

from latentry.models.model import Model
from latentry.training.methods.aae import normal_mmd

from ...datasets import ImageSet, mnist
from ..metric import Metric
from ..models import ModelCache

_SAMPLES = 5000


@cache
def _classifier() -> MLPClassifier:
    training = mnist()[0]
    classifier = MLPClassifier((128,), learning_rate_init=3e-3, max_iter=5, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # that it has not converged
        return classifier.fit(training.pixels, training.labels)


def _pixels(images: np.ndarray) -> np.ndarray:
    return ImageSet(images, np.empty(0)).pixels


def _sampled_digits(model: Model, count: int, **options: int) -> np.ndarray:
    return _classifier().predict(_pixels(model.generate(count, **options).outputs))


def _frechet_distance(images: np.ndarray, real: np.ndarray) -> float:
    """The Fréchet distance between two sets of images, in the classifier's hidden layer."""
    weights, biases = _classifier().coefs_[0], _classifier().intercepts_[0]
    sets = [np.maximum(_pixels(each) @ weights + biases, 0) for each in (images, real)]
    one, other = (np.cov(hidden.T) for hidden in sets)
    shared = np.sqrt(eigvals(one @ other).real.clip(0)).sum()
    return float(np.square(sets[0].mean(0) - sets[1].mean(0)).sum() + np.trace(one + other) - 2 * shared)


def gan(models: ModelCache) -> Iterator[Metric]:
    """Samples cover every digit, and conditional samples are of the requested one."""
    training, test = mnist()
    unconditional = models.train("mnist-gan", training, "gan")
    shares = np.bincount(_sampled_digits(unconditional, _SAMPLES, seed=0), minlength=10) / _SAMPLES
    baselines = {
        "real digits": np.bincount(test.labels).min() / len(test.labels),
        "fit seconds": unconditional.manifest.metrics["fit_seconds"],
    }
    yield Metric("`gan`, the rarest digit's share", "MNIST", shares.min(), baselines, min=0.04)
    conditional = models.train("mnist-conditional-gan", training, "gan", condition="labels")
    drawn = [_sampled_digits(conditional, _SAMPLES // 10, seed=digit, condition=digit) for digit in range(10)]
    right = np.mean([digits == digit for digit, digits in enumerate(drawn)])
    baselines = {
        "real digits": _classifier().score(test.pixels, test.labels),
        "fit seconds": conditional.manifest.metrics["fit_seconds"],
    }
    yield Metric("`gan`, conditional samples that are right", "MNIST", right, baselines, min=0.9)


def aae(models: ModelCache) -> Iterator[Metric]:
    """Codes are nearer the prior than `ae`'s, which are standardised so that scale alone does not decide."""
    training, test = mnist()
    ours, plain = (
        models.train(f"mnist-{method}-8", training, method, latent=8, epochs=4).encode(test.images[::3])
        for method in ("aae", "ae")
    )
    ours, plain = (
        float(normal_mmd(torch.tensor(codes))) for codes in (ours, (plain - plain.mean(0)) / plain.std(0))
    )
    yield Metric(
        "`aae`, MMD² from the prior", "MNIST", ours, {"`ae`, standardised": plain}, max=plain, spec=".4f"
    )


def vae_gan(models: ModelCache) -> Iterator[Metric]:
    """Samples are nearer real digits than a plain VAE's."""
    training, test = mnist()
    ours, plain = (
        _frechet_distance(
            models.train(f"mnist-{method}-3", training, method, epochs=3).generate(_SAMPLES, seed=0).outputs,
            test.images,
        )
        for method in ("vae-gan", "vae")
    )
    baselines = {"`vae`": plain, "real digits": _frechet_distance(training.images[:_SAMPLES], test.images)}
    yield Metric("`vae-gan`, Fréchet distance", "MNIST", ours, baselines, max=plain, spec=".2f")


CHECKS = (gan, aae, vae_gan)
