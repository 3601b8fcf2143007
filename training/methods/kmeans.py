"""Lloyd (1982), from the k-means++ start of Arthur and Vassilvitskii (2007)."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ...metrics.kmeans import has_converged, lloyd
from ..layers.prototypes import cluster_sums, kmeans, principal_axes, squared_distances
from ..layers.public_prototypes import PublicPrototypes
from ..layers.sketch import Sketch
from ..options import Auto, Count, GenerativeOptions, auto
from ..retrain.novel_clusters import find_novel_clusters
from ..retrain.stability import INTERPOLATIONS, CandidateSearch, NoDropIn
from .base import Cells, Examples, Method, ModelContext, ReferenceSet, Trainer

_START_ROWS = 4096
_SKETCH_ROWS, _SKETCH_STEPS = 16_384, 12
_REFIT_STEPS = 5
_MIN_REFIT_ROWS = 8  # in a retrain, a centre with fewer rows does not move
_SAMPLE_AXES = 32


class KMeansOptions(GenerativeOptions):
    """The options of `kmeans`."""

    epochs: Count | Auto = auto("The most Lloyd steps on all rows; auto is 30. It stops once settled.")


class KMeans(Method):
    """Cluster centres by Lloyd's steps. A code is the row's distance to each centre."""

    Options = KMeansOptions
    uses_source = "as codes"

    def __init__(self, options: KMeansOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        # (clusters, code_size); empty until a retrain adds a centre.
        self.typical_codes = nn.Buffer(torch.empty(0))
        self.sample_axes = nn.Buffer(torch.empty(0))  # (axes, width); empty for a table
        self.public = PublicPrototypes()

    @property
    def code_size(self) -> int:
        return self.options.clusters

    def fit(self, trainer: Trainer) -> None:
        # Most steps run on a low-dimensional sketch, where they are cheap: first on a few rows, then on more.
        sketch = Sketch.of(trainer.examples, _SKETCH_ROWS)
        few = sketch.cells.take(slice(_START_ROWS))
        if self.options.clusters == "auto":
            self.record_options(clusters=self.choose_cluster_count(few))
        sketched, _ = lloyd(partial(cluster_sums, [sketch.cells]), kmeans(few, self.code_size), _SKETCH_STEPS)
        centres, loss = sketch.unproject(sketched), math.inf
        for _ in trainer.schedule(30 if self.options.epochs == "auto" else self.options.epochs):
            totals, before = cluster_sums(trainer.examples.chunks(), centres), loss
            centres, loss = totals.next_centres(centres), totals.loss
            trainer.record(loss)
            if has_converged(before, loss):
                break
        self.centres.place(centres, trainer.examples.sample(_START_ROWS).cells())

    def refit(self, trainer: Trainer, reference: ReferenceSet) -> None:
        """A new group gets new centres. The old ones follow Lloyd's steps while few rows change cluster."""
        centres = self.centres
        centres.inherit(reference.earlier.centres)
        old = centres.points = reference.expand(centres.points)
        centres.add(*find_novel_clusters(reference, centres))
        added, converged = centres.points[len(old) :], centres.points.float()
        for _ in range(_REFIT_STEPS):
            won = cluster_sums(trainer.examples.chunks(), converged)
            # A vanished group's centre does not follow a few outliers, so no other group gets its number.
            converged = won._replace(counts=won.counts * (won.counts >= _MIN_REFIT_ROWS)).means(converged)
            converged[len(old) :] = added
            trainer.record(won.loss)
        search = CandidateSearch(self, reference)
        for step in INTERPOLATIONS:
            centres.points = torch.cat([old.lerp(converged[: len(old)].double(), step), added])
            search.consider()
        search.restore_best()
        winners = centres.squared_distances(reference.sample.cells()).argmin(1)
        if len(old) > 1 and len(winners.unique()) == 1:
            raise NoDropIn("the rows have moved so far that all fall into one of its clusters")
        if self._has_grown:
            spread = centres.squared_distances(reference.known.examples.cells()).amin(1).mean()
            squares = centres.squared_distances(Cells(centres.points))[:, : self.code_size]
            self.typical_codes = (squares + spread).sqrt().float()

    @property
    def _has_grown(self) -> bool:
        """Callers store codes, so a centre that a retrain adds gets a cluster number but no code column."""
        return len(self.centres.points) > self.code_size

    def encode(self, cells: Cells) -> Tensor:
        return squared_distances(cells, self.centres.points[: self.code_size]).sqrt().float()

    def decode(self, codes: Tensor) -> Tensor:
        return self.kind.as_prediction(self.features_of(codes, self.public(self.centres.points.float())))

    def features_of(self, codes: Tensor, centres: Tensor) -> Tensor:
        """The one of `centres` that each code is nearest, `(rows, width)`."""
        clusters = codes.argmin(1)
        if self._has_grown:
            nearest = squared_distances(Cells(codes), self.typical_codes.double()).argmin(1)
            clusters = torch.where(nearest >= self.code_size, nearest, clusters)
        return centres.index_select(0, clusters)

    def reconstruct(self, cells: Cells, codes: Tensor) -> Tensor:
        if not self._has_grown:
            return self.kind.as_prediction(self.features_of(codes, self.centres.points.float()))
        clusters = self.centres.squared_distances(cells).argmin(1)
        return self.kind.as_prediction(self.centres.points.float().index_select(0, clusters))

    def fit_clusters(self, sample: Examples, codes: Tensor) -> None:
        """The centres are the clusters."""

    def cluster(self, cells: Cells, codes: Tensor) -> dict[str, Tensor]:
        squares = self.centres.squared_distances(cells) if self._has_grown else codes.double().square()
        return self.centres.assign(squares)

    def measure(self, held_out: Cells) -> dict[str, Any]:
        return {"mean_squared_distance": self.centres.squared_distances(held_out).amin(1).mean()}

    # A table's sample is a centre with noise on each cell. Pixels get no noise, so every image would be one
    # of the centres. They are drawn from a density of the rows themselves, along their leading axes.

    def fit_density(self, sample: Examples, codes: Tensor) -> None:
        self.public.fit(self.centres.points.float(), sample)
        if not self.kind.noise_width:
            features = sample.cells().features
            self.sample_axes = principal_axes(features, _SAMPLE_AXES)[0].T
            codes = features @ self.sample_axes.T
        super().fit_density(sample, codes)

    @property
    def noise_width(self) -> int:
        return 1 + (len(self.sample_axes) or self.code_size)

    def sample(self, noise: Tensor, condition: Tensor | None) -> Tensor:
        if not len(self.sample_axes):
            return super().sample(noise, condition)
        return self.kind.as_prediction(self.density.sample(noise, condition) @ self.sample_axes)

    def vary(self, codes: Tensor, noise: Tensor) -> Tensor:
        if not len(self.sample_axes):
            return super().vary(codes, noise)
        offsets = noise[:, 1:] @ self.density.nudge @ self.sample_axes
        return self.kind.as_prediction(self.features_of(codes, self.centres.points.float()) + offsets)
