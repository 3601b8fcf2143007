"""Models that are made from image encoders, each beside its control."""

import io
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from latentry.data.readers import load_dataset
from latentry.models.engine import Engine
from latentry.models.model import Model
from latentry.models.recipe import Recipe
from latentry.models.runtime import Runtime
from latentry.training import restore
from latentry.training.fitting import fit_network
from latentry.training.progress import Silence

from ...pictures import Pictures, eurosat, mnist
from ..figure import Figure, means
from ..shelf import Shelf, probe
from .encoders import encoder, pictures_of

_SEEDS = range(100, 103)  # the defaults were chosen on seeds under 100, and on rows of the training sets
_EPISODES = range(100, 120)
_BATCH = 256
_DINO_SIDE = 98  # seven patches each way: six times as fast as at 224 pixels
_STUDENTS = {"student": {}, "dense-student": {"backbone": "mlp", "hidden": [192, 128], "epochs": 20}}
_DINOS_STUDENT = {"flips": "all", "epochs": 80, "batch_size": 64}


def pretrained(shelf: Shelf) -> Iterator[Figure]:
    """The served codes, beside what transformers computes with the model's own processor."""
    import torch
    from transformers import AutoImageProcessor, AutoModel

    images = eurosat()[1].images[:8]
    for backbone in ("facebook/dinov2-small", "microsoft/resnet-50"):
        codes = shelf.model(backbone.partition("/")[2], images, "pretrained", source=backbone).encode(images)
        pixels = AutoImageProcessor.from_pretrained(backbone)(
            list(map(Image.fromarray, images)), return_tensors="pt"
        )
        with torch.no_grad():
            theirs = AutoModel.from_pretrained(backbone)(**pixels).pooler_output.flatten(1).numpy()
        error = float(np.linalg.norm(codes - theirs) / np.linalg.norm(theirs))
        yield Figure(f"pretrained: relative error of {backbone}", "eurosat", error, most=0.005, style=".1e")


def transfer(shelf: Shelf, sets: tuple[str, ...] = ("mnist", "eurosat")) -> Iterator[Figure]:
    """Ten labels a class. From scratch, `transfer` builds the very net that `simclr` does."""
    for data in sets:
        found = means(_transferred(shelf, data, seed) for seed in _SEEDS)
        beside = {"from scratch": found["scratch"]}
        yield Figure(
            "transfer: accuracy, 100 labelled among the rest",
            data,
            found["among"],
            beside,
            found["scratch"] + 0.05,
        )
        yield Figure("transfer: accuracy, the 100 images alone", data, found["frozen"], beside)


def _transferred(shelf: Shelf, data: str, seed: int) -> dict[str, float]:
    (training, test), source = pictures_of(data), encoder(shelf, data).manifest.reference
    chosen = _few(training, 10, seed)
    few = Pictures(*(part[chosen] for part in training))
    among = training._replace(
        labels=np.where(np.isin(np.arange(len(training.labels)), chosen), training.labels, -1)
    )
    return {
        way: _accuracy(shelf.model(f"{data}-{way}-{seed}", pictures, "transfer", source=own), test)
        for way, pictures, own in (("among", among, source), ("frozen", few, source), ("scratch", few, None))
    }


