"""`ae` and `vae`, 784-512-16 on Fashion-MNIST, timed to Pythae's test loss after 3 epochs."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from latentry.models.model import Model
from latentry.training import restore

from ..pictures import fashion
from ..quality.methods.networks import squared_error
from ..workbench import peer_python
from .race import Race, Track

_SETTINGS = ((128, 1e-3), (256, 4e-3))  # the peer's batch size and rate: the usual ones, and quicker ones
_LADDER = (1, 1.2, 1.5, 2)  # times a race's first `epochs`, until the peer's loss is reached


def ae(track: Track) -> Iterator[Race]:
    def loss(model: Model) -> float:
        return squared_error(model, fashion()[1])

    yield from _races(track, "ae", "squared error", loss, epochs=(0.37, 0.54))


def vae(track: Track) -> Iterator[Race]:
    @torch.no_grad()
    def loss(model: Model) -> float:
        """Pythae's own formula, which takes the cross-entropy of grey pixels."""
        method, test = restore(track.folder / "store", model.manifest.reference).method, fashion()[1]
        mean, log_variance = method.posterior(method.kind.cells(torch.tensor(test.images).flatten(1)))
        noise = torch.tensor(np.random.default_rng(0).standard_normal(mean.shape, np.float32))
        logits = method.decode(mean + (log_variance / 2).exp() * noise)
        surprise = binary_cross_entropy_with_logits(logits, torch.tensor(test.pixels), reduction="sum")
        return float(surprise + (mean.square() + log_variance.exp() - 1 - log_variance).sum() / 2) / len(mean)

    yield from _races(track, "vae", "-ELBO", loss, epochs=(0.66, 0.9))


def _races(
    track: Track, method: str, measure: str, loss: Callable[[Model], float], epochs: tuple[float, ...]
) -> Iterator[Race]:
    python, loss = peer_python("pythae", "torch==2.13.0", "pythae==0.1.2"), cache(loss)
    data, test = (
        track.saved("fashion", images=fashion()[0].images),
        track.saved("test", images=fashion()[1].images),
    )
    for (batch_size, rate), fewest in zip(_SETTINGS, epochs, strict=True):
        theirs, facts = track.theirs("autoencoder.py", method, data, test, batch_size, rate, python=python)
        ours, model = track.ours_to(
            lambda model, bar=facts["loss"]: loss(model) <= bar,
            (round(fewest * rung, 2) for rung in _LADDER),
            data,
            method,
            hidden=512,
            latent=16,
        )
        quality = f"test {measure} {loss(model):.2f} / {facts['loss']:.2f}"
        peer = f"Pythae, batch {batch_size}, rate {rate:g}"
        yield Race(f"`{method}`", peer, ours, theirs, quality, loss(model) <= facts["loss"], must=4)


RACES = (ae, vae)
