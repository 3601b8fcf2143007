"""Drawing rows from the conditional model: a column at a time, each given all that is known so far."""

from collections.abc import Sequence
from functools import partial
from math import nan

import torch
from torch import Tensor
from torch.nn.functional import embedding

from ...onnx_ops import normal_cdf, recompute_rows, repeat
from .groups import Categories, Numbers
from .model import ConditionalModel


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
    uniform, zeros = normal_cdf(noise).T, noise[:, :1].T * 0
    scores = zeros + torch.zeros(len(model.columns), 1)
    cells, context = scores.double() * nan, zeros[:, :, None] + model.embeddings[0]
    if given is not None:
        reading = model.read(given)
        cells, is_given = reading.cells.masked_fill(~reading.is_observed, nan), reading.is_observed
        context = embedding(reading.bins * is_given.long(), model.embeddings).sum(0, keepdim=True)
        if reading.ranked:
            scores = torch.cat([scores[: model.spans[-1].start], reading.ranked.scores]) * is_given.float()

    parts = []
    for group, span, first_bin in zip(model.groups, model.spans, model.first_bins, strict=True):
        state = cells[span], cells, context, scores[span]
        if count := sum(column.is_sampled for column in model.columns[span]):
            step = partial(_draw_column, model, group, span, first_bin, uniform)
            state = repeat(step, torch.tensor(count), *state)
        drawn, cells, context, _ = state
        parts.append(drawn)
    return model.in_given_order(torch.cat(parts))


def _draw_column(
    model: ConditionalModel,
    group: Categories | Numbers,
    span: slice,
    first_bin: Tensor,
    uniform: Tensor,
    position: Tensor,
    *state: Tensor,
) -> Sequence[Tensor]:
    """One step. The state is the group's cells, all the visible ones, the context, and the group's scores."""
    (drawn, visible, context, scores), at = state, position.view(1, 1)
    column, outputs = at[0] + span.start, group.layers(context, at)
    given, draws = visible.index_select(0, column), uniform.index_select(0, 2 * column + torch.arange(2))
    is_new = given.isnan()
    if model.hides.any():
        is_new = is_new & (model.hides.index_select(0, column) @ (visible > 0).float() == 0)
    if isinstance(group, Numbers):
        values = group.draw(outputs, draws, group.neighbours(scores, visible[span], at), at)
        bins, own = group.ranks(values, at)[:2]
        scores = scores.index_put((at[0],), scores.index_select(0, at[0]) + own * is_new.float())
    else:
        values, bins = group.draw(outputs, draws, at)
        scores = scores * 1  # a Loop's state must be made within it
    return (
        drawn.index_put((at[0],), torch.where(given.isnan(), values, given)),
        visible.index_put((column,), torch.where(is_new, values, given)),
        context + embedding((bins + first_bin) * is_new.long(), model.embeddings),
        scores,
    )
