"""Models that are derived from image encoders, each against its control."""

import io
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from latentry.data.readers.training_set import load_dataset
from latentry.models.engine import Engine
from latentry.models.model import Model
from latentry.models.recipe import Recipe
from latentry.models.runtime import Runtime
from latentry.training import restore
from latentry.training.fitting import fit_network
from latentry.training.progress import SilentProgress

from ...datasets import ImageSet, eurosat, mnist
from ..metric import Metric, mean_of_runs
from ..models import ModelCache
from ..scores import accuracy, linear_probe
from .encoders import encoder, encoder_splits

_SEEDS = range(100, 103)  # the defaults were chosen on seeds under 100, and on rows of the training sets
_EPISODES = range(100, 120)
_BATCH = 256
_DINO_SIDE = 98  # seven patches each way: six times as fast as at 224 pixels
_STUDENTS = {"student": {}, "dense-student": {"backbone": "mlp", "hidden": [192, 128], "epochs": 20}}
_DINO_STUDENT = {"flips": "all", "epochs": 80, "batch_size": 64}


def pretrained(models: ModelCache) -> Iterator[Metric]:
    """The served codes equal what transformers computes with the model's own processor."""
    import torch
    from transformers import AutoImageProcessor, AutoModel

    images = eurosat()[1].images[:8]
    for backbone in ("facebook/dinov2-small", "microsoft/resnet-50"):
        codes = models.train(backbone.partition("/")[2], images, "pretrained", source=backbone).encode(images)
        pixels = AutoImageProcessor.from_pretrained(backbone)(
            list(map(Image.fromarray, images)), return_tensors="pt"
        )
        with torch.no_grad():
            theirs = AutoModel.from_pretrained(backbone)(**pixels).pooler_output.flatten(1).numpy()
        error = float(np.linalg.norm(codes - theirs) / np.linalg.norm(theirs))
        yield Metric(f"pretrained: relative error of {backbone}", "eurosat", error, max=0.005, spec=".1e")


def transfer(models: ModelCache) -> Iterator[Metric]:
    """With ten labels a class, a `simclr` encoder beats the same network trained from scratch."""
    for data in ("mnist", "eurosat"):
        scores = mean_of_runs(_transfer_accuracies(models, data, seed) for seed in _SEEDS)
        baselines = {"from scratch": scores["scratch"]}
        title = "transfer: accuracy, 100 labelled among the rest"
        yield Metric(title, data, scores["among"], baselines, min=scores["scratch"] + 0.05)
        yield Metric("transfer: accuracy, the 100 images alone", data, scores["frozen"], baselines)


def _transfer_accuracies(models: ModelCache, data: str, seed: int) -> dict[str, float]:
    (training, test), source = encoder_splits(data), encoder(models, data).manifest.reference
    chosen = _sample_per_class(training, 10, seed)
    few = training.take(chosen)
    labels = np.where(np.isin(np.arange(len(training.labels)), chosen), training.labels, -1)
    ways = {
        "among": (ImageSet(training.images, labels), source),
        "frozen": (few, source),
        "scratch": (few, None),
    }
    return {
        way: accuracy(models.train(f"{data}-{way}-{seed}", image_set, "transfer", source=start), test)
        for way, (image_set, start) in ways.items()
    }


