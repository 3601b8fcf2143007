"""k-means, Kohonen's rules, the map, PCA, sparse coding and their chains."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from latentry.metrics.agreement import agreement
from latentry.training import restore

from ...pictures import data_file, fashion, patches
from ..figure import Figure
from ..shelf import Shelf

_ROWS = 12_000
_FOLDS = 10


def kmeans(shelf: Shelf) -> Iterator[Figure]:
    training, test = fashion()[0].first(_ROWS), fashion()[1]
    reference = -KMeans(32, random_state=0).fit(training.pixels).score(test.pixels) / len(test.images)
    answer = shelf.model("fashion-kmeans", training, "kmeans", clusters=32).cluster(test.images)
    loss = np.square(answer.distances).mean()
    yield Figure("`kmeans`, test loss", "Fashion-MNIST", loss, {"KMeans": reference}, most=1.01 * reference)
    yield Figure("`kmeans`, clusters in use", "Fashion-MNIST", len(set(answer.clusters)), least=32, style="d")


def kohonen(shelf: Shelf) -> Iterator[Figure]:
    training, test = fashion()[0].first(_ROWS), fashion()[1]
    soft, hard = (
        shelf.model(f"fashion-{rule}", training, "kohonen", clusters=32, rule=rule, start="random").cluster(
            test.images
        )
        for rule in ("wtm", "wta")
    )
    dead = [32 - len(set(answer.clusters)) for answer in (soft, hard)]
    yield Figure("`kohonen`, dead units of 32", "Fashion-MNIST", dead[0], {"wta": dead[1]}, most=0, style="d")
    losses = [np.square(answer.distances).mean() for answer in (soft, hard)]
    yield Figure("`kohonen`, test loss", "Fashion-MNIST", losses[0], {"wta": losses[1]}, most=losses[1])


def som(shelf: Shelf) -> Iterator[Figure]:
    """Each member is judged once, by a map that never saw them. An empty node takes the nearest votes."""
    votes = pd.read_csv(data_file("house-votes-84.csv")).sample(frac=1, random_state=100, ignore_index=True)
    democrat, right = (votes.pop("party") == "democrat").to_numpy(), []
    for fold in range(_FOLDS):
        fresh = votes.index % _FOLDS == fold
        nodes = shelf.model(f"votes-som-{fold}", votes[~fresh], "som").encode(votes).to_numpy()
        apart = np.linalg.norm(nodes[fresh, None] - nodes[~fresh], axis=2)
        voters = apart == apart.min(1, keepdims=True)
        right += list(((voters & democrat[~fresh]).sum(1) > voters.sum(1) / 2) == democrat[fresh])
    beside = {"the larger party": democrat.mean()}
    yield Figure("`som`, node-majority accuracy", "house votes", float(np.mean(right)), beside, least=0.9)


def pca(shelf: Shelf) -> Iterator[Figure]:
    training, test = fashion()[0].first(_ROWS), fashion()[1]
    reference = PCA(32).fit(training.pixels).transform(test.pixels).var(0).sum()
    kept = shelf.model("fashion-pca", training, "pca", latent=32).encode(test.images).var(0).sum()
    yield Figure(
        "`pca`, test variance kept", "Fashion-MNIST", kept, {"scikit-learn": reference}, 0.995 * reference
    )


def sparse_coding(shelf: Shelf) -> Iterator[Figure]:
    """An edge has one direction, so its gradients are coherent: 1 for stripes, and 0 for a blob or noise."""
    squares, found = patches(fashion()[0], 60_000), {}
    for method, latent, buffer in (("sparse-coding", 128, "atoms"), ("pca", 64, "axes")):
        shelf.model(name := f"patches-{method}", squares, method, latent=latent, clusters=2)
        atoms = getattr(restore(shelf.store, name).method, buffer).numpy().reshape(-1, 8, 8)
        down, across = np.gradient(atoms, axis=(1, 2))
        turns = (across + 1j * down) ** 2
        found[method] = float(np.median(abs(turns.sum((1, 2))) / abs(turns).sum((1, 2))))
    ours = found.pop("sparse-coding")
    yield Figure(
        "`sparse-coding`, atoms' coherence", "Fashion-MNIST patches", ours, found, least=found["pca"]
    )


def chain(shelf: Shelf) -> Iterator[Figure]:
    training, test = fashion()[0].first(_ROWS), fashion()[1]
    shelf.model("fashion-chain-start", training, "ae", latent=10, epochs=10)
    chained, plain = (
        agreement(
            test.labels,
            shelf.model(name, training, "kmeans", clusters=10, source=source).cluster(test.images).clusters,
        )
        for name, source in (("fashion-chain", "fashion-chain-start"), ("fashion-unchained", None))
    )
    yield Figure(
        "`kmeans` on an `ae`'s codes, NMI", "Fashion-MNIST", chained["nmi"], {"on pixels": plain["nmi"]}
    )


WORKS = (kmeans, kohonen, som, pca, sparse_coding, chain)
