"""The races of the neural methods: `rbm`, `ae`, `vae` and `simclr`, on Fashion-MNIST."""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from sklearn.neural_network import BernoulliRBM
from torch.nn.functional import binary_cross_entropy_with_logits

from latentry.models.model import Model

from ..datasets import ImageSet, fashion
from ..processes import peer_python
from ..quality.scores import linear_probe, squared_error
from .race import Result, Runner, fashion_splits, stopping_point

# Of batches of 16, 32 and 64 and rates from 0.02 to 0.1, these gave the peer its best validation score.
_RBM_BATCH, _RBM_RATE = 32, 0.05
_RBM_FLIPS = 4  # pixels that the pseudo-likelihood samples in each image

_PYTHAE_SETTINGS = ((128, 1e-3), (256, 4e-3))  # batch size and learning rate: the usual, and tuned for speed
_PYTHAE_BUDGETS = (3, 10)  # epochs; the ratio depends on the goal, so there is an easy one and a hard one
_OUR_EPOCHS = [round(2 ** (step / 4), 2) for step in range(-8, 17)]  # 0.25 to 16, each 19% over the last

_SIMCLR_IMAGES, _SIMCLR_EPOCHS, _SIMCLR_BATCH = 6000, 2, 256


def rbm(runner: Runner) -> Iterator[Result]:
    """Time to the pseudo-likelihood of scikit-learn's RBM. The images are binarised, as it expects."""
    training, validation, test = (split.images > 127 for split in fashion_splits())

    def loss(parameters: list[np.ndarray], images: np.ndarray) -> float:
        """Negative pseudo-likelihood by the peer's estimator, with the same pixels flipped for both sides."""
        scorer = BernoulliRBM(random_state=0)
        scorer.components_, scorer.intercept_visible_, scorer.intercept_hidden_ = parameters
        rows = images.reshape(len(images), -1).astype(np.float32).repeat(_RBM_FLIPS, 0)
        return -float(scorer.score_samples(rows).mean())

    def our_loss(model: Model, images: np.ndarray) -> float:
        method = runner.torch_method(model)
        assert method.options.copies == 1
        # Our states are centred, so the peer's biases are our fields when every unit is off.
        machine = method.machine
        biases = machine.down(-machine.hidden.centre[None])[0], machine.up(-machine.visible.centre[None])[0]
        return loss([each.numpy() for each in (machine.weight, *biases)], images)

    data, output = runner.save("binarised", training * np.uint8(255)), runner.folder / "rbm.npz"
    theirs, _ = runner.fit_peer("boltzmann.py", data, output, _RBM_BATCH, _RBM_RATE)
    with np.load(output) as arrays:
        their_loss = partial(loss, list(arrays.values()))
    goal = their_loss(validation)
    our_curve = runner.loss_by_epochs(partial(our_loss, images=validation), data, "rbm", latent=256)
    epochs = stopping_point(our_curve, _OUR_EPOCHS, goal)
    ours, model = runner.fit_ours(data, "rbm", latent=256, epochs=epochs)
    quality = f"pseudo-likelihood {-our_loss(model, test):.1f} / {-their_loss(test):.1f}"
    reached = our_loss(model, validation) <= goal
    yield Result("`rbm`", "scikit-learn, 2 epochs", ours, theirs, quality, reached, min_ratio=2)


def ae(runner: Runner) -> Iterator[Result]:
    """Time to the squared error of Pythae's autoencoder."""
    return _race_pythae(runner, "ae", "squared error", squared_error)


