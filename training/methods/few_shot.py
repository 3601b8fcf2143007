"""Prototypes (Snell et al., 2017), on centred codes of unit length as in SimpleShot (Wang et al., 2019)."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ..latent_model import ENCODING
from ..layers.prototypes import squared_distances
from ..options import MethodOptions, auto, option
from .base import Cells, DerivedMethod, Examples, ModelContext, Trainer

_COSINE_SIZE = 64  # from this code size, a code's direction says more than its length
_MANY_ROWS = 50  # from this many rows, their mean is a better origin than the source's
_MAX_ROWS = 5000


class FewShotOptions(MethodOptions):
    """The options of `few-shot`."""

    metric: Literal["auto", "cosine", "euclidean"] = auto(
        "How codes are compared; auto is cosine for codes of 64 numbers or more."
    )
    temperature: float = option(
        0.1, "Of the probabilities, in the prototypes' squared distance.", ge=1e-3, le=100
    )


class FewShot(DerivedMethod):
    """The class of the nearest prototype, which is the mean code of as few as one example."""

    Options = FewShotOptions
    operations = (*ENCODING, "predict")
    needs_source = True
    uses_labels = "always"
    is_few_shot = True

    def __init__(self, options: FewShotOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        if options.metric == "auto":
            self.record_options(metric="cosine" if self.code_size >= _COSINE_SIZE else "euclidean")
        self.origin = nn.Buffer(torch.empty(0))  # (code_size,)
        self.prototypes = nn.Buffer(torch.empty(0))  # (classes of each target in turn, code_size)
        self.sharpness = nn.Buffer(torch.empty(0))  # the inverse temperature

    def fit(self, trainer: Trainer) -> None:
        assert self.source is not None
        # A handful of rows says little of where codes lie, and the source's clusters say more.
        known = self.source.centres.points.float()
        if len(trainer.examples) >= _MANY_ROWS or known.shape[1:] != (self.code_size,):
            known = self.codes_of(trainer.examples.sample(_MAX_ROWS))
        self.origin = known.mean(0)

        labelled = trainer.examples.labelled()
        means = self._class_means(labelled, self._embed(self.codes_of(labelled)))
        self.prototypes = normalize(means) if self.options.metric == "cosine" else means
        spread = 2 * self.prototypes.var(0).sum()  # the mean squared distance between two of them
        self.sharpness = 1 / (self.options.temperature * spread.clamp(min=1e-12))

    def scores(self, cells: Cells, codes: Tensor) -> Tensor:
        squares = squared_distances(Cells(self._embed(codes)), self.prototypes.double())
        return ((squares.amin(1, keepdim=True) - squares) * self.sharpness).float()

    def fit_clusters(self, sample: Examples, codes: Tensor) -> None:
        """Unless a number of clusters is asked for, there is one for each class of the first label."""
        if self.options.clusters != "auto" or len(sample) >= _MANY_ROWS:
            super().fit_clusters(sample, codes)
            return
        self.record_options(clusters=self.targets.widths[0])
        self.centres.place(self._class_means(sample, codes)[: self.options.clusters], Cells(codes))

    def _embed(self, codes: Tensor) -> Tensor:
        return normalize(codes - self.origin) if self.options.metric == "cosine" else codes - self.origin

    def _class_means(self, examples: Examples, points: Tensor) -> Tensor:
        """`(classes of each target in turn, code_size)`."""
        columns = zip(examples.labels.T, self.targets.widths, strict=True)
        members = torch.cat([labels == torch.arange(count)[:, None] for labels, count in columns]).to(points)
        return members @ points / members.sum(1, keepdim=True)
