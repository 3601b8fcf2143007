"""The self-supervised encoders, beside the pixels and beside their own nets before training."""

import sys
import time
from typing import Any

from latentry.models.model import Model

from ...pictures import Pictures, eurosat, fashion, mnist
from ..shelf import Shelf

_MOST_IMAGES = 8000  # of MNIST and EuroSAT
_FASHION = {"simclr": {"epochs": 12, "clusters": 10}, "moco": {"epochs": 10, "clusters": 10}}


def pictures_of(data: str) -> tuple[Pictures, Pictures]:
    """The training and test splits of "fashion", "mnist" or "eurosat", as the encoders get them."""
    training, test = {"fashion": fashion, "mnist": mnist, "eurosat": eurosat}[data]()
    return training if data == "fashion" else training.first(_MOST_IMAGES), test


def encoder(shelf: Shelf, data: str, method: str = "simclr") -> Model:
    """The model `DATA-METHOD`. Fashion-MNIST's has a set length; the others have default options."""
    options = _FASHION[method] if data == "fashion" else {}
    return _timed(shelf, f"{data}-{method}", pictures_of(data)[0], method, **options)


def _timed(shelf: Shelf, name: str, data: Any, method: str, **options: Any) -> Model:
    is_new, begun = not shelf.store.versions(name), time.process_time()
    model = shelf.model(name, data, method, **options)
    if is_new:
        print(f"{name}: trained and stored in {time.process_time() - begun:.0f} CPU seconds", file=sys.stderr)
    return model
