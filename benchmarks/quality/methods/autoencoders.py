"""Each kind of autoencoder beside its control, with the same sizes, judged on MNIST's test images."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.ndimage import median_filter

from latentry.models.model import Model

from ...pictures import Pictures, mnist
from ..figure import Figure
from ..shelf import Shelf

_ROWS, _TEST_ROWS, _LABELS = 10_000, 2000, 100
_SIZES = {"hidden": [256], "epochs": 12}
_STEPS_ON_LABELS = 800  # as many as 12 epochs of all the rows


def _model(shelf: Shelf, name: str, method: str, data: Pictures | None = None, **options: Any) -> Model:
    return shelf.model(f"digits-{name}", data or mnist()[0].first(_ROWS), method, clusters=10, **options)


def _pair(shelf: Shelf, method: str) -> list[Model]:
    """The method's model, and `ae`'s."""
    return [_model(shelf, each, each, **_SIZES) for each in (method, "ae")]


def _test_images() -> np.ndarray:
    return mnist()[1].images[:_TEST_ROWS].astype(np.float32)


def _error(images: np.ndarray, where: np.ndarray | bool = True) -> float:
    """The mean squared miss of a test pixel, with the range as 1."""
    return float(np.square((images - _test_images()) / 255).mean(where=where))


def _lower(measure: str, ours: float, beside: dict[str, float], style: str = ".4f") -> Figure:
    return Figure(measure, "MNIST", ours, beside, most=min(beside.values()), style=style)


def denoising_ae(shelf: Shelf) -> Iterator[Figure]:
    clean, random = _test_images(), np.random.default_rng(0)
    hit = random.random(clean.shape) < 0.25
    for name, noisy in {
        "Gaussian noise of 0.3": (clean + random.normal(0, 0.3 * 255, clean.shape)).clip(0, 255),
        "25% of pixels black": np.where(hit, 0, clean),
        "25% salt and pepper": np.where(hit, random.choice([0.0, 255.0], clean.shape), clean),
    }.items():
        ours, plain = (_error(model.denoise(noisy).outputs) for model in _pair(shelf, "denoising-ae"))
        filtered = _error(median_filter(noisy, size=(1, 3, 3)))
        yield _lower(f"`denoising-ae`, error after {name}", ours, {"ae": plain, "median filter": filtered})


def sparse_ae(shelf: Shelf) -> Iterator[Figure]:
    for penalty in ("topk", "l1", "kl", "weights"):
        model = _model(shelf, f"sparse-{penalty}", "sparse-ae", penalty=penalty, epochs=_SIZES["epochs"])
        fired, title = model.encode(_test_images()) != 0, f"`sparse-ae`, `{penalty}`"
        beside = {"error": _error(model.reconstruct(_test_images()).outputs)}
        yield Figure(f"{title}, exact zeros", "MNIST", 1 - fired.mean(), beside, least=0.5)
        yield Figure(f"{title}, dead units", "MNIST", 1 - fired.any(0).mean(), most=0.1)
        if penalty == "topk":
            exact = np.mean(fired.sum(1) == model.manifest.options["topk"])
            yield Figure(f"{title}, codes with exactly k", "MNIST", exact, least=1)


def masked_ae(shelf: Shelf) -> Iterator[Figure]:
    clean, random, models = _test_images(), np.random.default_rng(0), _pair(shelf, "masked-ae")
    mean = mnist()[0].images[:_ROWS].mean(0)
    for name, hidden in {
        "half of the 4x4 patches": (random.random((len(clean), 7, 7)) < 0.5).repeat(4, 1).repeat(4, 2),
        "the lower half": np.broadcast_to(np.arange(28)[:, None] >= 14, clean.shape),
        "30% of the pixels": random.random(clean.shape) < 0.3,
    }.items():
        holed = np.where(hidden, np.nan, clean)
        ours, plain = (_error(model.denoise(holed).outputs, hidden) for model in models)
        yield _lower(f"`masked-ae`, error in {name}", ours, {"ae": plain, "mean": _error(mean, hidden)})
    ours, plain = (_error(model.reconstruct(clean).outputs) for model in models)
    yield Figure("`masked-ae`, error of whole images", "MNIST", ours, {"ae": plain}, style=".4f")


def contractive_ae(shelf: Shelf) -> Iterator[Figure]:
    clean = _test_images()
    moved = (clean + np.random.default_rng(0).normal(0, 4, clean.shape)).clip(0, 255)

    def ratio(model: Model) -> float:
        """Of how far codes move to how far images do, each against its own spread."""
        spans = [
            np.linalg.norm((after - before).reshape(len(clean), -1), axis=1) / before.var(0).sum() ** 0.5
            for before, after in ((model.encode(clean), model.encode(moved)), (clean, moved))
        ]
        return float(np.mean(spans[0] / spans[1]))

    first, plain = _pair(shelf, "contractive-ae")
    second = _model(shelf, "contractive-ae-2", "contractive-ae", order=2, **_SIZES)
    for order, model in enumerate((first, second), 1):
        yield _lower(
            f"`contractive-ae`, order {order}, contraction ratio", ratio(model), {"ae": ratio(plain)}
        )


def relational_ae(shelf: Shelf) -> Iterator[Figure]:
    def products(images: np.ndarray) -> np.ndarray:
        pixels = images.reshape(len(images), -1) / 255
        return (pixels @ pixels.T)[np.triu_indices(len(images), 1)]

    true = products(clean := _test_images())
    kept = [products(model.reconstruct(clean).outputs) for model in _pair(shelf, "relational-ae")]
    ours, plain = (
        np.square(own.clip(min=np.median(true)) - true.clip(min=np.median(true))).mean() for own in kept
    )
    yield _lower("`relational-ae`, error of dot products over their median", ours, {"ae": plain}, ".2f")


def stacked_ae(shelf: Shelf) -> Iterator[Figure]:
    stages = _model(shelf, "stacked-ae", "stacked-ae", **_SIZES).manifest.metrics["stages"]
    yield _lower(
        "`stacked-ae`, the stack's loss", stages["stacked"], {"untrained": stages["untrained"]}, ".1f"
    )
    stack = _model(shelf, "stack", "stacked-ae", finetune="none", **_SIZES)
    ours, before = (
        _error(model.reconstruct(_test_images()).outputs) for model in (_pair(shelf, "stacked-ae")[0], stack)
    )
    yield _lower("`stacked-ae`, error after fine-tuning", ours, {"the stack": before})


def _few_labels() -> Pictures:
    """Ten images of each digit keep their labels."""
    images, labels = mnist()[0].first(_ROWS)
    kept = np.concatenate([np.flatnonzero(labels == digit)[: _LABELS // 10] for digit in range(10)])
    return Pictures(images, np.where(np.isin(np.arange(_ROWS), kept), labels, -1))


def _accuracy(model: Model) -> float:
    predictions = model.predict(mnist()[1].images).predictions
    return float(np.mean([row["labels"] for row in predictions] == mnist()[1].labels))


def supervised_ae(shelf: Shelf) -> Iterator[Figure]:
    few = _few_labels()
    labelled = Pictures(*(part[few.labels >= 0] for part in few))
    alone = _model(shelf, "labels-alone", "supervised-ae", labelled, **_SIZES | {"epochs": _STEPS_ON_LABELS})
    for name, title, options in (("", "", {}), ("-loose", " and `consistency=0`", {"consistency": 0})):
        model = _model(shelf, f"supervised-ae{name}", "supervised-ae", few, **_SIZES, **options)
        yield _higher(f"`supervised-ae`, accuracy with 1% of labels{title}", model, "those rows alone", alone)


def tangent_classifier(shelf: Shelf) -> Iterator[Figure]:
    source = _model(shelf, "contractive-ae", "contractive-ae", **_SIZES).manifest.name
    ours, without = (
        _model(shelf, name, "tangent-classifier", _few_labels(), source=source, **options)
        for name, options in (("tangents", {}), ("no-tangents", {"tangent_weight": 0}))
    )
    yield _higher("`tangent-classifier`, accuracy with 100 labels", ours, "no penalty", without)


def _higher(measure: str, model: Model, name: str, control: Model) -> Figure:
    return Figure(measure, "MNIST", _accuracy(model), {name: (bar := _accuracy(control))}, least=bar)


WORKS = (
    denoising_ae,
    sparse_ae,
    masked_ae,
    contractive_ae,
    relational_ae,
    stacked_ae,
    supervised_ae,
    tangent_classifier,
)
