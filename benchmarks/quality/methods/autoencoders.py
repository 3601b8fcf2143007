"""Each kind of autoencoder against a control of the same sizes, scored on MNIST's test images."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.ndimage import median_filter

from latentry.models.model import Model

from ...datasets import ImageSet, mnist
from ..metric import Metric
from ..models import ModelCache
from ..scores import accuracy

_ROWS, _TEST_ROWS, _LABELS = 10_000, 2000, 100
_SIZES = {"hidden": [256], "epochs": 12}
_STEPS_ON_LABELS = 800  # as many as 12 epochs of all the rows


def _model(models: ModelCache, name: str, method: str, data: ImageSet | None = None, **options: Any) -> Model:
    return models.train(f"digits-{name}", data or mnist()[0].first(_ROWS), method, clusters=10, **options)


def _pair(models: ModelCache, method: str) -> list[Model]:
    """The method's model, and `ae`'s."""
    return [_model(models, each, each, **_SIZES) for each in (method, "ae")]


def _test_images() -> np.ndarray:
    return mnist()[1].images[:_TEST_ROWS].astype(np.float32)


def _error(images: np.ndarray, where: np.ndarray | bool = True) -> float:
    """The mean squared error of the test pixels that `where` selects, on a scale of 0 to 1."""
    return float(np.square((images - _test_images()) / 255).mean(where=where))


def _error_metric(measure: str, ours: float, baselines: dict[str, float], spec: str = ".4f") -> Metric:
    """A metric that must be no higher than any baseline."""
    return Metric(measure, "MNIST", ours, baselines, max=min(baselines.values()), spec=spec)


def denoising_ae(models: ModelCache) -> Iterator[Metric]:
    """It removes three kinds of noise better than `ae` and a median filter."""
    clean, random = _test_images(), np.random.default_rng(0)
    corrupted = random.random(clean.shape) < 0.25
    for name, noisy in {
        "Gaussian noise of 0.3": (clean + random.normal(0, 0.3 * 255, clean.shape)).clip(0, 255),
        "25% of pixels black": np.where(corrupted, 0, clean),
        "25% salt and pepper": np.where(corrupted, random.choice([0.0, 255.0], clean.shape), clean),
    }.items():
        ours, plain = (_error(model.denoise(noisy).outputs) for model in _pair(models, "denoising-ae"))
        filtered = _error(median_filter(noisy, size=(1, 3, 3)))
        yield _error_metric(
            f"`denoising-ae`, error after {name}", ours, {"ae": plain, "median filter": filtered}
        )


def sparse_ae(models: ModelCache) -> Iterator[Metric]:
    """Under each penalty, most of a code is exactly zero and few units are dead."""
    for penalty in ("topk", "l1", "kl", "weights"):
        model = _model(models, f"sparse-{penalty}", "sparse-ae", penalty=penalty, epochs=_SIZES["epochs"])
        active, title = model.encode(_test_images()) != 0, f"`sparse-ae`, `{penalty}`"
        baselines = {"error": _error(model.reconstruct(_test_images()).outputs)}
        yield Metric(f"{title}, exact zeros", "MNIST", 1 - active.mean(), baselines, min=0.5)
        yield Metric(f"{title}, dead units", "MNIST", 1 - active.any(0).mean(), max=0.1)
        if penalty == "topk":
            exact = np.mean(active.sum(1) == model.manifest.options["topk"])
            yield Metric(f"{title}, codes with exactly k", "MNIST", exact, min=1)


def masked_ae(models: ModelCache) -> Iterator[Metric]:
    """It fills hidden pixels better than `ae` and the mean image."""
    clean, random, pair = _test_images(), np.random.default_rng(0), _pair(models, "masked-ae")
    mean = mnist()[0].images[:_ROWS].mean(0)
    for name, hidden in {
        "half of the 4x4 patches": (random.random((len(clean), 7, 7)) < 0.5).repeat(4, 1).repeat(4, 2),
        "the lower half": np.broadcast_to(np.arange(28)[:, None] >= 14, clean.shape),
        "30% of the pixels": random.random(clean.shape) < 0.3,
    }.items():
        masked = np.where(hidden, np.nan, clean)
        ours, plain = (_error(model.denoise(masked).outputs, hidden) for model in pair)
        yield _error_metric(
            f"`masked-ae`, error in {name}", ours, {"ae": plain, "mean": _error(mean, hidden)}
        )
    ours, plain = (_error(model.reconstruct(clean).outputs) for model in pair)
    yield Metric("`masked-ae`, error of whole images", "MNIST", ours, {"ae": plain}, spec=".4f")


def contractive_ae(models: ModelCache) -> Iterator[Metric]:
    """Its codes move less than `ae`'s when the input is perturbed."""
    clean = _test_images()
    moved = (clean + np.random.default_rng(0).normal(0, 4, clean.shape)).clip(0, 255)

    def ratio(model: Model) -> float:
        """How far the codes move over how far the images do, each relative to its own spread."""
        spans = [
            np.linalg.norm((after - before).reshape(len(clean), -1), axis=1) / before.var(0).sum() ** 0.5
            for before, after in ((model.encode(clean), model.encode(moved)), (clean, moved))
        ]
        return float(np.mean(spans[0] / spans[1]))

    first, plain = _pair(models, "contractive-ae")
    second = _model(models, "contractive-ae-2", "contractive-ae", order=2, **_SIZES)
    for order, model in enumerate((first, second), 1):
        yield _error_metric(
            f"`contractive-ae`, order {order}, contraction ratio", ratio(model), {"ae": ratio(plain)}
        )


