"""k-means, Kohonen's rules, the map, PCA, sparse coding and their chains."""

from collections.abc import Iterator

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from latentry.metrics.clustering import nmi_and_purity
from latentry.training import restore

from ...datasets import fashion, patches, read_table
from ..metric import Metric
from ..models import ModelCache

_ROWS = 12_000
_FOLDS = 10


def kmeans(models: ModelCache) -> Iterator[Metric]:
    """The loss is within 1% of scikit-learn's, and no cluster is empty."""
    training, test = fashion()[0].first(_ROWS), fashion()[1]
    reference = -KMeans(32, random_state=0).fit(training.pixels).score(test.pixels) / len(test.images)
    reply = models.train("fashion-kmeans", training, "kmeans", clusters=32).cluster(test.images)
    loss = np.square(reply.distances).mean()
    yield Metric("`kmeans`, test loss", "Fashion-MNIST", loss, {"KMeans": reference}, max=1.01 * reference)
    yield Metric("`kmeans`, clusters in use", "Fashion-MNIST", len(set(reply.clusters)), min=32, spec="d")


def kohonen(models: ModelCache) -> Iterator[Metric]:
    """Winner-takes-most leaves no dead unit, and has a lower loss than winner-takes-all."""
    training, test = fashion()[0].first(_ROWS), fashion()[1]
    options = {"clusters": 32, "start": "random"}
    soft, hard = (
        models.train(f"fashion-{rule}", training, "kohonen", rule=rule, **options).cluster(test.images)
        for rule in ("wtm", "wta")
    )
    dead = [32 - len(set(reply.clusters)) for reply in (soft, hard)]
    yield Metric("`kohonen`, dead units of 32", "Fashion-MNIST", dead[0], {"wta": dead[1]}, max=0, spec="d")
    losses = [np.square(reply.distances).mean() for reply in (soft, hard)]
    yield Metric("`kohonen`, test loss", "Fashion-MNIST", losses[0], {"wta": losses[1]}, max=losses[1])


def som(models: ModelCache) -> Iterator[Metric]:
    """Cross-validated: a member's party is the majority at their node, or at the nearest occupied ones."""
    votes = read_table("votes").sample(frac=1, random_state=100, ignore_index=True)
    democrat, right = (votes.pop("party") == "democrat").to_numpy(), []
    for fold in range(_FOLDS):
        test = votes.index % _FOLDS == fold
        nodes = models.train(f"votes-som-{fold}", votes[~test], "som").encode(votes).to_numpy()
        distances = np.linalg.norm(nodes[test, None] - nodes[~test], axis=2)
        voters = distances == distances.min(1, keepdims=True)
        right += list(((voters & democrat[~test]).sum(1) > voters.sum(1) / 2) == democrat[test])
    baselines = {"the larger party": democrat.mean()}
    yield Metric("`som`, node-majority accuracy", "house votes", float(np.mean(right)), baselines, min=0.9)


def pca(models: ModelCache) -> Iterator[Metric]:
    """It keeps as much variance as scikit-learn's."""
    training, test = fashion()[0].first(_ROWS), fashion()[1]
    reference = PCA(32).fit(training.pixels).transform(test.pixels).var(0).sum()
    kept = models.train("fashion-pca", training, "pca", latent=32).encode(test.images).var(0).sum()
    yield Metric(
        "`pca`, test variance kept", "Fashion-MNIST", kept, {"scikit-learn": reference}, 0.995 * reference
    )


def sparse_coding(models: ModelCache) -> Iterator[Metric]:
    """The atoms are edges. Their gradients have a coherence of 1 for stripes, and 0 for a blob or noise."""
    patch_images, scores = patches(fashion()[0], 60_000), {}
    for method, latent, buffer in (("sparse-coding", 128, "atoms"), ("pca", 64, "axes")):
        models.train(name := f"patches-{method}", patch_images, method, latent=latent, clusters=2)
        atoms = getattr(restore(models.store, name).method, buffer).numpy().reshape(-1, 8, 8)
        down, across = np.gradient(atoms, axis=(1, 2))
        doubled_angles = (across + 1j * down) ** 2
        scores[method] = float(np.median(abs(doubled_angles.sum((1, 2))) / abs(doubled_angles).sum((1, 2))))
    ours = scores.pop("sparse-coding")
    yield Metric(
        "`sparse-coding`, atoms' coherence", "Fashion-MNIST patches", ours, scores, min=scores["pca"]
    )


def chain(models: ModelCache) -> Iterator[Metric]:
    """k-means on an autoencoder's codes, against k-means on pixels."""
    training, test = fashion()[0].first(_ROWS), fashion()[1]
    models.train("fashion-chain-start", training, "ae", latent=10, epochs=10)
    scores = []
    for name, source in (("fashion-chain", "fashion-chain-start"), ("fashion-unchained", None)):
        model = models.train(name, training, "kmeans", clusters=10, source=source)
        scores.append(nmi_and_purity(test.labels, model.cluster(test.images).clusters)["nmi"])
    yield Metric("`kmeans` on an `ae`'s codes, NMI", "Fashion-MNIST", scores[0], {"on pixels": scores[1]})


CHECKS = (kmeans, kohonen, som, pca, sparse_coding, chain)
