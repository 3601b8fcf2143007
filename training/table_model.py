"""The default model's answers about a table, in the user's columns: its heads within its structure."""

from math import nan
from typing import NamedTuple

import torch
from torch import Tensor

from ..data.schema.dates import DAY
from .heads.conditional.model import UNSURPRISING
from .heads.table import TableHeads
from .structure.derived import DerivedColumns
from .structure.rules import DatePart, Formula, Lookup
from .structure.structure import Guess, Structure
from .structure.tensors import any_of, gather, indices, padded

_PERIODS = ("year", "quarter", "month")
_ENDS_OF_A_YEAR = (2 * DAY, 361 * DAY)  # 3 January and 28 December
_INVALID = 40.0  # nats: the surprise of a cell that a rule blames, and of a date or a counter beyond belief


class TableModel(NamedTuple):
    """Its methods take and give encoded rows, `(rows, columns)`."""

    structure: Structure
    derived: DerivedColumns
    heads: TableHeads

    def scores(self, inputs: Tensor) -> Tensor:
        """The rows' anomaly scores, `(rows,)`."""
        return self.heads.scores(self.derived.split(self.structure, inputs)) + self.structure.penalties(
            inputs
        )

    def without_faults(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """`inputs` with NaN for each cell that is plainly wrong, and each cell's surprise.

        The rules judge first. A cell's surprise is the greatest among its derived columns.
        """
        structure, width = self.structure, self.structure.schema.width
        sound = structure.without_faults(inputs)
        surprises, is_fault = self.heads.faults(self.derived.split(structure, sound))
        owners = [column.sources[0] for column in self.heads.columns]
        owned = padded([at for at, own in enumerate(owners) if own == column] for column in range(width))
        is_invalid = structure.horizon.is_implausible(structure.solver.numbers(inputs.T).T)
        is_invalid = is_invalid | (sound.isnan() & ~inputs.isnan())
        surprises = gather(surprises.T, owned, UNSURPRISING).amax(1).T.masked_fill(is_invalid, _INVALID)
        return sound.masked_fill(gather(is_fault.T, self._repairable(), 0).T > 0, nan), surprises

    def _repairable(self) -> Tensor:
        """For each column, the derived one whose fault is its own, or -1.

        A cell in a formula or a look-up is left to the rules: if they hold, another cell vouches for it. An
        odd gap between two dates does not say which is wrong, and nor does an offset from a category.
        """
        structure = self.structure
        tying = (rule for rule in structure.rules if isinstance(rule, Formula | Lookup | DatePart))
        kept = {at for rule in tying for at in rule.columns}
        kept.update(structure.solver.dates.columns, self.derived.offsets.columns.tolist())
        judged = {
            column.sources[0]: at
            for at, column in enumerate(self.heads.columns)
            if column.is_judged and not column.is_state and column.sources[0] not in kept
        }
        return indices(judged.get(at, -1) for at in range(structure.schema.width))

    def guess(self, inputs: Tensor) -> Guess:
        """What the imputer expects in the gaps of `inputs`."""
        return self.derived.join(
            self.structure, self.heads.impute(self.derived.split(self.structure, inputs)), inputs
        )

    def confidence(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For the gaps of `inputs`: the ends of each number's interval, and each category's probability.

        Each end goes through the rules as a fill does, so a gap that they determine has no width.
        """
        structure, derived, width = self.structure, self.derived, self.structure.schema.width
        *guesses, prediction = self.heads.confidence(derived.split(structure, inputs))
        thrice = torch.cat([inputs] * 3)
        guess = derived.join(structure, torch.cat(guesses), thrice)
        rows = structure.complete(thrice, self._spanning_known_periods(guess, inputs))[1].view(3, -1, width)
        filled, low, high = rows[0], rows[1], rows[2]
        chances = self.heads.probabilities(prediction, derived.split(structure, filled))
        chances = gather(chances.T, derived.own_places(structure), 1).T
        return filled.minimum(low).minimum(high), filled.maximum(low).maximum(high), chances

    def _spanning_known_periods(self, guess: Guess, inputs: Tensor) -> Guess:
        """The `guess` for a fill and two ends, which span a date's year, quarter or month if that is given.

        The rules move a date into that period and keep its other parts, so any other end would be arbitrary.
        """
        periods = [
            rule for rule in self.structure.rules if isinstance(rule, DatePart) and rule.part in _PERIODS
        ]
        if not periods:
            return guess
        targets = padded(
            [rule.target for rule in periods if rule.date == at] for at in range(inputs.shape[1])
        )
        is_known = any_of(~inputs.T.isnan(), targets)
        fills, *ends = guess.values.view(len(targets), 3, -1).unbind(1)
        ends = (own.masked_fill(is_known, day) for own, day in zip(ends, _ENDS_OF_A_YEAR, strict=True))
        return guess._replace(values=torch.cat([fills, *ends], 1))

    def sample(self, noise: Tensor, condition: Tensor | None, inputs: Tensor | None = None) -> Guess:
        """New rows, given the cells of `inputs` that are not NaN."""
        given = None if inputs is None else self.derived.split_given(self.structure, inputs)
        return self.derived.join(self.structure, self.heads.sample(noise, condition, given), inputs)

    def shifted(self, samples: Tensor, inputs: Tensor) -> Guess:
        """`sample` for a table with no conditional model, from the `samples` that its codes give."""
        structure, derived = self.structure, self.derived
        moved = self.heads.shifted(derived.split(structure, samples), derived.split_given(structure, inputs))
        return derived.join(structure, moved, inputs)
