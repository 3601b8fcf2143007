"""Supervised targets, with their losses and metrics, and the readout layer that predicts them.

labels  (rows, targets)  float64: a class's index, or a number in the user's units; NaN where there is none
scores  (rows, width)    a logit for each class, or one standardised number, of each target in turn
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ...metrics.predictions import prediction_scores
from ...models.manifest import Target
from .backbones import mlp

_CODE_NORM = 6.0  # of a standardised code, so that one rate and one penalty suit codes of any size


class Targets(nn.Module):
    """The label columns that a model predicts, and the scaling of those that are numbers."""

    def __init__(self, columns: Sequence[Target]) -> None:
        super().__init__()
        self.columns = tuple(columns)
        self.widths = [len(target.classes) or 1 for target in columns]
        self.width = sum(self.widths)
        self.centres = nn.Buffer(torch.zeros(len(columns), dtype=torch.float64))
        self.scales = nn.Buffer(torch.ones(len(columns), dtype=torch.float64))

    def fit(self, labels: Tensor) -> None:
        """Learn each number's scale. Of classes, the centre is the commonest."""
        for at, target in enumerate(self.columns):
            known = labels[:, at][~labels[:, at].isnan()]
            self.centres[at] = known.mode().values if target.classes else known.mean()
            self.scales[at] = 1 if target.classes else known.std(correction=0).clamp(min=1e-12)

    def inherit(self, earlier: "Targets") -> None:
        """Keep each number's scale, in which an earlier version's weights give their scores."""
        before = {target.column: at for at, target in enumerate(earlier.columns) if not target.classes}
        for at, target in enumerate(self.columns):
            if not target.classes and (old := before.get(target.column)) is not None:
                self.centres[at], self.scales[at] = earlier.centres[old], earlier.scales[old]

    def parts(self, scores: Tensor) -> Iterator[tuple[int, Target, Tensor]]:
        """Each target's index, the target, and its columns of `scores`."""
        start = 0
        for at, (target, width) in enumerate(zip(self.columns, self.widths, strict=True)):
            yield at, target, scores if width == self.width else scores[:, start : start + width]
            start += width

    def row_losses(self, scores: Tensor, labels: Tensor) -> Tensor:
        """`(rows, targets)`: cross-entropy or squared error, and 0 where there is no label."""
        standardised = ((labels - self.centres) / self.scales).nan_to_num().float()
        losses = [
            cross_entropy(own, labels[:, at].nan_to_num().long(), reduction="none")
            if target.classes
            else (own[:, 0] - standardised[:, at]).square()
            for at, target, own in self.parts(scores.float())
        ]
        return torch.stack(losses, 1) * ~labels.isnan()

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        """The sum over the targets of each one's mean loss, on the rows that have its label."""
        return (self.row_losses(scores, labels).sum(0) / (~labels.isnan()).sum(0).clamp(min=1)).sum()

    def distillation_loss(self, scores: Tensor, teacher_scores: Tensor, temperature: float = 1.0) -> Tensor:
        """The loss against a teacher's scores. Both sides' logits are softened by `temperature`."""
        losses = [
            temperature**2 * cross_entropy(own / temperature, (theirs / temperature).softmax(1))
            if target.classes
            else (own - theirs).square().mean()
            for (_, target, own), (_, _, theirs) in zip(
                self.parts(scores.float()), self.parts(teacher_scores.float()), strict=True
            )
        ]
        return torch.stack(losses).sum()

    def fields(self, scores: Tensor) -> dict[str, Tensor]:
        """The fields of `predict`."""
        predictions = [
            own.argmax(1, keepdim=True).double()
            if target.classes
            else own.double() * self.scales[at : at + 1] + self.centres[at : at + 1]
            for at, target, own in self.parts(scores)
        ]
        shares = [own.softmax(1) for _, target, own in self.parts(scores) if target.classes]
        fields = {"predictions": torch.cat(predictions, 1)}
        return fields | {"probabilities": torch.cat(shares, 1)} if shares else fields

    def measure(self, predictions: Tensor, labels: Tensor) -> dict[str, Any]:
        """Each target's score on the labelled rows. `baseline` is that of the commonest class or the mean."""
        measures = {}
        for at, target in enumerate(self.columns):
            known = ~labels[:, at].isnan()
            if known.any():
                truth, predicted = labels[known, at].numpy(), predictions[known, at].numpy()
                measures[target.column] = prediction_scores(target, truth, predicted, float(self.centres[at]))
        return measures


class Readout(nn.Module):
    """Scores from codes: for each target a linear map, plus an MLP of `hidden` units unless that is 0."""

    def __init__(self, latent: int, widths: Sequence[int], hidden: int = 0) -> None:
        super().__init__()
        self.linear = nn.ModuleList(nn.Linear(latent, width) for width in widths)
        # The MLPs. The name is a key of the stored weights.
        self.bent = nn.ModuleList(mlp([latent, hidden, width]) for width in widths if hidden)
        self.mean, self.gain = nn.Buffer(torch.zeros(latent)), nn.Buffer(torch.ones(latent))

    def reset(self, codes: Tensor) -> None:
        """Fit the standardisation to `codes`, `(rows, latent)`, and zero the linear maps."""
        self.mean, variances = codes.mean(0), codes.var(0, correction=0)
        # Half of the way to equal variances: a unit that hardly varies is often only noise.
        gain = (variances + variances.mean()).clamp(min=1e-12).rsqrt()
        self.gain = gain * _CODE_NORM / (variances * gain**2).sum().sqrt().clamp(min=1e-6)
        for weights in self.linear.parameters():
            weights.zero_()

    def forward(self, codes: Tensor) -> Tensor:
        """Scores, `(rows, sum(widths))`."""
        standardised = (codes - self.mean) * self.gain
        scores = [layer(standardised) for layer in self.linear]
        for at, layers in enumerate(self.bent):
            scores[at] = scores[at] + layers(standardised)
        return torch.cat(scores, 1)

    def squared_weights(self) -> Tensor:
        """The L2 penalty of each target's layers, `(targets,)`."""
        heads = zip(self.linear, self.bent, strict=True) if self.bent else zip(self.linear)
        return torch.stack([squared_weights(nn.ModuleList(head)) for head in heads])


def squared_weights(layers: nn.Module) -> Tensor:
    """The L2 penalty of `layers`, without their biases."""
    return torch.stack([own.square().sum() for own in layers.parameters() if own.ndim > 1]).sum()
