"""The Boltzmann machines, each against its control."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.neighbors import KNeighborsClassifier

from ...datasets import mnist, read_table
from ..metric import Metric
from ..models import ModelCache

_CLASSIFIER_ROWS = 10_000
_SWEEPS = 10
_PENALTIES = (1, 3, 10)


def rbm(models: ModelCache) -> Iterator[Metric]:
    """The exact likelihood, which 16 hidden units allow, beats independent pixels; samples obey a class."""
    training, test = mnist()
    images = (training.images[:20_000] > 127) * np.uint8(255)
    fits = [models.train(f"rbm-{epochs}", images, "rbm", latent=16, epochs=epochs) for epochs in (1, 10)]
    short, long = (model.manifest.metrics for model in fits)
    shares = (images / 255).mean(0).clip(1e-9)
    independent = float((shares * np.log(shares) + (1 - shares) * np.log1p(-shares)).sum())
    baselines = {
        "after 1 epoch": short["log_likelihood"],
        "independent pixels": independent,
        "fit seconds": long["fit_seconds"],
    }
    minimum = max(short["log_likelihood"], independent)
    title = "`rbm`, 16 units: exact log-likelihood"
    yield Metric(title, "MNIST", long["log_likelihood"], baselines, minimum, spec=".1f")

    model = models.train("rbm", training, "rbm", condition="labels")
    classifier = KNeighborsClassifier().fit(test.pixels, test.labels)
    samples = [
        model.generate(100, seed=0, condition=digit).outputs.reshape(100, -1) / 255 for digit in range(10)
    ]
    right = float(np.mean([classifier.predict(rows) == digit for digit, rows in enumerate(samples)]))
    seconds = {"fit seconds": model.manifest.metrics["fit_seconds"]}
    yield Metric("`rbm`: samples of the asked class", "MNIST", right, seconds, min=0.8)


def dbn(models: ModelCache) -> Iterator[Metric]:
    """Two-dimensional codes separate the digits better than PCA's."""
    training, test = mnist()
    known, scores = training.first(_CLASSIFIER_ROWS), {}
    for method in ("pca", "dbn"):
        model = models.train(f"{method}-2", training.images, method, latent=2)
        classifier = KNeighborsClassifier(10).fit(model.encode(known.images), known.labels)
        scores[method] = float(classifier.score(model.encode(test.images), test.labels))
    baselines = {"PCA": scores["pca"], "fit seconds": model.manifest.metrics["fit_seconds"]}
    yield Metric("`dbn`: 10-NN accuracy on 2-D codes", "MNIST", scores["dbn"], baselines, min=scores["pca"])


def rbm_cf(models: ModelCache) -> Iterator[Metric]:
    """RMSE on MovieLens. A film that only the test split has gets the mean of the user's predictions."""
    ratings = read_table("movielens")
    is_test = np.random.default_rng(0).permutation(len(ratings)).argsort() < len(ratings) // 10
    training, test = ratings.loc[~is_test], ratings.loc[is_test]
    model = models.train("rbm-cf", training, "rbm-cf")
    predicted = model.denoise(training).outputs
    merged = test[["userId", "movieId"]].merge(predicted, how="left")
    ours = _rmse(merged.rating.fillna(merged.userId.map(predicted.groupby("userId").rating.mean())), test)
    baseline = _rmse(_bias_baseline(training, test), test)
    baselines = {"user and item biases": baseline, "fit seconds": model.manifest.metrics["fit_seconds"]}
    yield Metric("`rbm-cf`: RMSE", "MovieLens", ours, baselines, max=baseline, spec=".4f")


def _rmse(predicted: ArrayLike, ratings: pd.DataFrame) -> float:
    return float(np.sqrt(np.mean(np.square(np.asarray(predicted) - ratings.rating.to_numpy()))))


def _bias_baseline(training: pd.DataFrame, queries: pd.DataFrame) -> np.ndarray:
    """Predict the mean plus user and item biases (Koren, 2008), tuning their penalties on `training`."""
    validation = training.sample(frac=0.1, random_state=0)
    rest = training.drop(validation.index)
    pairs = product(_PENALTIES, repeat=2)
    best = min(pairs, key=lambda pair: _rmse(_fit_biases(rest, validation, *pair), validation))
    return _fit_biases(training, queries, *best)


def _fit_biases(
    ratings: pd.DataFrame, queries: pd.DataFrame, user_penalty: float, item_penalty: float
) -> np.ndarray:
    """Fit the biases by alternating ridge regressions, and predict `queries`."""
    stars, combined = ratings.rating.to_numpy(), pd.concat([ratings, queries])
    users, items = (pd.factorize(combined[column])[0] for column in ("userId", "movieId"))

    def ridge(ids: np.ndarray, others: np.ndarray, penalty: float) -> np.ndarray:
        known, size = ids[: len(ratings)], ids.max() + 1
        totals = np.bincount(known, stars - stars.mean() - others[: len(ratings)], size)
        return (totals / (np.bincount(known, minlength=size) + penalty))[ids]

    by_user = by_item = np.zeros(len(combined))
    for _ in range(_SWEEPS):
        by_item = ridge(items, by_user, item_penalty)
        by_user = ridge(users, by_item, user_penalty)
    return (stars.mean() + by_user + by_item)[len(ratings) :].clip(stars.min(), stars.max())


CHECKS = (rbm, dbn, rbm_cf)
