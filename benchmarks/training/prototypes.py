"""The races of the SOM, k-means, PCA and sparse coding, on Fashion-MNIST. The same code scores both sides."""

import sys
import timeit
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg import subspace_angles
from sklearn.decomposition import sparse_encode
from sklearn.metrics import euclidean_distances

from latentry.models.model import Model
from latentry.training.data.splits import holdout_split

from ..datasets import ImageSet, fashion, patches
from ..processes import peer_python
from .race import Cost, Result, Runner, fashion_splits, stopping_point

_NODES = np.indices((20, 20)).reshape(2, -1).T  # the map's grid positions, (400, 2)
_LASSO_ITERATIONS = (5, 10, 15, 20, 30, 50, 100, 1000)


def som(runner: Runner) -> Iterator[Result]:
    """Time a 20x20 map against XPySom's, with quantisation and topographic errors as good."""
    training, test = fashion()

    def errors(prototypes: np.ndarray) -> tuple[float, float]:
        distances = euclidean_distances(test.pixels, prototypes)
        best, second = distances.argsort(1)[:, :2].T
        return distances.min(1).mean(), (abs(_NODES[best] - _NODES[second]).max(1) > 1).mean()

    data, python = runner.save("training", training.images), peer_python("xpysom", "numpy", "xpysom==1.0.7")
    theirs, their_prototypes = _fit_peer(runner, "xpysom", data, python=python)
    ours, model = runner.fit_ours(data, "som", grid="20x20")
    our_prototypes = model.generate(codes=_NODES).outputs.reshape(len(_NODES), -1) / 255
    our_error, our_topographic = errors(our_prototypes)
    their_error, their_topographic = errors(their_prototypes)
    quality = f"quantisation {our_error:.3f} / {their_error:.3f}"
    quality += f", topographic {our_topographic:.3f} / {their_topographic:.3f}"
    matches = our_error <= 1.01 * their_error and our_topographic <= their_topographic + 0.02
    yield Result("`som`", "XPySom, 10 epochs", ours, theirs, quality, matches, min_ratio=8)


def kmeans(runner: Runner) -> Iterator[Result]:
    """Time to the loss at which MiniBatchKMeans, and faiss, stop by their own rules."""

    def our_loss(model: Model, scored: ImageSet) -> float:
        return float(np.square(model.cluster(scored.images).distances).mean())

    training, validation, test = fashion_splits()
    data = runner.save("training", training.images)
    our_curve = runner.loss_by_epochs(partial(our_loss, scored=validation), data, "kmeans", clusters=64)
    for peer, algorithm, python, min_ratio in (
        ("MiniBatchKMeans", "minibatch_kmeans", sys.executable, 1),
        ("faiss", "faiss_kmeans", peer_python("faiss", "faiss-cpu==1.16.1"), None),
    ):
        theirs, centres = _fit_peer(runner, algorithm, data, python=python)
        goal, their_test_loss = (
            euclidean_distances(scored.pixels, centres, squared=True).min(1).mean()
            for scored in (validation, test)
        )
        epochs = stopping_point(our_curve, (1, 2, 4, 8), goal)
        ours, model = runner.fit_ours(data, "kmeans", clusters=64, epochs=epochs)
        quality = f"loss {our_loss(model, test):.2f} / {their_test_loss:.2f}"
        yield Result("`kmeans`", peer, ours, theirs, quality, our_loss(model, validation) <= goal, min_ratio)


def pca(runner: Runner) -> Iterator[Result]:
    """Time exact PCA. The peer gets the rows that we do not hold out, so the subspaces can be the same."""
    images = fashion()[0].images
    theirs, axes = _fit_peer(runner, "pca", runner.save("kept", images[holdout_split(len(images), 784)[0]]))
    ours, model = runner.fit_ours(runner.save("training", images), "pca", latent=32)
    angle = np.degrees(subspace_angles(runner.torch_method(model).axes.numpy().T, axes.T).max())
    quality = f"widest angle {angle:.3f}°"
    yield Result("`pca`", "scikit-learn", ours, theirs, quality, angle < 0.5, min_ratio=0.8)


def sparse_coding(runner: Runner) -> Iterator[Result]:
    """Time learning 128 atoms of 8x8 patches, and then encoding patches with them, against scikit-learn."""
    training, validation, test = map(patches, fashion_splits(), (60_000, 10_000, 10_000))
    data = runner.save("patches", training)
    ours, model = runner.fit_ours(data, "sparse-coding", latent=128)
    method = runner.torch_method(model)
    alpha, atoms = method.options.alpha, method.atoms.numpy()
    validation_rows, test_rows = (
        (each.reshape(len(each), -1) / 255 - method.kind.mean.numpy()).astype(np.float32)
        for each in (validation, test)
    )

    def objective(rows: np.ndarray, codes: np.ndarray, atoms: np.ndarray) -> float:
        return float((np.square(rows - codes @ atoms).sum(1) / 2 + alpha * abs(codes).sum(1)).mean())

    def lasso(rows: np.ndarray, atoms: np.ndarray, iterations: int) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # that it has not converged
            return sparse_encode(rows, atoms, algorithm="lasso_cd", alpha=alpha, max_iter=iterations)

    def lasso_objective(
        rows: np.ndarray, atoms: np.ndarray, iterations: int = _LASSO_ITERATIONS[-1]
    ) -> float:
        return objective(rows, lasso(rows, atoms, iterations), atoms)

    theirs, their_atoms = _fit_peer(runner, "dictionary", data, alpha)
    our_score = objective(test_rows, model.encode(test), atoms)
    their_score = lasso_objective(test_rows, their_atoms)
    quality, matches = f"objective {our_score:.4f} / {their_score:.4f}", our_score <= 1.01 * their_score
    yield Result("`sparse-coding`, fit", "scikit-learn", ours, theirs, quality, matches, 2, training.size)

    # The peer gets our atoms, and the fewest iterations that come within 1% of its own best.
    their_curve = partial(lasso_objective, validation_rows, atoms)
    iterations = stopping_point(their_curve, _LASSO_ITERATIONS, goal=1.01 * their_curve())
    encoders = partial(model.encode, test), partial(lasso, test_rows, atoms, iterations)
    ours, theirs = (Cost(min(timeit.repeat(encode, number=1, repeat=3))) for encode in encoders)
    quality = f"objective {our_score:.4f} / {lasso_objective(test_rows, atoms, iterations):.4f}"
    peer = f"scikit-learn, {iterations} iterations"
    matches = our_score <= 1.01 * lasso_objective(test_rows, atoms)
    yield Result("`sparse-coding`, encode 10,000", peer, ours, theirs, quality, matches, min_ratio=5)


def _fit_peer(
    runner: Runner, algorithm: str, data: Path, *arguments: object, python: str = sys.executable
) -> tuple[Cost, np.ndarray]:
    """Run one of `peers/linear.py`'s algorithms, and return its cost and the matrix that it learned."""
    output = runner.folder / "result.npy"
    cost, _ = runner.fit_peer("linear.py", algorithm, data, output, *arguments, python=python)
    return cost, np.load(output)


RACES = (som, kmeans, pca, sparse_coding)
