"""simclr beside a plain PyTorch loop: the same network, batch size and number of steps."""

import math
from collections.abc import Iterator

import numpy as np

from ..pictures import fashion
from ..quality.shelf import probe
from .race import Race, Track

_IMAGES, _EPOCHS, _BATCH = 6000, 2, 256


def simclr(track: Track) -> Iterator[Race]:
    images, labels = fashion()[0].first(_IMAGES)
    data = track.saved("views", images=images)
    ours, model = track.ours(data, "simclr", epochs=_EPOCHS)
    steps = math.ceil(_EPOCHS * model.manifest.metrics["rows"] / _BATCH)
    theirs, _ = track.theirs("plain_simclr.py", data, steps, result := track.folder / "codes.npy")
    own, other = (
        probe(codes[::2], labels[::2], codes[1::2], labels[1::2])
        for codes in (model.encode(images), np.load(result))
    )
    rates = " / ".join(f"{steps * _BATCH / side.seconds:,.0f}" for side in (ours, theirs))
    quality = f"{rates} images a second, probe {own:.3f} / {other:.3f}"
    yield Race("`simclr`", "a plain PyTorch loop", ours, theirs, quality, own >= other, 2, images.size)


RACES = (simclr,)
