"""The Map and Neighbours sections: the codes (embeddings) in two dimensions, and each row's nearest rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...metrics.embeddings import nearest_neighbour_accuracy, nearest_neighbours, neighbour_overlap
from ...metrics.labels import categorical_labels, encode_labels, is_continuous, top_indices, value_counts
from ...models.formatting import percent, plural, quote, sigfig, truncate
from ..context import ReportContext
from ..map_layout import lay_out
from ..page import charts, colours, images
from ..page.blocks import Chart, Charts, ColourBar, Content, Finding, LegendKey, Strip, Strips, doubt, trust
from .tables import named_row, row_table

_SHOWN_IMAGES, _SHOWN_ROWS = 5, 3
_MIN_CHECK_ROWS = 20


def map_section(context: ReportContext) -> Content:
    """Plot the codes on a plane, coloured by cluster and by each label."""
    codes, noun = context.codes[: context.point_count], context.noun
    size, zeros = plural(context.code_size, "number"), np.mean(codes == 0)
    sparsity = f", of which {percent(zeros)} are zero" if zeros > 0.3 else ""
    yield Finding(f"It turns each {noun} into a code of {size}{sparsity}.")
    if not np.ptp(codes, axis=0).any():
        yield doubt(f"Every {noun} has the same code, so the codes tell nothing.")

    points, reading = lay_out(codes)
    caption = f"Each dot is one of {plural(len(codes), noun)}. {reading}"
    maps = [
        Chart(by.title, charts.group_scatter(points, by.indices[: len(codes)], by.keys, by.names), by.keys)
        if isinstance(by, GroupColours)
        else Chart(by.title, charts.shaded_scatter(points, by.shades[: len(codes)]), scale=by.scale)
        for by in colourings(context)
    ]
    yield Charts(maps, "medium" if len(maps) in (3, 5, 6) else "large", caption=caption)


class GroupColours(NamedTuple):
    """Colours a map by cluster or by class."""

    title: str
    indices: np.ndarray  # (rows,), into `keys`
    keys: list[LegendKey]  # the groups that have `names`, and then "others or no label" if there are any
    names: list[str]


class ScaleColours(NamedTuple):
    """Colours a map by a continuous label."""

    title: str
    shades: np.ndarray  # (rows,), from 0 to 1, or NaN
    scale: ColourBar


def colourings(context: ReportContext) -> Iterator[GroupColours | ScaleColours]:
    """Yield a map's colours by cluster, and then by each label."""
    if "clusters" in context.fields:
        yield cluster_colours(context)
    for column, cells in context.drawn_labels.items():
        values, classes = encode_labels(cells)
        if is_continuous(values):
            numbers = np.array([*values, np.nan], float)[classes]
            low, high = np.nanquantile(numbers, [0.02, 0.98])
            scale = colours.colour_bar(colours.AMOUNTS, sigfig(low), sigfig(high))
            yield ScaleColours(column, ((numbers - low) / (high - low or 1)).clip(0, 1), scale)
        elif values:
            yield _group_colours(column, values, classes)


def cluster_colours(context: ReportContext) -> GroupColours:
    """Give the clusters the colours that they have throughout the page."""
    return _group_colours("Clusters", range(context.cluster_count), context.fields["clusters"])


def _group_colours(title: str, values: Sequence, classes: np.ndarray) -> GroupColours:
    """The largest groups have colours of their own, and the rest share one."""
    sizes = value_counts(classes, len(values))
    largest = np.sort(top_indices(sizes, colours.MAX_GROUPS))
    names = [str(values[group]) for group in largest]
    keys = [colours.legend_key(truncate(name, 40), at) for at, name in enumerate(names)]
    indices = np.full(len(values) + 1, len(largest))
    indices[largest] = range(len(largest))
    rest = {"others": sizes.sum() > sizes[largest].sum(), "no label": sizes.sum() < len(classes)}
    if words := " or ".join(word for word, exists in rest.items() if exists):
        keys.append(LegendKey(words, colours.FAINT, "●"))
    return GroupColours(title, indices[classes], keys, names)


def neighbours_section(context: ReportContext) -> Content:
    """Show a few rows' nearest neighbours by code, and judge those against neighbours by raw features."""
    schema, rows = context.schema, context.rows
    among = f"by their codes, among {plural(context.point_count, context.noun)}"
    if schema.kind == "image":
        strips = [
            Strip(f"Like image {at + 1}", images.thumbnails(schema, rows[[at, *others[:9]]]))
            for at, others in enumerate(context.neighbours[:_SHOWN_IMAGES])
        ]
        caption = f"A random image in a frame, and then those nearest to it {among}."
        yield Strips(strips, frame_first=True, caption=caption)
    elif schema.kind == "table":
        groups = [
            [named_row("A row", rows[at]), *(named_row("↳ near", row) for row in rows[others[:_SHOWN_ROWS]])]
            for at, others in enumerate(context.neighbours[:_SHOWN_ROWS])
        ]
        yield row_table(context, [""], groups, "", f"Random rows, and those nearest to each {among}.")
    else:  # ratings are mostly missing, so they have no raw distance to judge the codes by
        return
    baseline = "the raw pixels" if schema.kind == "image" else "the raw columns"
    yield from list(_check_labels(context, baseline)) or _check_overlap(context, baseline)


def _check_labels(context: ReportContext, baseline: str) -> Content:
    for column, _, classes in categorical_labels(context.drawn_labels):
        classes, label = classes[: context.point_count], quote(column)
        if (known := (counts := value_counts(classes)).sum()) < _MIN_CHECK_ROWS:
            continue
        own = nearest_neighbour_accuracy(context.codes[: context.point_count], classes)
        raw = nearest_neighbour_accuracy(context.raw_points, classes)
        chance = float(np.square(counts / known).sum())
        noise = 2 * np.sqrt(chance * (1 - chance) / known)
        evidence = (
            f"The nearest {context.noun} by code has the same label {percent(own)} of the time, against "
            f"{percent(raw)} by {baseline} and {percent(chance)} by chance."
        )
        if own <= chance + noise:
            yield doubt(f"The codes say nothing of the label {label}.", evidence)
        elif own < raw - max(0.05, noise):
            yield doubt(f"The codes say less of {label} than {baseline} do.", evidence)
        else:
            yield trust(f"Like codes go with the same label {label}.", evidence)


def _check_overlap(context: ReportContext, baseline: str) -> Content:
    if context.point_count < _MIN_CHECK_ROWS:
        return
    count = context.neighbours.shape[1]
    overlap = neighbour_overlap(context.neighbours, nearest_neighbours(context.raw_points, count))
    chance = count / (context.point_count - 1)
    evidence = (
        f"{percent(overlap)} of the {count} nearest by code are also nearest by {baseline}, "
        f"where chance gives {percent(chance)}."
    )
    if overlap < 1.5 * chance:
        yield doubt(f"Like {context.noun}s do not get like codes.", evidence)
    else:
        yield trust(f"Like {context.noun}s get like codes.", evidence)
