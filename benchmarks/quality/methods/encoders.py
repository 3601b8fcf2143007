"""The self-supervised encoders, beside the pixels and beside their own nets before training."""

import warnings
from collections.abc import Iterator
from functools import cache

from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score
from sklearn.neighbors import KNeighborsClassifier

from latentry.models.model import Model

from ...pictures import Pictures, eurosat, fashion, mnist
from ..figure import Figure
from ..shelf import Shelf, probe
from ..tables import table

_TITLES = {"fashion": "Fashion-MNIST", "mnist": "MNIST", "eurosat": "EuroSAT"}
_MOST_IMAGES = 8000  # of MNIST and EuroSAT
_FASHION = {"simclr": {"epochs": 12, "clusters": 10}, "moco": {"epochs": 10, "clusters": 10}}
_UNTRAINED = {"epochs": 1e-6, "learning_rate": 1e-12, "clusters": 2, "cluster_by": "centres"}


def pictures_of(data: str) -> tuple[Pictures, Pictures]:
    """The training and test splits of "fashion", "mnist" or "eurosat", as the encoders get them."""
    training, test = {"fashion": fashion, "mnist": mnist, "eurosat": eurosat}[data]()
    return training if data == "fashion" else training.first(_MOST_IMAGES), test


def encoder(shelf: Shelf, data: str, method: str = "simclr") -> Model:
    """The model `DATA-METHOD`. Fashion-MNIST's has a set length; the others have default options."""
    options = _FASHION[method] if data == "fashion" else {}
    return shelf.model(f"{data}-{method}", pictures_of(data)[0], method, **options)


def simclr(shelf: Shelf) -> Iterator[Figure]:
    for data in ("mnist", "eurosat"):
        beside = {"pixels": _pixel_probe(data), "untrained": _probe(_untrained(shelf, data), data)}
        least = max(1 - (1 - beside["pixels"]) / 2, beside["untrained"] + 0.05)
        yield Figure("`simclr`, probe", _TITLES[data], _probe(encoder(shelf, data), data), beside, least)


def simclr_fashion(shelf: Shelf) -> Iterator[Figure]:
    model, (training, test), data = encoder(shelf, "fashion"), fashion(), "fashion"
    beside = {"pixels": _pixel_probe(data), "untrained": _probe(_untrained(shelf, data), data)}
    yield Figure("`simclr`, probe", _TITLES[data], _probe(model, data), beside, max(0.88, *beside.values()))

    some, kmeans = training.first(10_000), KMeans(10, n_init=3, random_state=0)
    found = {
        "graph": model.cluster(test.images).clusters,
        "k-means on codes": kmeans.fit(model.encode(some.images)).predict(model.encode(test.images)),
        "k-means on pixels": kmeans.fit(some.pixels).predict(test.pixels),
    }
    scores = {name: float(normalized_mutual_info_score(test.labels, own)) for name, own in found.items()}
    yield Figure("`simclr`, NMI of 10 clusters", _TITLES[data], scores.pop("graph"), scores, least=0.68)


def moco(shelf: Shelf) -> Iterator[Figure]:
    own, other = (_probe(encoder(shelf, "fashion", method), "fashion") for method in ("moco", "simclr"))
    yield Figure("`moco`, probe, batches of 64", _TITLES["fashion"], own, {"simclr": other}, other - 0.02)


def contrastive(shelf: Shelf) -> Iterator[Figure]:
    training, test = pictures_of("eurosat")
    model = shelf.model("eurosat-contrastive", training, "contrastive", epochs=20)
    own, other = (
        KNeighborsClassifier()
        .fit(each.encode(training.images), training.labels)
        .score(each.encode(test.images), test.labels)
        for each in (model, encoder(shelf, "eurosat"))
    )
    yield Figure("`contrastive`, 5-NN", _TITLES["eurosat"], float(own), {"simclr": other}, float(other))


def context_prediction(shelf: Shelf) -> Iterator[Figure]:
    method, title = "context-prediction", _TITLES["mnist"]
    model = shelf.model(f"mnist-{method}", pictures_of("mnist")[0], method, epochs=5)
    right, untrained = model.manifest.metrics["position_accuracy"], _untrained(shelf, "mnist", method)
    yield Figure(f"`{method}`, right place", title, right, {"chance": 1 / 8}, least=0.5)
    beside = {"pixels": _pixel_probe("mnist"), "untrained": _probe(untrained, "mnist")}
    yield Figure(f"`{method}`, probe", title, _probe(model, "mnist"), beside, beside["untrained"])


def simclr_table(shelf: Shelf) -> Iterator[Figure]:
    """With few labels, where a good code matters most: the mean of 20 probes, each with 100 of them."""
    rows = table("adult", 0).sample(10_000, random_state=0)
    labels, scores = rows.pop("income").to_numpy(), {}
    for name, options in (("trained", {"epochs": 20}), ("untrained", _UNTRAINED)):
        model = shelf.model(f"adult-simclr-{name}", rows[:5000], "simclr", **options)
        with warnings.catch_warnings(action="ignore"):  # of rare countries that it has not seen
            codes = model.encode(rows).to_numpy()
        few = (slice(start, start + 100) for start in range(0, 2000, 100))
        scores[name] = sum(probe(codes[own], labels[own], codes[5000:], labels[5000:]) for own in few) / 20
    yield Figure(
        "`simclr`, probe with 100 labels", "Adult", scores.pop("trained"), scores, scores["untrained"]
    )


def _untrained(shelf: Shelf, data: str, method: str = "simclr") -> Model:
    return shelf.model(f"{data}-{method}-untrained", pictures_of(data)[0].first(2000), method, **_UNTRAINED)


def _probe(model: Model, data: str) -> float:
    training, test = pictures_of(data)
    return probe(model.encode(training.images), training.labels, model.encode(test.images), test.labels)


@cache
def _pixel_probe(data: str) -> float:
    training, test = pictures_of(data)
    return probe(training.pixels, training.labels, test.pixels, test.labels)


WORKS = (simclr, simclr_fashion, simclr_table, moco, contrastive, context_prediction)
