"""Each cluster's size, its typical rows, and in words what sets it apart."""

from heapq import nlargest
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ...metrics.agreement import UNLABELLED, with_classes
from ..cluster_profiles import Trait, traits
from ..page import pictures
from ..page.blocks import Card, Cards, Cell, Finding, Key, Section, doubt, trust
from ..page.wording import counted, listed, named, percent
from ..study import Study
from .colouring import cluster_groups
from .ratings import tastes
from .rows import Line, columns_of, row_table, spelled

_MOST_TRAITS = 4
_SUMMED_UP = 4  # clusters
_TYPICAL_ROWS, _TYPICAL_IMAGES = 2, 11
_APART, _TOUCHING = 0.5, 0.25  # silhouettes, after Kaufman and Rousseeuw
_BEYOND_A_CLOUD = 0.05
_NOISE = 0.6  # of that difference, times the root of the number of rows


class _Cluster(NamedTuple):
    name: str  # its number
    key: Key
    members: np.ndarray  # indices of rows, the most typical first
    traits: list[Trait]


def clusters(study: Study) -> Section | None:
    if "clusters" not in study.fields:
        return None
    groups, noun = cluster_groups(study), study.noun
    count = len(groups.names)
    found = (
        traits(study.space, study.rows, groups.indices, count, _MOST_TRAITS)
        if columns_of(study)
        else [[]] * count
    )
    shown = [
        _Cluster(name, key, _most_typical_first(study, members), apart)
        for at, (name, key, apart) in enumerate(zip(groups.names, groups.keys, found, strict=False))
        if len(members := np.flatnonzero(groups.indices == at))
    ]
    sizes = np.bincount(study.fields["clusters"], minlength=study.cluster_count)
    section = Section("Clusters", [_sizes(sizes, noun), *_separation(study)])

    captions = []
    if study.schema.kind == "image":
        captions.append("In a frame is each cluster's mean, before its most typical images.")
    if len(shown) < np.count_nonzero(sizes):
        captions.append(f"These are the {len(shown)} largest clusters.")
    section.blocks.append(Cards([_card(study, cluster) for cluster in shown], caption=" ".join(captions)))
    if columns_of(study):
        rows = [
            [Line([Cell(each.name)], row) for row in study.rows[each.members[:_TYPICAL_ROWS]]]
            for each in shown
        ]
        telling = [trait.column for alike in zip_longest(*found) for trait in alike if trait]
        caption = "The rows nearest to each cluster's mean."
        section.blocks.append(row_table(study, ["Cluster"], rows, "Typical rows", caption, telling))
    for cluster in nlargest(
        _SUMMED_UP, (each for each in shown if each.traits), lambda each: len(each.members)
    ):
        share = percent(len(cluster.members) / len(study.rows))
        brief = listed([_in_words(study, trait)[0] for trait in cluster.traits[:2]])
        section.highlights.append(Finding(f"In cluster {cluster.name} ({share}), {brief}."))
    return section


def _card(study: Study, cluster: _Cluster) -> Card:
    members, images = cluster.members, []
    statements = [_in_words(study, trait) for trait in cluster.traits]
    if study.schema.kind == "image":
        rows = [np.nan_to_num(study.rows[members]).mean(0), *study.rows[members[:_TYPICAL_IMAGES]]]
        images = pictures.pictures(study.schema, np.array(rows))
    elif study.schema.kind == "ratings":
        statements = tastes(study, members)
    elif not statements:
        statements = [("No column sets it apart by more than chance would.", "")]
    key, share = cluster.key._replace(text=f"Cluster {cluster.name}"), len(members) / len(study.rows)
    size = f"{percent(share)} · {counted(len(members), study.noun)}"
    return Card(key, share, size, statements + _labels(study, members), images)


def _most_typical_first(study: Study, members: np.ndarray) -> np.ndarray:
    points, gaps = study.places(members), 0
    if columns_of(study):  # a gap counts as the mean, which would make a blank row the most typical
        points, gaps = study.features(study.rows[members]), np.isnan(study.rows[members]).sum(1)
    return members[(np.square(points - points.mean(0)).sum(1) + 2 * gaps).argsort(kind="stable")]


def _in_words(study: Study, trait: Trait) -> tuple[str, str]:
    column, is_more = columns_of(study)[trait.column], trait.strength > 0
    if trait.sort == "number":
        word = (("lower", "higher"), ("earlier", "later"))[column.kind == "datetime"][int(is_more)]
        inside, outside = (spelled(study, trait.column, value) for value in (trait.inside, trait.outside))
        return f"{named(column.name)} is {word}", f"typically {inside}, against {outside} elsewhere"
    value = "blank" if trait.sort == "blank" else named(spelled(study, trait.column, trait.value))
    if is_more:
        how = "" if trait.inside >= 0.9 else "mostly " if trait.inside > 0.5 else "more often "
    else:
        how = "seldom " if trait.inside <= 0.1 else "less often "
    shares = f"in {percent(trait.inside)}, against {percent(trait.outside)} elsewhere"
    return f"{named(column.name)} is {how}{value}", shares


def _labels(study: Study, members: np.ndarray) -> list[tuple[str, str]]:
    statements = []
    for column, values, classes in with_classes(study.few_labels):
        if len(known := classes[members][classes[members] != UNLABELLED]):
            counts = np.bincount(known)
            shares = [
                f"{percent(int(counts[at]) / len(known))} {named(values[at])}"
                for at in np.argsort(-counts, kind="stable")[:2]
                if counts[at] >= min(counts.max(), 0.1 * len(known))
            ]
            statements.append(("", f"By the label {named(column)}: {', '.join(shares)}"))
    return statements


def _sizes(sizes: np.ndarray, noun: str) -> Finding:
    shares = sizes[sizes > 0] / sizes.sum()
    if len(shares) == 1:
        return doubt(f"All of these {noun}s fall in one of its {len(sizes)} clusters.")
    least, most = percent(shares.min()), percent(shares.max())
    span = f"{least} to {most} each" if len(shares) > 2 else f"{least} and {most}"
    empty = f"; {len(sizes) - len(shares):,} got none" if len(shares) < len(sizes) else ""
    return Finding(f"It sorts the {noun}s into {len(sizes):,} clusters, of {span}{empty}.")


def _separation(study: Study) -> list[Finding]:
    if study.separation is None:
        return []
    score, plain = study.separation
    evidence = f"Their silhouette is {score:.2f}, where one even cloud cut as many ways gives {plain:.2f}."
    if score < plain + max(_BEYOND_A_CLOUD, _NOISE / np.sqrt(study.points)):
        return [doubt("The clusters are no more distinct than slices of one cloud.", evidence)]
    if score < _TOUCHING:
        return [doubt("The clusters overlap a good deal.", evidence)]
    return [trust(f"The clusters {'stand well apart' if score >= _APART else 'are distinct'}.", evidence)]
