"""The Clusters section: each cluster's size, its typical rows, and its profile in words."""

from heapq import nlargest
from itertools import zip_longest

import numpy as np

from ...metrics.clustering import Contrast, cluster_profiles
from ...metrics.labels import categorical_labels, top_indices, value_counts
from ..context import ReportContext
from ..page import images
from ..page.blocks import Card, Cards, Cell, Content, Finding, LegendKey, doubt, trust
from ..page.formatting import join_words, percent, plural, quote, sigfig
from .codes import cluster_colours
from .tables import ShownRow, row_table

_MAX_CONTRASTS = 4
_SUMMARY_CLUSTERS = 4
_TYPICAL_ROWS, _TYPICAL_IMAGES = 2, 11
_WEAK_SILHOUETTE, _STRONG_SILHOUETTE = 0.25, 0.5  # after Kaufman and Rousseeuw
_MIN_GAIN_OVER_NULL = 0.05
_GAIN_NOISE = 0.6  # that gain's sampling noise is this, divided by the square root of the number of rows


def clusters_section(context: ReportContext) -> Content:
    """Judge how distinct the clusters are, and describe each of the largest."""
    if "clusters" not in context.fields:
        return
    sizes = np.bincount(context.fields["clusters"], minlength=context.cluster_count)
    yield _describe_sizes(sizes, context.noun)
    if context.silhouettes:
        yield _check_silhouette(*context.silhouettes, context.point_count)

    rows, (_, groups, keys, names) = context.rows, cluster_colours(context)
    profiles: list[list[Contrast]] = [[] for _ in names]
    if context.columns:
        profiles = cluster_profiles(rows, context.scaler.is_number, groups, len(names), _MAX_CONTRASTS)
    used = [at for at in range(len(names)) if at in groups]
    members = {at: _most_typical_first(context, np.flatnonzero(groups == at)) for at in used}

    captions = []
    if context.schema.kind == "image":
        captions.append("In a frame is each cluster's mean, before its most typical images.")
    if len(used) < np.count_nonzero(sizes):
        captions.append(f"These are the {len(used)} largest clusters.")
    cards = [_card(context, keys[at], members[at], profiles[at]) for at in used]
    yield Cards(cards, caption=" ".join(captions))
    if context.columns:
        typical = [[ShownRow([Cell(names[at])], rows[i]) for i in members[at][:_TYPICAL_ROWS]] for at in used]
        columns = [contrast.column for rank in zip_longest(*profiles) for contrast in rank if contrast]
        caption = "The rows nearest to each cluster's mean."
        yield row_table(context, ["Cluster"], typical, "Typical rows", caption, columns)
    for at in nlargest(_SUMMARY_CLUSTERS, (at for at in used if profiles[at]), lambda at: len(members[at])):
        share = percent(len(members[at]) / len(rows))
        brief = join_words([_describe_contrast(context, contrast)[0] for contrast in profiles[at][:2]])
        yield Finding(f"In cluster {names[at]} ({share}), {brief}.", summary_only=True)


def _describe_sizes(sizes: np.ndarray, noun: str) -> Finding:
    shares = sizes[sizes > 0] / sizes.sum()
    if len(shares) == 1:
        return doubt(f"All of these {noun}s fall in one of its {len(sizes)} clusters.")
    least, most = percent(shares.min()), percent(shares.max())
    span = f"{least} to {most} each" if len(shares) > 2 else f"{least} and {most}"
    empty = f"; {len(sizes) - len(shares):,} got none" if len(shares) < len(sizes) else ""
    return Finding(f"It sorts the {noun}s into {len(sizes):,} clusters, of {span}{empty}.")


def _check_silhouette(score: float, null: float, rows: int) -> Finding:
    evidence = f"Their silhouette is {score:.2f}, where one even cloud cut as many ways gives {null:.2f}."
    if score < null + max(_MIN_GAIN_OVER_NULL, _GAIN_NOISE / np.sqrt(rows)):
        return doubt("The clusters are no more distinct than slices of one cloud.", evidence)
    if score < _WEAK_SILHOUETTE:
        return doubt("The clusters overlap a good deal.", evidence)
    how = "stand well apart" if score >= _STRONG_SILHOUETTE else "are distinct"
    return trust(f"The clusters {how}.", evidence)


def _most_typical_first(context: ReportContext, members: np.ndarray) -> np.ndarray:
    points, missing = context.cluster_points(members), 0
    if context.columns:  # a missing cell counts as the mean, which would make a blank row the most typical
        points, missing = context.features(context.rows[members]), np.isnan(context.rows[members]).sum(1)
    return members[(np.square(points - points.mean(0)).sum(1) + 2 * missing).argsort(kind="stable")]


def _card(context: ReportContext, key: LegendKey, members: np.ndarray, profile: list[Contrast]) -> Card:
    schema, rows, thumbnails = context.schema, context.rows, []
    statements = [_describe_contrast(context, contrast) for contrast in profile]
    if schema.kind == "image":
        shown = [np.nan_to_num(rows[members]).mean(0), *rows[members[:_TYPICAL_IMAGES]]]
        thumbnails = images.thumbnails(schema, np.array(shown))
    elif schema.kind == "ratings":
        statements = _describe_ratings(rows, members, schema.items)
    elif not statements:
        statements = [("No column sets it apart by more than chance would.", "")]
    for column, values, classes in categorical_labels(context.drawn_labels):
        if known := int((counts := value_counts(classes[members])).sum()):
            common = [at for at in top_indices(counts, 2) if counts[at] >= min(counts.max(), 0.1 * known)]
            shares = ", ".join(f"{percent(counts.item(at) / known)} {quote(values[at])}" for at in common)
            statements.append(("", f"By the label {quote(column)}: {shares}"))
    share = len(members) / len(rows)
    size = f"{percent(share)} · {plural(len(members), context.noun)}"
    return Card(key._replace(text=f"Cluster {key.text}"), share, size, statements, thumbnails)


def _describe_contrast(context: ReportContext, contrast: Contrast) -> tuple[str, str]:
    """A statement and its evidence."""
    at, inside, outside, is_more = contrast.column, contrast.inside, contrast.outside, contrast.effect > 0
    name, text = quote(context.columns[at].name), context.cell_text
    if contrast.kind == "number":
        less, more = ("earlier", "later") if context.columns[at].kind == "datetime" else ("lower", "higher")
        evidence = f"typically {text(at, inside)}, against {text(at, outside)} elsewhere"
        return f"{name} is {more if is_more else less}", evidence
    value = "blank" if contrast.kind == "blank" else quote(text(at, contrast.value))
    if is_more:
        how = "" if inside >= 0.9 else "mostly " if inside > 0.5 else "more often "
    else:
        how = "seldom " if inside <= 0.1 else "less often "
    return f"{name} is {how}{value}", f"in {percent(inside)}, against {percent(outside)} elsewhere"


def _describe_ratings(users: np.ndarray, members: np.ndarray, items: list[str]) -> list[tuple[str, str]]:
    """How much, how highly and what a cluster's users rate."""
    rated = ~np.isnan(users)
    own = users[members][rated[members]]
    if not len(own):
        return []
    means = f"with a mean of {sigfig(own.mean())}, against {sigfig(users[rated].mean())} for all users"
    statements = [(f"They give {plural(round(len(own) / len(members)), 'rating')} each", means)]
    excess = rated[members].mean(0) - rated.mean(0)
    if favourites := [quote(items[at]) for at in np.argsort(-excess)[:3] if excess[at] > 0]:
        statements.append((f"They rate {join_words(favourites)} more often than others do", ""))
    return statements
