"""Each method on a device that is not the CPU, and in bfloat16, as a large network trains on a GPU."""

import numpy as np
import pytest
import torch

from latentry.api.errors import SetupError
from latentry.training import fitting
from latentry.training.layers.prototypes import segment_sum
from latentry.training.methods import METHODS
from latentry.training.teacher import Teacher
from latentry.training.trainer import loop
from latentry.training.trainer.devices import pick_device
from support.accelerator import DEVICE, FakeAccelerator
from support.versions import Version

ON_IMAGES = [name for name, method in METHODS.items() if "image" in method.data and name != "pretrained"]
OPTIONS = {
    "context-prediction": {"backbone": "mlp", "latent": 16},
    "distill": {"generated": 0, "clusters": "auto"},
    "lupi": {"privileged": "hint"},
}


@pytest.fixture
def accelerator(monkeypatch):
    """A simulated GPU, on which every network counts as large and trains in bfloat16."""
    monkeypatch.setattr(fitting, "pick_device", lambda choice: DEVICE)
    monkeypatch.setattr(loop, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(loop, "_LARGE", 0)
    return FakeAccelerator()


@pytest.fixture(scope="module")
def images(digits, tmp_path_factory):
    """A file of 40 digits with labels and a privileged column."""
    path = tmp_path_factory.mktemp("devices") / "images.npz"
    np.savez(path, images=digits[:40], labels=np.arange(40) % 2, hint=np.linspace(0, 1, 40))
    return path


def test_the_stand_in_notes_what_cuda_would_refuse():
    with FakeAccelerator() as accelerator:
        here, there = torch.arange(3), torch.arange(3).to(DEVICE)
        there[here] + here.sum() + here.to(there)
        there.cpu().numpy()
        assert not accelerator.faults
        here[there]
        here + there
        (2 * there).numpy()
    assert len(accelerator.faults) == 3


@pytest.mark.parametrize("name", ON_IMAGES)
def test_a_fit_and_a_retrain_keep_each_tensor_on_its_partners_device(accelerator, images, name):
    method = METHODS[name]
    options = {"clusters": 2} | ({"epochs": 1} if "epochs" in method.Options.model_fields else {})
    options |= OPTIONS.get(name, {})

    def source():
        if method.uses_source in ("never", "as codes"):
            return None
        network = Version(images, "contractive-ae", epochs=1, clusters=2).fit.network
        return Teacher(network) if method.uses_source == "as teacher" else network.method

    with accelerator:
        first = Version(images, name, teacher=source(), label=["labels"], **options)
        if not method.retrains_on_cpu:
            Version(images, name, first, source())
    assert not accelerator.faults


@pytest.mark.parametrize("name", ["kmeans", "masked-ae", "rbm", "simclr", "gan"])
def test_so_does_a_fit_on_a_table(accelerator, customers, name):
    condition = {} if name == "simclr" else {"condition": "group"}
    with accelerator:
        Version(customers[:60], name, epochs=1, clusters=2, **condition)
    assert not accelerator.faults


def test_sums_of_groups_stay_exact_in_bfloat16():
    with FakeAccelerator(), torch.autocast("cpu", torch.bfloat16):
        ones = torch.ones(1001, 1, device=DEVICE)
        assert segment_sum(ones, ones[:, 0].long(), 2).tolist() == [[0], [1001]]


def test_cuda_is_refused_where_there_is_none(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert pick_device("auto").type == "cpu"
    with pytest.raises(SetupError, match="--device cpu"):
        pick_device("cuda")
