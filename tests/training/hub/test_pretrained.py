"""Backbones from the hub and from folders, and how seldom they are run."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from latentry.api.errors import Forbidden, InvalidOption, NotFound
from latentry.data.readers.training_set import load_dataset
from latentry.models import Store, runtime
from latentry.models.recipe import Recipe
from latentry.training import train
from latentry.training.hub.encoder import HubEncoder
from latentry.training.hub.fetching import fetch
from latentry.training.progress import SilentProgress
from latentry.training.run import run_training
from support.backbones import tiny_backbone

pytestmark = pytest.mark.xdist_group("contract-image")  # which imports transformers too


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The folder of a tiny, untrained backbone."""
    return tiny_backbone(tmp_path_factory.mktemp("backbone"))


def own_codes(backbone, images, **sizes):
    """What transformers itself makes of `images`."""
    from transformers import AutoImageProcessor, AutoModel

    processor = AutoImageProcessor.from_pretrained(backbone, backend="pil", **sizes)
    pixels = processor([Image.fromarray(image).convert("RGB") for image in images], return_tensors="pt")
    with torch.no_grad():
        return AutoModel.from_pretrained(backbone)(**pixels).pooler_output.flatten(1).numpy()


def assert_close(codes, expected):
    """Assert that no code differs by more than 2% of the codes' standard deviation."""
    assert np.abs(codes - expected).max() < 0.02 * expected.std()


def test_a_real_backbone_is_served_with_its_own_codes(tmp_path):
    from sklearn.datasets import load_sample_images

    photo = load_sample_images().images[0]
    images = np.stack([photo[at : at + 90, at : at + 120] for at in range(0, 300, 50)])
    train(images, "dino", method="pretrained", source="facebook/dinov2-small", side=56, store=tmp_path)
    model, sizes = Store(tmp_path).load("dino"), {"size": {"shortest_edge": 64}, "crop_size": 56}
    assert_close(model.encode(images), own_codes("facebook/dinov2-small", images, **sizes))
    assert [link.model for link in model.manifest.lineage] == ["facebook/dinov2-small"]


@pytest.mark.parametrize("shape", [(9, 13), (40, 31, 3), (16, 16, 4)])
def test_grey_small_large_and_translucent_images_are_prepared_as_its_processor_does(fit, folder, shape):
    images = np.random.default_rng(0).integers(256, size=(8, *shape), dtype=np.uint8)
    expected = own_codes(folder, images)
    for scaled in (images, images / 255):
        assert_close(fit(scaled, "pretrained", backbone=folder, clusters=2).codes(), expected)


def test_a_resnets_processor_crops_in_its_own_way(tmp_path, digits):
    from transformers import ConvNextImageProcessorPil, ResNetConfig, ResNetForImageClassification

    ResNetForImageClassification(
        ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    ).save_pretrained(tmp_path)
    ConvNextImageProcessorPil(size={"shortest_edge": 21}).save_pretrained(tmp_path)
    dataset = load_dataset(images := digits[:5, 1:])
    encoder = fetch(str(tmp_path), None, dataset)
    with torch.no_grad():
        codes = encoder.encode(encoder.kind.cells(torch.as_tensor(dataset.values)))
    assert_close(codes.numpy(), own_codes(tmp_path, images))


def test_a_slow_backbone_sees_few_images_and_each_once(folder, digits, tmp_path, monkeypatch, progress):
    seen, compute = [], HubEncoder.compute
    monkeypatch.setattr(
        HubEncoder, "compute", lambda self, rows: seen.append(len(rows)) or compute(self, rows)
    )
    monkeypatch.setattr(runtime, "_MULTIPLY_ADDS_PER_SECOND", 5e5)  # two images a second
    copy = shutil.copytree(folder, tmp_path / "copy")
    store, labels = Store(tmp_path / "store"), np.arange(len(digits)) % 2

    outcome = train(digits, "slow", method="pretrained", source=copy, store=store)
    rows = outcome.metrics["rows"] + outcome.metrics["held_out_rows"]
    assert rows < 100 and sum(seen) < rows + 10  # tracing a graph takes a few

    shutil.rmtree(copy)
    assert train(digits[500:], "slow", store=store).promoted
    seen.clear()
    np.savez(file := tmp_path / "digits.npz", images=digits, labels=labels)
    outcome = train(file, "head", method="transfer", source="slow", epochs=1, store=store, progress=progress)
    assert sum(seen) < outcome.metrics["rows"] + outcome.metrics["held_out_rows"] + 12 < 1000
    assert any("had time for" in note for note in progress.notes)

    with pytest.raises(Forbidden, match="does not allow the backbone"):
        run_training(
            digits, "slow", Recipe(), store, progress=SilentProgress(), backbones=["facebook/dinov2-small"]
        )


def test_fine_tuning_changes_the_codes_that_are_remembered(fit, folder, digits, tmp_path):
    source = fit(digits[:60], "pretrained", backbone=folder, clusters=2)
    before = source.codes()
    np.savez(file := tmp_path / "digits.npz", images=digits[:60], labels=np.arange(60) % 10)
    tuned = fit(
        file, "transfer", source=source.method, finetune=True, epochs=3, learning_rate=0.1, clusters=2
    )
    with torch.no_grad():
        afresh = tuned.method.source.source.compute(
            tuned.method.kind.cells(torch.as_tensor(tuned.rows)).features
        )
    assert np.abs(tuned.codes() - before).max() > 0.01
    np.testing.assert_allclose(tuned.codes(), afresh, atol=1e-4)


def pickled(folder):
    """Leave the folder with only a pickle's file name for its weights."""
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")


def with_code(folder):
    """Make the folder's config ask for its own code, which leaves a file if it is run."""
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')\n")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))


def deeper(folder):
    """Make the folder's config ask for more layers than its weights have."""
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"num_hidden_layers": 2, "out_features": None, "out_indices": None})
    )


@pytest.mark.parametrize(
    ("damage", "error", "message"),
    [
        (pickled, InvalidOption, "Pickled weights are never read"),
        (with_code, InvalidOption, "own code is never run"),
        (deeper, InvalidOption, "lacks the weights"),
        (
            lambda folder: (folder / "model.safetensors").write_bytes(b"cut"),
            InvalidOption,
            "cannot be loaded",
        ),
        (
            lambda folder: (folder / "preprocessor_config.json").unlink(),
            InvalidOption,
            "no preprocessor_config",
        ),
        (shutil.rmtree, NotFound, "There is no folder"),
    ],
)
def test_a_folder_that_is_not_a_whole_safe_backbone_is_refused(
    folder, digits, tmp_path, damage, error, message
):
    damage(copy := Path(shutil.copytree(folder, tmp_path / "copy")))
    with pytest.raises(error, match=message):
        train(digits[:20], "m", method="pretrained", backbone=copy, store=tmp_path / "store")
    assert not (copy / "ran").exists()


def test_a_backbone_that_cannot_be_downloaded_is_refused(digits, tmp_path, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(NotFound, match="'microsoft/resnet-50' is no folder and could not be downloaded"):
        train(digits[:20], "m", method="pretrained", source="microsoft/resnet-50", store=tmp_path / "store")
