"""`DataKind`, the interface between methods and data. Scaling, masks, one-hots and losses stay behind it.

inputs      (rows, columns)  the schema's encoded rows: the user's units, NaN for a missing value;
                             a table's text adds n-grams after its columns
features    (rows, width)    what a network reads: float32, centred, 0 for a missing value
prediction  (rows, width)    what a decoder writes: a standardised number, or a logit
outputs     (rows, columns)  encoded rows again
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Cells(NamedTuple):
    """Rows as a network reads them: their features, and the mask of those that are observed."""

    features: Tensor  # (rows, width)
    observed: Tensor | None = None  # (rows, width), 1 or 0; None where no value can be missing

    @property
    def variance(self) -> Tensor:
        """The rows' variance, summed over the features. Those are centred, so one row gives an estimate."""
        return self.features.square().sum(1).mean()

    def masked(self, values: Tensor) -> Tensor:
        """`values`, `(rows, width)`, with 0 where these cells are missing."""
        return values if self.observed is None else values * self.observed

    def take(self, index: Tensor | slice) -> "Cells":
        """The rows at `index`."""
        return Cells(self.features[index], None if self.observed is None else self.observed[index])


class DataKind(nn.Module):
    """Turns one kind of rows into features and back. Built from a schema, fitted, and exported in the graphs.

    The names of a subclass's buffers are keys of the stored weights, so they cannot change.
    """

    columns: int
    width: int
    dtype = torch.float64  # of inputs and outputs
    shape: tuple[int, int, int] | None = None  # an image's height, width and channels
    encodes_missing = True  # if not, only `reconstruct` and `denoise` take NaN, and other graphs have no mask
    decodes = True  # if not, as for the codes of an encoder alone, nothing leads back to rows
    noise_width = 0  # how many standard normal draws `valid_outputs` uses for a row

    def fit(self, inputs: Tensor, holders: Tensor | None = None) -> None:
        """Learn the centres, scales and ranges from the training rows. `holders` is as in `Examples`."""
        raise NotImplementedError

    def protect(self, inputs: Tensor, holders: Tensor | None) -> None:
        """Learn which values may be generated, if this kind comes from weights that do not say."""

    @property
    def input_width(self) -> int:
        """The width of `inputs`. Only a table's text makes it more than `columns`."""
        return self.columns

    def widened(self, rows: Tensor) -> Tensor:
        """`rows` as inputs. A table's outputs have no n-grams, so their text is missing."""
        absent = self.input_width - int(rows.shape[1])
        return nn.functional.pad(rows, (0, absent), value=torch.nan) if absent else rows

    def cells(self, inputs: Tensor, maybe_missing: bool = True) -> Cells:
        """The features of `inputs`. Without `maybe_missing`, a kind may skip its mask."""
        raise NotImplementedError

    # Between features and predictions

    def as_prediction(self, features: Tensor) -> Tensor:
        """The prediction whose expected features are these: for cluster centres and linear decoders."""
        raise NotImplementedError

    def as_features(self, prediction: Tensor) -> Tensor:
        """The features of a row drawn from `prediction`, differentiably: for discriminators."""
        raise NotImplementedError

    def mean_prediction(self) -> Tensor:
        """The prediction `(1, width)` of a model that knows only each column's mean."""
        return self.as_prediction(next(self.buffers()).new_zeros(1, self.width, dtype=torch.float32))

    # Losses

    def loss(self, prediction: Tensor, target: Cells) -> Tensor:
        """The training loss `(rows,)`, summed over the observed cells."""
        raise NotImplementedError

    def nll(self, prediction: Tensor, target: Cells) -> Tensor:
        """The negative log-likelihood `(rows,)` of the observed cells, in nats."""
        return self.loss(prediction, target)

    def errors(self, prediction: Tensor, inputs: Tensor) -> Tensor:
        """The reported loss of each cell, `(rows, columns)`: unbounded, and 0 for a missing value."""
        raise NotImplementedError

    def out_of_range(self, inputs: Tensor) -> Tensor:
        """How far each cell of a table lies beyond what its features can show, `(rows, columns)`.

        It is 0 except for an unknown category and for a number so far out that it is clamped.
        """
        raise NotImplementedError

    # Back to the user's units

    def outputs(self, prediction: Tensor) -> Tensor:
        """The likeliest row."""
        raise NotImplementedError

    def inputs_of(self, cells: Cells) -> Tensor:
        """The encoded rows that are nearest to these features."""
        return self.outputs(self.as_prediction(cells.features))

    def align_dates(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        """`outputs` moved to where `inputs` lie in the calendar, which features do not show."""
        return outputs

    def valid_outputs(self, prediction: Tensor, noise: Tensor | None = None) -> Tensor:
        """A row that could be in the training data: the likeliest, or with `noise` a random one."""
        return self.outputs(prediction)

    def decoded(self, prediction: Tensor) -> Tensor:
        """The likeliest row with no rare category and no extreme: for codes, which come with no row."""
        return self.outputs(prediction)

    def fills(self, prediction: Tensor) -> Tensor:
        """The likeliest values for cells that were missing when `prediction` was made."""
        return self.valid_outputs(prediction)

    def fit_residual_std(self, prediction: Tensor, inputs: Tensor) -> None:
        """Learn how far real rows lie from their predictions, so that sampled rows do too."""

    def fit_spikes(self, sampled: Tensor, imputed: Tensor, inputs: Tensor) -> None:
        """Learn which predictions stand for a spike, from those of new rows and of hidden `inputs`."""

    # For augmentation and corruption

    def expand_columns(self, values: Tensor) -> Tensor:
        """Repeat `values`, `(rows, columns)`, for each of a column's features: `(rows, width)`."""
        return values

    def feature_columns(self) -> Tensor:
        """`(width,)`: the column that each feature comes from."""
        return self.expand_columns(torch.arange(self.columns)[None])[0]

    def add_noise(self, features: Tensor, std: Tensor) -> Tensor:
        """`features` with Gaussian noise of `std`, `(rows, 1)`, on all but the categories."""
        return features + std * torch.randn_like(features)

    def black_features(self, features: Tensor) -> Tensor | None:
        """The features of black images, in the shape of `features`. None for any other kind."""
        return None

    def random_extremes(self, features: Tensor) -> Tensor:
        """Features of the same shape, with each cell at its least or greatest value, or any category."""
        raise NotImplementedError