def multitask(models: ModelCache) -> Iterator[Metric]:
    """Auxiliary labels help: of 6,000 images 100 have their digit, and all have three facts about it."""
    (training, test), scores = (mnist()[0].first(6000), mnist()[1]), {}
    digits = training.labels
    others = {"odd": digits % 2, "high": digits // 5, "rest": digits % 3}
    with TemporaryDirectory() as folder:
        labels = np.where(np.arange(len(digits)) < 100, digits, -1)
        np.savez(file := Path(folder, "tasks.npz"), images=training.images, labels=labels, **others)
        for way, tasks in (("together", list(others)), ("alone", [])):
            sizes = {"hidden": [16, 32], "latent": 64, "epochs": 15 if tasks else 600}
            model = models.train(f"mnist-{way}", file, "multitask", label=["labels", *tasks], **sizes)
            scores[way] = accuracy(model, test)
    yield Metric(
        "multitask: accuracy with 100 labels", "mnist", scores.pop("together"), scores, scores["alone"]
    )


def few_shot(models: ModelCache) -> Iterator[Metric]:
    """An encoder of the digits 0 to 4 tells 5 to 9 apart. Episodes are fitted but not exported."""
    training, test = mnist()
    models.train("low-digits", training.images[training.labels < 5][:4000], "simclr", epochs=6)
    source = restore(models.store, "low-digits").method
    training, test = (each.take(each.labels >= 5) for each in (training, test))
    test = test.first(1000)

    def episode(shots: int, seed: int) -> dict[str, float]:
        few = training.take(_sample_per_class(training, shots, seed))
        dataset = load_dataset(few.images)
        dataset.labels["labels"] = few.labels
        network = fit_network(dataset, Recipe(method="few-shot"), SilentProgress(), source).network
        ours = network.run("predict", {"inputs": test.images.reshape(1000, -1)})["predictions"][:, 0]
        centres = few.pixels.reshape(5, shots, -1).mean(1)
        nearest = np.square(test.pixels[:, None] - centres).sum(2).argmin(1)
        return {"ours": np.mean(ours + 5 == test.labels), "pixels": np.mean(nearest + 5 == test.labels)}

    for shots in (1, 5):
        scores = mean_of_runs(episode(shots, seed) for seed in _EPISODES)
        yield Metric(
            f"few-shot: accuracy, {shots}-shot", "mnist 5 to 9", scores.pop("ours"), scores, scores["pixels"]
        )


def invert(models: ModelCache) -> Iterator[Metric]:
    """A decoder learns to invert a frozen encoder, whose codes do not change."""
    (training, test), source = encoder_splits("mnist"), encoder(models, "mnist")
    model = models.train("mnist-inverted", training.images, "invert", source="mnist-simclr", epochs=20)
    test = test.first(2000)
    outputs = model.reconstruct(test.images).outputs.reshape(test.pixels.shape) / 255
    mean = float(np.square(test.pixels - training.pixels.mean(0)).mean())
    baselines = {"the mean image": mean, "fit seconds": model.manifest.metrics["fit_seconds"]}
    error = float(np.square(outputs - test.pixels).mean())
    yield Metric("invert: squared error of a pixel", "mnist", error, baselines, max=mean, spec=".4f")
    change = float(np.abs(model.encode(test.images) - source.encode(test.images)).max())
    yield Metric("invert: largest change in a code", "mnist", change, max=1e-5, spec=".1e")


def distill(models: ModelCache) -> Iterator[Metric]:
    """The default student and a dense one are faster than a convolutional teacher, and nearly as good."""
    data = "mnist"
    (training, test), teacher = encoder_splits(data), encoder(models, data)
    clusters, theirs = teacher.cluster(test.images).clusters, _probe_accuracy(models, teacher, training, test)
    for variant, options in _STUDENTS.items():
        student = _student(models, teacher, training, variant, **options)
        title, ours = f"distill, {variant}", _probe_accuracy(models, student, training, test)
        same = float(np.mean(student.cluster(test.images).clusters == clusters))
        yield _speed_metric(models, title, data, student, teacher, test, 3)
        yield Metric(f"{title}: probe", data, ours, {"teacher": theirs}, theirs - 0.03)
        yield Metric(f"{title}: rows in the teacher's cluster", data, same, min=0.85)


def distill_dino(models: ModelCache) -> Iterator[Metric]:
    """A student of DINOv2 beats `simclr` with the same network."""
    training, test = encoder_splits("eurosat")
    options = {"side": _DINO_SIDE, "clusters": 10, "cluster_by": "centres"}
    teacher = models.train("eurosat-dinov2", training.images[:300], "pretrained", **options)
    student = _student(models, teacher, training, **_DINO_STUDENT)
    control = encoder(models, "eurosat")
    assert student.manifest.options["hidden"] == control.manifest.options["hidden"]
    ours, theirs, simclrs = (
        _probe_accuracy(models, model, training, test) for model in (student, teacher, control)
    )
    yield Metric("distill DINOv2: probe", "eurosat", ours, {"simclr": simclrs, "teacher": theirs}, simclrs)
    yield _speed_metric(models, "distill DINOv2", "eurosat", student, teacher, test, 20)


def _student(
    models: ModelCache, teacher: Model, training: ImageSet, variant: str = "student", **options: object
) -> Model:
    name = f"{teacher.manifest.name}-{variant}"
    return models.train(name, training.images, "distill", source=teacher.manifest.reference, **options)


def _speed_metric(
    models: ModelCache, title: str, data: str, student: Model, teacher: Model, test: ImageSet, minimum: float
) -> Metric:
    """The student's speed over the teacher's: served graphs, one thread, alternating, by CPU time."""
    batch = test.images[:_BATCH].reshape(_BATCH, -1).astype(np.float32)
    runtime, seconds = Runtime("cpu", threads=1), {}
    engines = [Engine(models.store, each.manifest, runtime) for each in (student, teacher)]
    for engine in engines:
        engine.warm("encode")
    started = time.process_time()
    while time.process_time() - started < 2:
        for engine in engines:
            for _ in range(1 if engine is engines[1] else 5):
                start = time.process_time()
                engine.infer("encode", ["codes"], batch)
                seconds.setdefault(engine, []).append(time.process_time() - start)
    ours, theirs = (_BATCH / float(np.median(seconds[engine])) for engine in engines)
    baselines = {"student": ours, "teacher": theirs}
    return Metric(f"{title}: times the rows a second", data, ours / theirs, baselines, minimum, spec=",.1f")


def _probe_accuracy(models: ModelCache, model: Model, training: ImageSet, test: ImageSet) -> float:
    codes = [_codes(models, model, each) for each in (training, test)]
    return linear_probe(codes[0], training.labels, codes[1], test.labels)


def _codes(models: ModelCache, model: Model, image_set: ImageSet) -> np.ndarray:
    """The model's codes, cached in the store because a backbone takes minutes over them."""
    key = f"codes/{model.manifest.bundle}/{len(image_set.images)}.npy"
    if (content := models.store.objects.get(key)) is None:
        np.save(file := io.BytesIO(), model.encode(image_set.images))
        models.store.objects.put(key, content := file.getvalue())
    return np.load(io.BytesIO(content))


def _sample_per_class(image_set: ImageSet, count: int, seed: int) -> np.ndarray:
    """The indices of `count` random images of each class, class by class."""
    random = np.random.default_rng(seed)
    indices = [np.flatnonzero(image_set.labels == each) for each in np.unique(image_set.labels)]
    return np.concatenate([random.choice(each, count, replace=False) for each in indices])


CHECKS = (pretrained, transfer, multitask, few_shot, invert, distill, distill_dino)
