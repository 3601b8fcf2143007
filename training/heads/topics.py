"""Topics: k-means clusters of each text column, which the default model's heads learn as a category."""

import torch
from torch import Tensor, nn

from ...data.schema.column import UNKNOWN
from ...data.schema.ngrams import TEXT_FEATURES
from ..features import Cells
from ..features.common_values import MIN_ROWS
from ..features.text import MAX_TOPICS, text_features
from ..layers import FittedModule
from ..layers.prototypes import count_distinct, kmeans, nearest_prototype

_FIT_ROWS, _ROWS_PER_TOPIC = 10_000, 20
# A text is of no topic if its similarity to the nearest is under this share of the lowest percentile's.
_UNKNOWN_BELOW = 0.8


class Topics(FittedModule):
    """Its methods take text columns' cells and then their n-grams, as `TextKind`'s do."""

    centres: Tensor  # (columns, TEXT_FEATURES, MAX_TOPICS), of unit length; 0 for a topic that is not used
    least_similarity: Tensor  # (columns,)

    def fit(self, inputs: Tensor) -> None:
        """Find each column's topics. None has fewer than `MIN_ROWS` rows."""
        ngrams, is_given = text_features(inputs[torch.randperm(len(inputs))[:_FIT_ROWS]])
        self.centres = torch.zeros(is_given.shape[1], TEXT_FEATURES, MAX_TOPICS)
        self.least_similarity = torch.zeros(is_given.shape[1])
        for at, own in enumerate(ngrams.unbind(1)):
            if len(own := own[is_given[:, at]]) < _ROWS_PER_TOPIC:
                continue
            centres = kmeans(Cells(own), min(MAX_TOPICS, len(own) // _ROWS_PER_TOPIC, count_distinct(own)), 1)
            sizes = nearest_prototype(Cells(own), centres)[1].bincount(minlength=len(centres))
            centres = nn.functional.normalize(centres[sizes >= MIN_ROWS]).T
            self.centres[at, :, : centres.shape[1]] = centres
            self.least_similarity[at] = _UNKNOWN_BELOW * (own @ centres).amax(1).quantile(0.01)

    def forward(self, inputs: Tensor) -> Tensor:
        """`(rows, columns)`: the index of each text's topic, `UNKNOWN`, or NaN where there is no text."""
        ngrams, is_given = text_features(inputs)
        similarities, topics = (ngrams.transpose(0, 1) @ self.centres).transpose(0, 1).max(2)
        topics = topics.double().masked_fill(similarities < self.least_similarity, UNKNOWN)
        return topics.masked_fill(~is_given, torch.nan)
