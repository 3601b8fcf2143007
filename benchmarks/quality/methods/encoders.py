"""The self-supervised encoders, against raw pixels and against their own untrained networks."""

import warnings
from collections.abc import Iterator
from functools import cache

from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score
from sklearn.neighbors import KNeighborsClassifier

from latentry.models.model import Model

from ...datasets import ImageSet, eurosat, fashion, mnist
from ..metric import Metric
from ..models import ModelCache
from ..scores import linear_probe
from ..splits import load_table

_TITLES = {"fashion": "Fashion-MNIST", "mnist": "MNIST", "eurosat": "EuroSAT"}
_MAX_IMAGES = 8000  # of MNIST and EuroSAT
_FASHION = {"simclr": {"epochs": 12, "clusters": 10}, "moco": {"epochs": 10, "clusters": 10}}
_UNTRAINED = {"epochs": 1e-6, "learning_rate": 1e-12, "clusters": 2, "cluster_by": "centres"}


def encoder_splits(data: str) -> tuple[ImageSet, ImageSet]:
    """The training and test splits of "fashion", "mnist" or "eurosat" that the encoders use."""
    training, test = {"fashion": fashion, "mnist": mnist, "eurosat": eurosat}[data]()
    return training if data == "fashion" else training.first(_MAX_IMAGES), test


def encoder(models: ModelCache, data: str, method: str = "simclr") -> Model:
    """The encoder of `data`. Fashion-MNIST's has a set number of epochs; the others have the defaults."""
    options = _FASHION[method] if data == "fashion" else {}
    return models.train(f"{data}-{method}", encoder_splits(data)[0], method, **options)


def simclr(models: ModelCache) -> Iterator[Metric]:
    """A linear probe on its codes halves the error of one on pixels."""
    for data in ("mnist", "eurosat"):
        baselines = {"pixels": _pixel_probe(data), "untrained": _probe(_untrained(models, data), data)}
        minimum = max(1 - (1 - baselines["pixels"]) / 2, baselines["untrained"] + 0.05)
        yield Metric(
            "`simclr`, probe", _TITLES[data], _probe(encoder(models, data), data), baselines, minimum
        )


def simclr_fashion(models: ModelCache) -> Iterator[Metric]:
    """The linear probe and the clusters on Fashion-MNIST."""
    model, (training, test), data = encoder(models, "fashion"), fashion(), "fashion"
    baselines = {"pixels": _pixel_probe(data), "untrained": _probe(_untrained(models, data), data)}
    yield Metric(
        "`simclr`, probe", _TITLES[data], _probe(model, data), baselines, max(0.88, *baselines.values())
    )

    subset, kmeans = training.first(10_000), KMeans(10, n_init=3, random_state=0)
    assigned = {
        "graph": model.cluster(test.images).clusters,
        "k-means on codes": kmeans.fit(model.encode(subset.images)).predict(model.encode(test.images)),
        "k-means on pixels": kmeans.fit(subset.pixels).predict(test.pixels),
    }
    scores = {name: float(normalized_mutual_info_score(test.labels, each)) for name, each in assigned.items()}
    yield Metric("`simclr`, NMI of 10 clusters", _TITLES[data], scores.pop("graph"), scores, min=0.68)


def moco(models: ModelCache) -> Iterator[Metric]:
    """With small batches, its probe is nearly as good as `simclr`'s."""
    ours, other = (_probe(encoder(models, "fashion", method), "fashion") for method in ("moco", "simclr"))
    yield Metric("`moco`, probe, batches of 64", _TITLES["fashion"], ours, {"simclr": other}, other - 0.02)


def contrastive(models: ModelCache) -> Iterator[Metric]:
    """With labels, its nearest neighbours are better than `simclr`'s."""
    training, test = encoder_splits("eurosat")
    model = models.train("eurosat-contrastive", training, "contrastive", epochs=20)
    ours, other = (
        KNeighborsClassifier()
        .fit(each.encode(training.images), training.labels)
        .score(each.encode(test.images), test.labels)
        for each in (model, encoder(models, "eurosat"))
    )
    yield Metric("`contrastive`, 5-NN", _TITLES["eurosat"], float(ours), {"simclr": other}, float(other))


def context_prediction(models: ModelCache) -> Iterator[Metric]:
    """It learns where a patch lies, and its codes beat the untrained network's."""
    method, title = "context-prediction", _TITLES["mnist"]
    model = models.train(f"mnist-{method}", encoder_splits("mnist")[0], method, epochs=5)
    right, untrained = model.manifest.metrics["position_accuracy"], _untrained(models, "mnist", method)
    yield Metric(f"`{method}`, right place", title, right, {"chance": 1 / 8}, min=0.5)
    baselines = {"pixels": _pixel_probe("mnist"), "untrained": _probe(untrained, "mnist")}
    yield Metric(f"`{method}`, probe", title, _probe(model, "mnist"), baselines, baselines["untrained"])


def simclr_table(models: ModelCache) -> Iterator[Metric]:
    """On a table, the mean of 20 probes with 100 labels each, where a good code matters most."""
    rows = load_table("adult", 0).sample(10_000, random_state=0)
    labels, scores = rows.pop("income").to_numpy(), {}
    for name, options in (("trained", {"epochs": 20}), ("untrained", _UNTRAINED)):
        model = models.train(f"adult-simclr-{name}", rows[:5000], "simclr", **options)
        with warnings.catch_warnings(action="ignore"):  # of rare countries that it has not seen
            codes = model.encode(rows).to_numpy()
        few = (slice(start, start + 100) for start in range(0, 2000, 100))
        scores[name] = (
            sum(linear_probe(codes[part], labels[part], codes[5000:], labels[5000:]) for part in few) / 20
        )
    yield Metric(
        "`simclr`, probe with 100 labels", "Adult", scores.pop("trained"), scores, scores["untrained"]
    )


def _untrained(models: ModelCache, data: str, method: str = "simclr") -> Model:
    return models.train(
        f"{data}-{method}-untrained", encoder_splits(data)[0].first(2000), method, **_UNTRAINED
    )


def _probe(model: Model, data: str) -> float:
    training, test = encoder_splits(data)
    return linear_probe(
        model.encode(training.images), training.labels, model.encode(test.images), test.labels
    )


@cache
def _pixel_probe(data: str) -> float:
    training, test = encoder_splits(data)
    return linear_probe(training.pixels, training.labels, test.pixels, test.labels)


CHECKS = (simclr, simclr_fashion, simclr_table, moco, contrastive, context_prediction)
