"""The sampler of tables: it draws one column after another, each given those before it.

This is NADE (Larochelle and Murray, 2011) over bins. Every bin of every column has a slot. A drawn slot
adds a vector to the row's context, and the context gives the next column's odds. A number's odds are a
bell curve over its bins, centred by a linear regression on the earlier columns, which the network then
moves, narrows and reshapes. So a small table gets little more than a Gaussian copula, which cannot
learn its rows by heart, and a large one gets any shape.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from ..features.categories import choose, uniform
from ..features.indexing import looked_up
from ..layers.onnx_loop import repeat
from .bins import KNOTS

NO_SLOT = 0  # pads the columns to one length, and stands for a class that is not known


class Odds(nn.Module):
    """The odds of each column's bins. A turn is a column's place in the order of drawing."""

    slots: Tensor  # (turns, most bins)
    bounds: Tensor  # (turns, 2): its first slot, and the next turn's
    scores: Tensor  # (slots,): see `Bins.scores`
    biases: Tensor  # (slots,)
    writes: Tensor  # (slots, hidden): what a drawn slot adds to the context
    pulls: Tensor  # (slots, turns): what it adds to the centre of each later number
    reads: Tensor  # (slots, hidden)
    offsets: Tensor  # (turns, hidden)
    bells: Tensor  # (turns, hidden, 2): moves the bell's centre, and the logarithm of its sharpness
    sharpness: Tensor  # (turns,): logarithms

    def __init__(self) -> None:
        super().__init__()
        for name in Odds.__annotations__:
            self.register_buffer(name, torch.empty(0))

    def forward(self, turns: Tensor, slots: Tensor, context: Tensor, centres: Tensor) -> Tensor:
        """Logits `(..., rows, bins)` for `turns` `(..., 1)` and their `slots` `(..., bins)`.

        `context` is `(..., rows, hidden)` and `centres` is `(..., rows, 1)`. A graph takes one turn at a
        time, with no leading axis, which spares it a dozen nodes in each.
        """
        hidden = (context + embedding(turns, self.offsets)).relu()
        bells = embedding(turns, self.bells.flatten(1)).view(*map(int, turns.shape[:-1]), -1, 2)
        move, sharpen = (hidden @ bells).split([1, 1], -1)
        sharpness = (embedding(turns, self.sharpness[:, None]) + sharpen.clamp(-4, 4)).exp()
        own = embedding(slots, torch.stack([self.scores, self.biases], 1)).transpose(-1, -2)
        scores, biases = own.contiguous().split([1, 1], -2)
        misses = (scores - (centres + move)) * sharpness
        return hidden @ embedding(slots, self.reads).transpose(-1, -2) + biases - misses * misses

    def at(self, turn: Tensor, context: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
        """The slots `(bins,)` of `turn`, `(1,)`, and their logits `(rows, bins)`, from the sums so far."""
        first, end = self.bounds.index_select(0, turn)[0]
        slots = torch.arange(first, end)  # pyright: ignore[reportCallIssue, reportArgumentType]
        return slots, self(turn, slots, context, centres.index_select(1, turn))

    def after(self, drawn: Tensor, context: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
        return context + embedding(drawn, self.writes), centres + embedding(drawn, self.pulls)


class Sampler(nn.Module):
    """With `classes`, the first turn is the class, whose slots are 1, 2 and so on."""

    sizes: Tensor  # (turns,): how many bins
    turn_of: Tensor  # (columns,)
    knots: Tensor  # (slots * KNOTS,), float64, in the user's units
    spans: Tensor  # the same
    grains: Tensor  # (3, columns): see `bins.grain`

    def __init__(self, is_number: Sequence[bool], classes: int) -> None:
        super().__init__()
        self.is_number, self.columns, self.classes = is_number, len(is_number), classes
        self.turns = self.columns + bool(classes)
        self.noise_width = self.turns + self.columns
        self.odds = Odds()
        for name in Sampler.__annotations__:
            self.register_buffer(name, torch.empty(0))

    def forward(self, noise: Tensor, condition: Tensor | None) -> Tensor:
        """Rows from `noise` `(rows, noise_width)`, which first picks each bin and then a value within it."""
        odds, shares = self.odds, uniform(noise)
        places = torch.eye(self.turns).long()

        def draw(at: Tensor, drawn: Tensor, context: Tensor, centres: Tensor) -> tuple[Tensor, ...]:
            turn = at.view(1)
            slots, logits = odds.at(turn, context, centres)
            chosen = choose(logits.softmax(1).cumsum(1), shares.index_select(1, turn))
            slot = (slots[:1] + chosen).minimum(slots[-1:])
            if condition is not None:
                slot = torch.where((turn == 0) & (condition >= 0), condition + 1, slot)
            return drawn + slot[:, None] * embedding(turn, places), *odds.after(slot, context, centres)

        nothing = noise[:, :1] * 0
        context, centres = nothing + odds.writes[NO_SLOT], nothing + odds.pulls[NO_SLOT]
        drawn, *_ = repeat(draw, torch.tensor(self.turns), centres.long(), context, centres)
        return self._values(drawn.index_select(1, self.turn_of), shares[:, self.turns :])

    def _values(self, slots: Tensor, shares: Tensor) -> Tensor:
        place = shares.double() * (KNOTS * (1 - 1e-9))
        knot = slots * KNOTS + place.long()
        values = looked_up(self.knots, knot) + looked_up(self.spans, knot) * (place - place.floor())
        scale, start, step = self.grains[0], self.grains[1], self.grains[2]
        on_grain = (((values * scale - start) / step).round() * step + start) / scale
        return torch.where(step > 0, on_grain, values)