def relational_ae(models: ModelCache) -> Iterator[Metric]:
    """Its reconstructions keep the large dot products between images better than `ae`."""

    def products(images: np.ndarray) -> np.ndarray:
        pixels = images.reshape(len(images), -1) / 255
        return (pixels @ pixels.T)[np.triu_indices(len(images), 1)]

    true = products(clean := _test_images())
    kept = [products(model.reconstruct(clean).outputs) for model in _pair(models, "relational-ae")]
    ours, plain = (
        np.square(each.clip(min=np.median(true)) - true.clip(min=np.median(true))).mean() for each in kept
    )
    yield _error_metric(
        "`relational-ae`, error of dot products over their median", ours, {"ae": plain}, ".2f"
    )


def stacked_ae(models: ModelCache) -> Iterator[Metric]:
    """Layer-wise pretraining lowers the loss, and fine-tuning lowers the error further."""
    stages = _model(models, "stacked-ae", "stacked-ae", **_SIZES).manifest.metrics["stages"]
    yield _error_metric(
        "`stacked-ae`, the stack's loss", stages["stacked"], {"untrained": stages["untrained"]}, ".1f"
    )
    stack = _model(models, "stack", "stacked-ae", finetune="none", **_SIZES)
    ours, before = (
        _error(model.reconstruct(_test_images()).outputs) for model in (_pair(models, "stacked-ae")[0], stack)
    )
    yield _error_metric("`stacked-ae`, error after fine-tuning", ours, {"the stack": before})


def _few_labels() -> ImageSet:
    """The training images, of which only ten of each digit keep their labels."""
    images, labels = mnist()[0].first(_ROWS)
    kept = np.concatenate([np.flatnonzero(labels == digit)[: _LABELS // 10] for digit in range(10)])
    return ImageSet(images, np.where(np.isin(np.arange(_ROWS), kept), labels, -1))


def supervised_ae(models: ModelCache) -> Iterator[Metric]:
    """Unlabelled rows raise the accuracy over training on the labelled ones alone."""
    few = _few_labels()
    labelled = few.take(few.labels >= 0)
    alone = _model(models, "labels-alone", "supervised-ae", labelled, **_SIZES | {"epochs": _STEPS_ON_LABELS})
    for name, title, options in (("", "", {}), ("-loose", " and `consistency=0`", {"consistency": 0})):
        model = _model(models, f"supervised-ae{name}", "supervised-ae", few, **_SIZES, **options)
        yield _accuracy_metric(
            f"`supervised-ae`, accuracy with 1% of labels{title}", model, "those rows alone", alone
        )


def tangent_classifier(models: ModelCache) -> Iterator[Metric]:
    """The tangent penalty raises the accuracy with 100 labels."""
    source = _model(models, "contractive-ae", "contractive-ae", **_SIZES).manifest.name
    ours, without = (
        _model(models, name, "tangent-classifier", _few_labels(), source=source, **options)
        for name, options in (("tangents", {}), ("no-tangents", {"tangent_weight": 0}))
    )
    yield _accuracy_metric("`tangent-classifier`, accuracy with 100 labels", ours, "no penalty", without)


def _accuracy_metric(measure: str, model: Model, name: str, control: Model) -> Metric:
    ours, baseline = (accuracy(each, mnist()[1]) for each in (model, control))
    return Metric(measure, "MNIST", ours, {name: baseline}, min=baseline)


CHECKS = (
    denoising_ae,
    sparse_ae,
    masked_ae,
    contractive_ae,
    relational_ae,
    stacked_ae,
    supervised_ae,
    tangent_classifier,
)
