"""An RBM on Fashion-MNIST in black and white, which is what the peer and its pseudo-likelihood are for."""

from collections.abc import Iterator

import numpy as np
from sklearn.neural_network import BernoulliRBM

from latentry.models.model import Model
from latentry.training import restore
from latentry.training.methods.rbm import RBM

from ..pictures import fashion
from .race import Race, Track

# Of batches of 16, 32 and 64 and rates from 0.02 to 0.1, these gave the peer its best validation score.
_BATCH, _RATE = 32, 0.05
_FLIPS = 4  # for each test image


def rbm(track: Track) -> Iterator[Race]:
    training, test = (pictures.images > 127 for pictures in fashion())
    rows = test.reshape(len(test), -1).astype(np.float32).repeat(_FLIPS, 0)

    def pseudo_likelihood(weight: np.ndarray, visible_bias: np.ndarray, hidden_bias: np.ndarray) -> float:
        """The peer's own estimate, with the same pixels flipped for both sides."""
        judge = BernoulliRBM(random_state=0)
        vars(judge).update(components_=weight, intercept_visible_=visible_bias, intercept_hidden_=hidden_bias)
        return float(judge.score_samples(rows).mean())

    def own_score(model: Model) -> float:
        method = restore(track.folder / "store", model.manifest.reference).requires_grad_(False).method
        assert isinstance(method, RBM) and method.options.copies == 1
        # Our states are centred, so the peer's biases are our fields when every unit is off.
        machine = method.machine
        biases = machine.down(-machine.hidden.centre[None])[0], machine.up(-machine.visible.centre[None])[0]
        return pseudo_likelihood(*(each.numpy() for each in (machine.weight, *biases)))

    data, result = track.saved("black-and-white", images=training * np.uint8(255)), track.folder / "rbm.npz"
    theirs, _ = track.theirs("boltzmann.py", data, result, _BATCH, _RATE)
    with np.load(result) as fitted:
        bar = pseudo_likelihood(*fitted.values())
    ours, model = track.ours_to(
        lambda model: own_score(model) >= bar, (0.25, 0.35, 0.5, 1), data, "rbm", latent=256
    )
    score = own_score(model)
    yield Race(
        "`rbm`", "scikit-learn", ours, theirs, f"pseudo-likelihood {score:.1f} / {bar:.1f}", score >= bar, 2
    )


RACES = (rbm,)
