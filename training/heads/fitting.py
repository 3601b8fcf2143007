"""Fit every head of a network whose method has been fitted."""

import math

from torch import Tensor

from ...api.errors import TrainingFailed
from ..data.examples import Examples
from ..network import ForwardPass, Network, read_all
from ..trainer.devices import threads
from ..trainer.loop import Trainer
from .budget import TrainingBudget

_HEAD_ROWS = 10_000
_GRAPH_ROWS, _HURRIED = 20_000, 60  # a neighbour graph gains from more, unless the limit is under a minute
_TIME_SHARE = 0.1  # of the time limit, for each table head
_DIVERGED, _DIVERGED_IMAGE = 5, 3  # times the baseline's loss; a pixel's error is bounded
_CONSTANT = 1e-6


def fit_heads(network: Network, examples: Examples, held_out: Examples, trainer: Trainer) -> None:
    """Fit on the CPU, afresh, from all the training `examples`; `held_out` rows calibrate."""
    method, is_hurried = network.eval().method, (trainer.time_limit or math.inf) < _HURRIED
    sample = examples.sample(_GRAPH_ROWS if method.clusters_by_graph and not is_hurried else _HEAD_ROWS)
    codes = method.codes_of(sample)
    _refuse_if_broken(codes, *method.parameters())
    method.fit_clusters(sample, codes)
    if not method.decodes:
        return
    few = ForwardPass(method, sample.sample(2000).inputs.to(method.kind.dtype), examples.has_gaps)
    loss, baseline = few.signals.mean(0)
    most = baseline * (_DIVERGED_IMAGE if method.kind.shape else _DIVERGED)
    _refuse_if_broken(few.prediction, loss, is_far_off=bool(loss > most))
    method.fit_density(sample, codes)
    if method.scatters:
        method.kind.fit_scatter(few.prediction, few.inputs)
    if network.table is None:
        network.anomaly.fit(read_all(method, held_out, lambda rows: {"signals": rows.signals})["signals"])
        return
    epochs = None if method.options.epochs == "auto" else method.options.epochs
    seconds = _TIME_SHARE * (trainer.time_limit or math.inf)
    with threads(parallel=False):  # their steps are too small to share
        network.table.fit(examples, held_out, TrainingBudget(trainer.progress, epochs, seconds))


def _refuse_if_broken(answers: Tensor, *others: Tensor, is_far_off: bool = False) -> None:
    """`answers` has a row for each of some examples."""
    if is_far_off or not all(values.isfinite().all() for values in (answers, *others)):
        raise TrainingFailed(
            "The fit diverged, so nothing was stored; train again with a lower learning_rate."
        )
    if answers.std(0).max() < _CONSTANT:
        raise TrainingFailed(
            "The fit collapsed and gives every row the same answer, so nothing was stored; "
            "train again with a lower learning_rate, or on rows that differ more."
        )
