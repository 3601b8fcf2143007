"""Drawing rows from the conditional model: a column at a time, each given all that is known so far."""

from collections.abc import Callable, Sequence
from functools import partial
from math import nan
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding

from ...onnx_ops import normal_cdf, recompute_rows, repeat
from .groups import Categories, Numbers
from .model import ConditionalModel, Reading


class _Step(NamedTuple):
    """What drawing one column of a group starts from."""

    at: Tensor
    context: Tensor  # (1, rows, hidden)
    uniform: Tensor  # (2, rows)
    visible: Tensor  # all columns' cells, with NaN for the others
    is_new: Tensor  # (1, rows): whether the drawn cell will be visible


_Draw = Callable[..., Sequence[Tensor]]
"""From a `_Step` and a state of its own, to the values, their bins and the next such state."""


def noise_width(model: ConditionalModel) -> int:
    """How many standard normal draws make a row: for each column, a component and a place within it."""
    return 2 * len(model.columns)


def sample(model: ConditionalModel, noise: Tensor, given: Tensor | None = None) -> Tensor:
    """Rows that keep the `given` cells, `(rows, columns)`. A column that is not sampled may be NaN.

    A cell that the row's state hides, as a blank does, gets a value too, for those who want no blanks. The
    other cells must not follow it, so it is drawn again once they are known.
    """
    rows = _draw_rows(model, noise, given)
    if not model.hides.any():
        return rows
    is_hidden = model.in_given_order(model.hides @ (rows.T.index_select(0, model.order) > 0).float()) > 0
    is_hiding = model.hides.any(0)[model.places]
    if given is not None:
        is_hidden = is_hidden & given.isnan()

    def redraw(at: Tensor) -> Tensor:
        known = rows[at].masked_fill(is_hidden[at], nan).masked_fill(is_hiding, 0)
        return torch.where(is_hidden[at], _draw_rows(model, noise[at], known), rows[at])

    return recompute_rows(rows, is_hidden.float().sum(1) > 0, redraw)


def _draw_rows(model: ConditionalModel, noise: Tensor, given: Tensor | None) -> Tensor:
    uniform, zeros, reading = normal_cdf(noise).T, noise[:, :1].T * 0, None
    cells = zeros.double() + torch.full((len(model.columns), 1), nan, dtype=torch.float64)
    context = zeros[:, :, None] + model.embeddings[0]
    if given is not None:
        reading = model.read(given)
        cells = reading.cells.masked_fill(~reading.is_observed, nan)
        context = embedding(reading.bins * reading.is_observed.long(), model.embeddings).sum(0, keepdim=True)

    parts = []
    for group, span, first_bin in zip(model.groups, model.spans, model.first_bins, strict=True):
        if isinstance(group, Numbers):
            draw, *own = _number_steps(group, span, reading, zeros)
        else:
            draw, own = partial(_draw_category, group), []
        state = cells[span], cells, context, *own
        if count := sum(column.is_sampled for column in model.columns[span]):
            step = partial(_draw_column, model, span, first_bin, uniform, draw)
            state = repeat(step, torch.tensor(count), *state)
        drawn, cells, context, *_ = state
        parts.append(drawn)
    return model.in_given_order(torch.cat(parts))


def _draw_column(
    model: ConditionalModel,
    span: slice,
    first_bin: Tensor,
    uniform: Tensor,
    draw: _Draw,
    position: Tensor,
    *state: Tensor,
) -> Sequence[Tensor]:
    """One step. The state is the group's cells, all the visible ones, the context, and then `draw`'s own."""
    (drawn, visible, context, *own), at = state, position.view(1, 1)
    column = at[0] + span.start
    given, draws = visible.index_select(0, column), uniform.index_select(0, 2 * column + torch.arange(2))
    is_new = given.isnan()
    if model.hides.any():
        is_new = is_new & (model.hides.index_select(0, column) @ (visible > 0).float() == 0)
    values, bins, *own = draw(_Step(at, context, draws, visible, is_new), *own)
    return (
        drawn.index_put((at[0],), torch.where(given.isnan(), values, given)),
        visible.index_put((column,), torch.where(is_new, values, given)),
        context + embedding((bins + first_bin) * is_new.long(), model.embeddings),
        *own,
    )


def _draw_category(group: Categories, step: _Step) -> Sequence[Tensor]:
    return group.draw(group.layers(step.context, step.at), step.uniform, step.at)


def _number_steps(
    group: Numbers, span: slice, reading: Reading | None, zeros: Tensor
) -> tuple[_Draw, Tensor, Tensor]:
    """How to draw a number, and its first state: the visible scores, and the shifts of `Copula.after`."""
    copula = group.copula
    scores = expected = shown = nothing = zeros + torch.zeros(len(group), 1)
    if reading and reading.ranked:
        shown = reading.is_observed[span].float()
        scores = reading.ranked.scores * shown
        expected = copula.expected(copula.standardise(scores), shown)
    normal = copula.given(expected, shown)

    def draw(step: _Step, scores: Tensor, shifts: Tensor) -> Sequence[Tensor]:
        at = step.at
        seen = group.neighbours(scores, step.visible[span], copula.after(normal, shifts, at), at)
        values = group.draw(group.layers(step.context, at), step.uniform, seen, at)
        bins, own = group.ranks(values, at)[:2]
        before, mean, is_given = (each.index_select(0, at[0]) for each in (scores, expected, shown))
        scores = scores.index_put((at[0],), before + own * step.is_new.float())
        return (
            values,
            bins,
            scores,
            shifts.index_put((at[0],), (copula.standardise(own, at) - mean) * (1 - is_given)),
        )

    return draw, scores, nothing
