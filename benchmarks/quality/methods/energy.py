"""The Boltzmann machines, each against its control."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier

from ...pictures import data_file, mnist
from ..biases import best_biases, rmse
from ..figure import Figure
from ..shelf import Shelf

_JUDGE_ROWS = 10_000


def rbm(shelf: Shelf) -> Iterator[Figure]:
    """16 hidden units can be summed over. The control is the likelihood of independent pixels."""
    training, test = mnist()
    images = (training.images[:20_000] > 127) * np.uint8(255)
    fits = [shelf.model(f"rbm-{epochs}", images, "rbm", latent=16, epochs=epochs) for epochs in (1, 10)]
    short, long = (model.manifest.metrics for model in fits)
    shares = (images / 255).mean(0).clip(1e-9)
    alone = float((shares * np.log(shares) + (1 - shares) * np.log1p(-shares)).sum())
    beside = {
        "after 1 epoch": short["log_likelihood"],
        "independent pixels": alone,
        "fit seconds": long["fit_seconds"],
    }
    least = max(short["log_likelihood"], alone)
    yield Figure(
        "`rbm`, 16 units: exact log-likelihood", "MNIST", long["log_likelihood"], beside, least, style=".1f"
    )

    model = shelf.model("rbm", training, "rbm", condition="labels")
    judge = KNeighborsClassifier().fit(test.pixels, test.labels)
    made = [
        model.generate(100, seed=0, condition=digit).outputs.reshape(100, -1) / 255 for digit in range(10)
    ]
    right = float(np.mean([judge.predict(rows) == digit for digit, rows in enumerate(made)]))
    seconds = {"fit seconds": model.manifest.metrics["fit_seconds"]}
    yield Figure("`rbm`: samples of the asked class", "MNIST", right, seconds, least=0.8)


def dbn(shelf: Shelf) -> Iterator[Figure]:
    training, test = mnist()
    known, found = training.first(_JUDGE_ROWS), {}
    for method in ("pca", "dbn"):
        model = shelf.model(f"{method}-2", training.images, method, latent=2)
        judge = KNeighborsClassifier(10).fit(model.encode(known.images), known.labels)
        found[method] = float(judge.score(model.encode(test.images), test.labels))
    beside = {"PCA": found["pca"], "fit seconds": model.manifest.metrics["fit_seconds"]}
    yield Figure("`dbn`: 10-NN accuracy on 2-D codes", "MNIST", found["dbn"], beside, least=found["pca"])


def rbm_cf(shelf: Shelf) -> Iterator[Figure]:
    """A film that only the test split has gets the mean of the user's predictions."""
    lines = pd.read_csv(data_file("movielens-latest-small/ratings.csv"))
    is_test = np.random.default_rng(0).permutation(len(lines)).argsort() < len(lines) // 10
    training, test = lines.loc[~is_test], lines.loc[is_test]
    model = shelf.model("rbm-cf", training, "rbm-cf")
    predicted = model.denoise(training).outputs
    told = test[["userId", "movieId"]].merge(predicted, how="left")
    ours = rmse(told.rating.fillna(told.userId.map(predicted.groupby("userId").rating.mean())), test)
    baseline = rmse(best_biases(training, test), test)
    beside = {"user and item biases": baseline, "fit seconds": model.manifest.metrics["fit_seconds"]}
    yield Figure("`rbm-cf`: RMSE", "MovieLens", ours, beside, most=baseline, style=".4f")


WORKS = (rbm, dbn, rbm_cf)