def multitask(shelf: Shelf) -> Iterator[Figure]:
    """Of 6,000 images, 100 have their digit. All tell if it is odd, if over 4, and its remainder by 3."""
    (training, test), found = (mnist()[0].first(6000), mnist()[1]), {}
    digits = training.labels
    others = {"odd": digits % 2, "high": digits // 5, "rest": digits % 3}
    with TemporaryDirectory() as folder:
        labels = np.where(np.arange(len(digits)) < 100, digits, -1)
        np.savez(file := Path(folder, "tasks.npz"), images=training.images, labels=labels, **others)
        for way, tasks in (("together", list(others)), ("alone", [])):
            sizes = {"hidden": [16, 32], "latent": 64, "epochs": 15 if tasks else 600}
            model = shelf.model(f"mnist-{way}", file, "multitask", label=["labels", *tasks], **sizes)
            found[way] = _accuracy(model, test)
    yield Figure("multitask: accuracy with 100 labels", "mnist", found.pop("together"), found, found["alone"])


def few_shot(shelf: Shelf) -> Iterator[Figure]:
    """An encoder of the digits 0 to 4 tells the digits 5 to 9 apart. Episodes are fitted and not exported."""
    training, test = mnist()
    shelf.model("low-digits", training.images[training.labels < 5][:4000], "simclr", epochs=6)
    source = restore(shelf.store, "low-digits").method
    training, test = (Pictures(*(part[own.labels >= 5] for part in own)) for own in (training, test))
    test = test.first(1000)

    def episode(shots: int, seed: int) -> dict[str, float]:
        few = Pictures(*(part[_few(training, shots, seed)] for part in training))
        dataset = load_dataset(few.images)
        dataset.labels["labels"] = few.labels
        network = fit_network(dataset, Recipe(method="few-shot"), Silence(), source).network
        ours = network.run("predict", {"inputs": test.images.reshape(1000, -1)})["predictions"][:, 0]
        centres = few.pixels.reshape(5, shots, -1).mean(1)
        nearest = np.square(test.pixels[:, None] - centres).sum(2).argmin(1)
        return {"ours": np.mean(ours + 5 == test.labels), "pixels": np.mean(nearest + 5 == test.labels)}

    for shots in (1, 5):
        found = means(episode(shots, seed) for seed in _EPISODES)
        yield Figure(
            f"few-shot: accuracy, {shots}-shot", "mnist 5 to 9", found.pop("ours"), found, found["pixels"]
        )


def invert(shelf: Shelf) -> Iterator[Figure]:
    (training, test), source = pictures_of("mnist"), encoder(shelf, "mnist")
    model = shelf.model("mnist-inverted", training.images, "invert", source="mnist-simclr", epochs=20)
    test = test.first(2000)
    rebuilt = model.reconstruct(test.images).outputs.reshape(test.pixels.shape) / 255
    mean = float(np.square(test.pixels - training.pixels.mean(0)).mean())
    beside = {"the mean image": mean, "fit seconds": model.manifest.metrics["fit_seconds"]}
    error = float(np.square(rebuilt - test.pixels).mean())
    yield Figure("invert: squared error of a pixel", "mnist", error, beside, most=mean, style=".4f")
    change = float(np.abs(model.encode(test.images) - source.encode(test.images)).max())
    yield Figure("invert: largest change in a code", "mnist", change, most=1e-5, style=".1e")


def distill(shelf: Shelf) -> Iterator[Figure]:
    """Of a convolutional encoder: the default student, and a dense one."""
    data = "mnist"
    (training, test), teacher = pictures_of(data), encoder(shelf, data)
    clusters, theirs = teacher.cluster(test.images).clusters, _probed(shelf, teacher, training, test)
    for sort, options in _STUDENTS.items():
        student = _student(shelf, teacher, training, sort, **options)
        work, ours = f"distill, {sort}", _probed(shelf, student, training, test)
        same = float(np.mean(student.cluster(test.images).clusters == clusters))
        yield from _speed(shelf, work, data, student, teacher, test, 3)
        yield Figure(f"{work}: probe", data, ours, {"teacher": theirs}, theirs - 0.03)
        yield Figure(f"{work}: rows in the teacher's cluster", data, same, least=0.85)


def distill_dino(shelf: Shelf) -> Iterator[Figure]:
    """The student has the net that `simclr` trains by default."""
    training, test = pictures_of("eurosat")
    teacher = shelf.model(
        "eurosat-dinov2",
        training.images[:300],
        "pretrained",
        side=_DINO_SIDE,
        clusters=10,
        cluster_by="centres",
    )
    student = _student(shelf, teacher, training, **_DINOS_STUDENT)
    control = encoder(shelf, "eurosat")
    assert student.manifest.options["hidden"] == control.manifest.options["hidden"]
    ours, theirs, simclrs = (_probed(shelf, model, training, test) for model in (student, teacher, control))
    yield Figure("distill DINOv2: probe", "eurosat", ours, {"simclr": simclrs, "teacher": theirs}, simclrs)
    yield from _speed(shelf, "distill DINOv2", "eurosat", student, teacher, test, 20)


def _student(
    shelf: Shelf, teacher: Model, training: Pictures, sort: str = "student", **options: object
) -> Model:
    name = f"{teacher.manifest.name}-{sort}"
    return shelf.model(name, training.images, "distill", source=teacher.manifest.reference, **options)


def _speed(
    shelf: Shelf, work: str, data: str, student: Model, teacher: Model, test: Pictures, least: float
) -> Iterator[Figure]:
    """Through the served graphs, on one thread, in turns, by CPU time."""
    batch = test.images[:_BATCH].reshape(_BATCH, -1).astype(np.float32)
    runtime, seconds = Runtime("cpu", threads=1), {}
    engines = [Engine(shelf.store, own.manifest, runtime) for own in (student, teacher)]
    for engine in engines:
        engine.warm("encode")
    begun = time.process_time()
    while time.process_time() - begun < 2:
        for engine in engines:
            for _ in range(1 if engine is engines[1] else 5):
                start = time.process_time()
                engine.infer("encode", ["codes"], batch)
                seconds.setdefault(engine, []).append(time.process_time() - start)
    ours, theirs = (_BATCH / float(np.median(seconds[engine])) for engine in engines)
    beside = {"student": ours, "teacher": theirs}
    yield Figure(f"{work}: times the rows a second", data, ours / theirs, beside, least, style=",.1f")


def _probed(shelf: Shelf, model: Model, training: Pictures, test: Pictures) -> float:
    codes = [_codes(shelf, model, own) for own in (training, test)]
    return probe(codes[0], training.labels, codes[1], test.labels)


def _codes(shelf: Shelf, model: Model, pictures: Pictures) -> np.ndarray:
    """Kept on the shelf, since a backbone takes minutes over them."""
    key = f"codes/{model.manifest.bundle}/{len(pictures.images)}.npy"
    if (content := shelf.store.objects.get(key)) is None:
        np.save(file := io.BytesIO(), model.encode(pictures.images))
        shelf.store.objects.put(key, content := file.getvalue())
    return np.load(io.BytesIO(content))


def _few(pictures: Pictures, count: int, seed: int) -> np.ndarray:
    """The places of `count` of each class in turn."""
    random = np.random.default_rng(seed)
    places = [np.flatnonzero(pictures.labels == own) for own in np.unique(pictures.labels)]
    return np.concatenate([random.choice(own, count, replace=False) for own in places])


def _accuracy(model: Model, test: Pictures) -> float:
    return float(np.mean([row["labels"] for row in model.predict(test.images).predictions] == test.labels))


WORKS = (pretrained, transfer, multitask, few_shot, invert, distill, distill_dino)