def vae(runner: Runner) -> Iterator[Result]:
    """Time to the ELBO of Pythae's VAE."""

    def negative_elbo(model: Model, split: ImageSet) -> float:
        """Pythae's own formula, which takes the cross-entropy of grey pixels."""
        method = runner.torch_method(model)
        mean, log_variance = method.posterior(method.kind.cells(torch.tensor(split.images).flatten(1)))
        noise = torch.tensor(np.random.default_rng(0).standard_normal(mean.shape, np.float32))
        logits = method.decode(mean + (log_variance / 2).exp() * noise)
        nll = binary_cross_entropy_with_logits(logits, torch.tensor(split.pixels), reduction="sum")
        kl = (mean.square() + log_variance.exp() - 1 - log_variance).sum() / 2
        return float(nll + kl) / len(mean)

    return _race_pythae(runner, "vae", "-ELBO", negative_elbo)


def _race_pythae(
    runner: Runner, method: str, loss_name: str, loss: Callable[[Model, ImageSet], float]
) -> Iterator[Result]:
    """Race 784-512-16 networks to a goal: Pythae's lowest validation loss within a budget of epochs.

    Each side stops at its shortest fit that reaches the goal, and that fit is run again to be timed.
    """
    python = peer_python("pythae", "torch==2.13.0", "pythae==0.1.2")
    training, validation, test = fashion_splits()
    data, sizes = runner.save("training", training.images), {"hidden": 512, "latent": 16}
    validation_file, test_file = (
        runner.save("validation", validation.images),
        runner.save("test", test.images),
    )
    our_curve = runner.loss_by_epochs(lambda model: loss(model, validation), data, method, **sizes)

    for batch_size, rate in _PYTHAE_SETTINGS:
        pythae = ("autoencoder.py", method, batch_size, rate, data)
        peer = f"Pythae, batch {batch_size}, rate {rate:g}"
        # Pythae's learning rate is constant, so one long fit gives the loss of every shorter one.
        _, report = replace(runner, repeats=1).fit_peer(
            *pythae, max(_PYTHAE_BUDGETS), validation_file, python=python
        )
        their_curve = dict(enumerate(report["losses"], 1))
        print(f"{method}, {peer}: validation losses {np.round(report['losses'], 3)}", file=sys.stderr)

        for budget in _PYTHAE_BUDGETS:
            goal = min(report["losses"][:budget])
            their_epochs = stopping_point(their_curve.__getitem__, range(1, budget + 1), goal)
            our_epochs = stopping_point(our_curve, _OUR_EPOCHS, goal)
            theirs, timed = runner.fit_peer(*pythae, their_epochs, test_file, "--last-only", python=python)
            ours, model = runner.fit_ours(data, method, **sizes, epochs=our_epochs)
            quality = f"{loss_name} {loss(model, test):.2f} / {timed['losses'][-1]:.2f}"
            reached = loss(model, validation) <= goal
            yield Result(
                f"`{method}`", f"{peer}, {their_epochs} of {budget} epochs", ours, theirs, quality, reached
            )


def simclr(runner: Runner) -> Iterator[Result]:
    """Time a fixed number of steps against a plain PyTorch loop with the same network and batch size."""
    images, labels = fashion()[0].first(_SIMCLR_IMAGES)
    data, output = runner.save("simclr", images), runner.folder / "codes.npy"
    ours, model = runner.fit_ours(data, "simclr", epochs=_SIMCLR_EPOCHS)
    steps = math.ceil(_SIMCLR_EPOCHS * model.manifest.metrics["rows"] / _SIMCLR_BATCH)
    theirs, _ = runner.fit_peer("plain_simclr.py", data, steps, output)
    our_probe, their_probe = (
        linear_probe(codes[::2], labels[::2], codes[1::2], labels[1::2])
        for codes in (model.encode(images), np.load(output))
    )
    rates = " / ".join(f"{steps * _SIMCLR_BATCH / side.fit_seconds:,.0f}" for side in (ours, theirs))
    quality = f"{rates} images a second, probe {our_probe:.3f} / {their_probe:.3f}"
    matches = our_probe >= their_probe
    yield Result("`simclr`", "a plain PyTorch loop", ours, theirs, quality, matches, 2, images.size)


RACES = (rbm, ae, vae, simclr)
