"""The Clusters section: each cluster's name, size, traits and typical rows, and how labels differ."""

from collections.abc import Callable
from heapq import nlargest
from itertools import islice, zip_longest

import numpy as np

from ...metrics.labels import top_indices
from ...models.clusters import Cluster, ClusterSummary
from ...models.formatting import join_words, percent, plural, quote, sigfig
from ..context import ReportContext
from ..page import images
from ..page.blocks import Card, Cards, Cell, Content, Finding, LegendKey, doubt, trust
from .codes import cluster_colours
from .tables import ShownRow, row_table

_SUMMARY_CLUSTERS, _LISTED_RATES = 5, 5
_MAX_LABELS, _CARD_CLASSES = 5, 3
_FOLLOWS = 0.5  # the share of wrong guesses at a class that knowing the cluster must save
_TYPICAL_ROWS, _TYPICAL_IMAGES = 2, 11
_WEAK_SILHOUETTE, _STRONG_SILHOUETTE = 0.25, 0.5  # after Kaufman and Rousseeuw
_MIN_GAIN_OVER_NULL = 0.05
_GAIN_NOISE = 0.6  # that gain's sampling noise is this, divided by the square root of the number of rows


def clusters_section(context: ReportContext) -> Content:
    """Judge how distinct the clusters are, and describe each of the largest."""
    if "clusters" not in context.fields:
        return
    summary = context.cluster_summary
    shares = np.array([cluster.share for cluster in summary.clusters])
    yield _describe_sizes(shares, context.noun)
    if context.silhouettes:
        yield _check_silhouette(*context.silhouettes, context.point_count)
    yield from _label_findings(summary)

    rows, (_, groups, keys, numbers) = context.rows, cluster_colours(context)
    clusters = [summary.clusters[int(number)] for number in numbers]
    used = [at for at, cluster in enumerate(clusters) if cluster.share]
    members = {at: _most_typical_first(context, np.flatnonzero(groups == at)) for at in used}

    captions = []
    if not context.dataset and summary.rows > len(rows):
        captions.append(
            f"The figures are those of {plural(summary.rows, context.noun)} of the training data."
        )
    if context.schema.kind == "image":
        captions.append("In a frame is each cluster's mean, before its most typical images.")
    if len(used) < np.count_nonzero(shares):
        captions.append(f"These are the {len(used)} largest clusters.")
    yield Cards(
        [_card(context, keys[at], clusters[at], members[at]) for at in used], caption=" ".join(captions)
    )
    if context.columns:
        typical = [
            [ShownRow([Cell(numbers[at])], rows[i]) for i in members[at][:_TYPICAL_ROWS]] for at in used
        ]
        positions = {column.name: at for at, column in enumerate(context.columns)}
        ranks = zip_longest(*(cluster.traits for cluster in clusters))
        columns = [positions[trait.column] for rank in ranks for trait in rank if trait]
        caption = "The rows nearest to each cluster's mean."
        yield row_table(context, ["Cluster"], list(filter(None, typical)), "Typical rows", caption, columns)
    described = (cluster for cluster in clusters if cluster.traits)
    for cluster in nlargest(_SUMMARY_CLUSTERS, described, lambda cluster: cluster.share):
        text = f"Cluster {cluster.cluster} ({percent(cluster.share)}): {cluster.name}."
        yield Finding(text, summary_only=True)


def _label_findings(summary: ClusterSummary) -> Content:
    """Say how each label differs from cluster to cluster, if it does beyond chance."""
    labels = dict.fromkeys(label for cluster in summary.clusters for label in cluster.labels)
    for label in list(labels)[:_MAX_LABELS]:
        clusters = [cluster for cluster in summary.clusters if label in cluster.labels]
        if len(clusters) < 2:
            continue
        if label not in summary.related_labels:
            evidence = "It differs between them by no more than chance would."
            yield Finding(f"The clusters do not follow the label {quote(label)}.", evidence)
            continue
        rates = [cluster.labels[label] for cluster in clusters]
        if shares := [rate for rate in rates if isinstance(rate, dict)]:
            yield _class_finding(label, clusters, shares)
        else:
            means = np.array(rates)
            yield Finding(
                f"The mean of {quote(label)} differs by cluster: {_by_cluster(clusters, means, sigfig)}."
            )


def _class_finding(label: str, clusters: list[Cluster], rates: list[dict[str, float]]) -> Finding:
    """Either the clusters follow the classes, or the class whose rate varies most has its rates listed."""
    classes, weights = list(rates[0]), np.array([cluster.share for cluster in clusters])
    shares = np.array([[rate[name] for name in classes] for rate in rates])  # (clusters, classes)
    overall, purity = np.average(shares, 0, weights), np.average(shares.max(1), 0, weights)
    if purity - overall.max() >= _FOLLOWS * (1 - overall.max()) > 0:
        own, alone = percent(purity.item()), percent(overall.max())
        evidence = f"{own} have their cluster's commonest value, against {alone} with no clusters."
        return Finding(f"The clusters follow the label {quote(label)}.", evidence)
    # Divided by the overall rate, so that of two classes the rarer is chosen: churn, and not its absence.
    at = (np.average(np.square(shares - overall), 0, weights) / overall.clip(min=1e-9)).argmax()
    listed = _by_cluster(clusters, shares[:, at], percent)
    evidence = f"Overall it is {percent(overall.item(at))}, and the differences are beyond chance."
    return Finding(f"{quote(label)} differs by cluster: it is {quote(classes[at])} for {listed}.", evidence)


def _by_cluster(clusters: list[Cluster], values: np.ndarray, write: Callable[[float], str]) -> str:
    """List the clusters' values from the highest down or, if they are many, give the two ends."""
    parts = [f"{write(values.item(at))} in cluster {clusters[at].cluster}" for at in top_indices(values)]
    return (
        join_words(parts, _LISTED_RATES)
        if len(parts) <= _LISTED_RATES
        else f"{parts[0]}, down to {parts[-1]}"
    )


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
    if not len(members):
        return members
    points, missing = context.cluster_points(members), 0
    if context.columns:  # a missing cell counts as the mean, which would make a blank row the most typical
        points, missing = context.features(context.rows[members]), np.isnan(context.rows[members]).sum(1)
    return members[(np.square(points - points.mean(0)).sum(1) + 2 * missing).argsort(kind="stable")]


def _card(context: ReportContext, key: LegendKey, cluster: Cluster, members: np.ndarray) -> Card:
    schema, rows, thumbnails = context.schema, context.rows, []
    lines = [
        (statement, evidence) for statement, _, evidence in (t.text.rpartition(": ") for t in cluster.traits)
    ]
    if schema.kind == "image" and len(members):
        shown = [np.nan_to_num(rows[members]).mean(0), *rows[members[:_TYPICAL_IMAGES]]]
        thumbnails, lines = images.thumbnails(schema, np.array(shown)), []
    lines += [("", text) for text in islice(cluster.label_texts(_CARD_CLASSES), _MAX_LABELS)]
    count = round(cluster.share * context.cluster_summary.rows)
    size = f"{percent(cluster.share)} · {plural(count, context.noun)}"
    return Card(
        key._replace(text=f"Cluster {key.text}"), cluster.name, cluster.share, size, lines, thumbnails
    )
