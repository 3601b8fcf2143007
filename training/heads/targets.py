"""The label columns that a model predicts: the losses on a network's scores, and their way back.

labels  (rows, targets)  float64: a class's index, or a number in the user's units; NaN where there is none
scores  (rows, width)    a logit for each class, or one standardised number, of each target in turn
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ...models.manifest import Target


class Targets(nn.Module):
    centres: Tensor  # (targets,), float64
    scales: Tensor  # the same

    def __init__(self, columns: Sequence[Target]) -> None:
        super().__init__()
        self.columns = tuple(columns)
        self.widths = [len(target.classes) or 1 for target in columns]
        self.width = sum(self.widths)
        self.register_buffer("centres", torch.zeros(len(columns), dtype=torch.float64))
        self.register_buffer("scales", torch.ones(len(columns), dtype=torch.float64))

    def fit(self, labels: Tensor) -> None:
        """Learn each number's scale. Of classes, the centre is the commonest."""
        for at, target in enumerate(self.columns):
            known = labels[:, at][~labels[:, at].isnan()]
            self.centres[at] = known.mode().values if target.classes else known.mean()
            self.scales[at] = 1 if target.classes else known.std(correction=0).clamp(min=1e-12)

    def parts(self, scores: Tensor) -> Iterator[tuple[int, Target, Tensor]]:
        """Each target's place, and its own columns of `scores`."""
        start = 0
        for at, (target, width) in enumerate(zip(self.columns, self.widths, strict=True)):
            yield at, target, scores if width == self.width else scores[:, start : start + width]
            start += width

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        """The sum over the targets of each one's mean loss, on the rows that have its label."""
        known = ~labels.isnan()
        standardised = ((labels - self.centres) / self.scales).nan_to_num().float()
        losses = [
            cross_entropy(own, labels[:, at].nan_to_num().long(), reduction="none")
            if target.classes
            else (own[:, 0] - standardised[:, at]).square()
            for at, target, own in self.parts(scores.float())
        ]
        return ((torch.stack(losses, 1) * known).sum(0) / known.sum(0).clamp(min=1)).sum()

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
            truth, guess, centre = labels[known, at], predictions[known, at], self.centres[at]
            if not len(truth):
                continue
            if target.classes:
                own = {
                    "accuracy": (guess == truth).double().mean(),
                    "baseline": (truth == centre).double().mean(),
                }
            else:
                rmse, baseline = ((values - truth).square().mean().sqrt() for values in (guess, centre))
                own = {"rmse": rmse, "r2": 1 - rmse**2 / truth.var(correction=0), "baseline": baseline}
            measures[target.column] = {**own, "rows": len(truth)}
        return measures
