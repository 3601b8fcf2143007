"""k-means, the SOM, PCA and sparse coding on Fashion-MNIST. Both sides are scored by the same code."""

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
from latentry.training import restore
from latentry.training.data.examples import split

from ..pictures import fashion, patches
from ..workbench import peer_python
from .race import Race, Side, Track

_NODES = np.indices((20, 20)).reshape(2, -1).T


def som(track: Track) -> Iterator[Race]:
    def errors(prototypes: np.ndarray) -> tuple[float, float]:
        distances = euclidean_distances(fashion()[1].pixels, prototypes)
        best, second = distances.argsort(1)[:, :2].T
        return distances.min(1).mean(), (abs(_NODES[best] - _NODES[second]).max(1) > 1).mean()

    python = peer_python("xpysom", "numpy", "xpysom==1.0.7")
    theirs, prototypes = _theirs(track, "xpysom", _images(track), python=python)
    ours, model = track.ours(_images(track), "som", grid="20x20")
    own, other = errors(_decoded(model, _NODES)), errors(prototypes)
    quality = f"quantisation {own[0]:.3f} / {other[0]:.3f}, topographic {own[1]:.3f} / {other[1]:.3f}"
    is_equal = own[0] <= 1.01 * other[0] and own[1] <= other[1] + 0.02
    yield Race("`som`", "XPySom", ours, theirs, quality, is_equal, must=8)


def kmeans(track: Track) -> Iterator[Race]:
    def own_loss(model: Model) -> float:
        return float(np.square(model.cluster(fashion()[1].images).distances).mean())

    for peer, work, python, must in (
        ("MiniBatchKMeans", "minibatch_kmeans", sys.executable, 1),
        ("faiss", "faiss_kmeans", peer_python("faiss", "faiss-cpu==1.16.1"), None),
    ):
        theirs, centres = _theirs(track, work, _images(track), python=python)
        loss = euclidean_distances(fashion()[1].pixels, centres, squared=True).min(1).mean()
        ours, model = track.ours_to(
            lambda model, loss=loss: own_loss(model) <= loss,
            (1, 2, 4, 8),
            _images(track),
            "kmeans",
            clusters=64,
        )
        quality = f"test loss {own_loss(model):.2f} / {loss:.2f}"
        yield Race("`kmeans`", peer, ours, theirs, quality, own_loss(model) <= loss, must)


def pca(track: Track) -> Iterator[Race]:
    """The peer gets the rows that we do not hold out, so that the subspaces can be the same."""
    images = fashion()[0].images
    theirs, axes = _theirs(track, "pca", track.saved("kept", images=images[split(len(images), 784)[0]]))
    ours, model = track.ours(_images(track), "pca", latent=32)
    angle = np.degrees(subspace_angles(_method(track, model).axes.numpy().T, axes.T).max())
    yield Race("`pca`", "scikit-learn", ours, theirs, f"widest angle {angle:.3f}°", angle < 0.5, must=0.8)


def sparse_coding(track: Track) -> Iterator[Race]:
    training, test = patches(fashion()[0], 60_000), patches(fashion()[1], 10_000)
    data = track.saved("patches", images=training)
    ours, model = track.ours(data, "sparse-coding", latent=128)
    method = _method(track, model)
    alpha, atoms = method.options.alpha, method.atoms.numpy()
    rows = (test.reshape(len(test), -1) / 255 - method.kind.mean.numpy()).astype(np.float32)

    def objective(codes: np.ndarray, atoms: np.ndarray) -> float:
        return float((np.square(rows - codes @ atoms).sum(1) / 2 + alpha * abs(codes).sum(1)).mean())

    def coded(atoms: np.ndarray, turns: int) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # that it has not converged
            return sparse_encode(rows, atoms, algorithm="lasso_cd", alpha=alpha, max_iter=turns)

    theirs, their_atoms = _theirs(track, "dictionary", data, alpha)
    own, other = objective(model.encode(test), atoms), objective(coded(their_atoms, 1000), their_atoms)
    quality = f"objective {own:.4f} / {other:.4f}"
    yield Race(
        "`sparse-coding`, fit", "scikit-learn", ours, theirs, quality, own <= 1.01 * other, 2, training.size
    )

    # The peer gets our atoms, and the fewest of its turns that come within 1% of its own best.
    best = objective(coded(atoms, 1000), atoms)
    turns = next(
        turns
        for turns in (5, 10, 15, 20, 30, 50, 100, 1000)
        if objective(coded(atoms, turns), atoms) <= 1.01 * best
    )
    works = partial(model.encode, test), partial(coded, atoms, turns)
    ours, theirs = (Side(min(timeit.repeat(work, number=1, repeat=3))) for work in works)
    quality = f"objective {own:.4f} / {objective(coded(atoms, turns), atoms):.4f}"
    peer = f"scikit-learn, {turns} turns"
    yield Race("`sparse-coding`, encode 10,000", peer, ours, theirs, quality, own <= 1.01 * best, must=5)


def _images(track: Track) -> Path:
    return track.saved("fashion", images=fashion()[0].images)


def _theirs(track: Track, work: str, data: Path, *more: object, **where: str) -> tuple[Side, np.ndarray]:
    side, _ = track.theirs("linear.py", work, data, result := track.folder / "result.npy", *more, **where)
    return side, np.load(result)


def _decoded(model: Model, codes: np.ndarray) -> np.ndarray:
    return model.generate(codes=codes).outputs.reshape(len(codes), -1) / 255


def _method(track: Track, model: Model):  # noqa: ANN202 (each race reads its own method's buffers)
    return restore(track.folder / "store", model.manifest.reference).method


RACES = (som, kmeans, pca, sparse_coding)
