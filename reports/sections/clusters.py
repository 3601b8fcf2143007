"""Each cluster's size, its typical rows, and in words what sets it apart."""

import numpy as np

from ..agreement import UNLABELLED, with_classes
from ..page import colours, pictures
from ..page.blocks import Block, Card, Cards, Cell, Finding, Section, doubt, trust
from ..page.wording import counted, listed, named, percent
from ..separation import silhouette, silhouette_of_one_cloud
from ..study import Study
from ..traits import Trait, traits
from .colouring import cluster_groups
from .rows import Line, columns_of, row_table, spelled

_MOST_TRAITS = 4
_SUMMED_UP = 4  # clusters
_TYPICAL_ROWS, _TYPICAL_IMAGES = 2, 11
_APART, _TOUCHING = 0.5, 0.25  # silhouettes, after Kaufman and Rousseeuw
_BEYOND_A_CLOUD = 0.05
_SILHOUETTE_ROWS = 1000


def clusters(study: Study) -> Section | None:
    if "clusters" not in study.fields:
        return None
    own, noun = study.fields["clusters"], study.noun
    groups, sizes = cluster_groups(study), np.bincount(own, minlength=study.cluster_count)
    keys = {int(name): key for name, key in zip(groups.names, groups.keys, strict=False) if sizes[int(name)]}
    shown = np.array(list(keys))
    found = traits(study.space, study.rows, own, shown) if columns_of(study) else [[] for _ in shown]

    cards, typical, sentences = [], [], {}
    for number, apart in zip(shown.tolist(), found, strict=True):
        members = _most_typical_first(study, np.flatnonzero(own == number))
        statements = [_in_words(study, trait) for trait in apart[:_MOST_TRAITS]]
        share, images = sizes[number] / len(own), []
        if statements:
            brief = listed([statement for statement, _ in statements[:2]])
            sentences[number] = f"In cluster {number}, with {percent(share)} of the {noun}s, {brief}."
        elif columns_of(study):
            statements = [("No column sets it apart by more than chance would.", "")]
        if study.schema.kind == "image":
            mean = np.nan_to_num(study.rows[members]).mean(0)
            images = pictures.pictures(study.schema, np.vstack([mean, study.rows[members[:_TYPICAL_IMAGES]]]))
        key, size = keys[number]._replace(text=f"Cluster {number}"), counted(sizes[number], noun)
        cards.append(
            Card(key, share, f"{percent(share)} · {size}", statements + _labels(study, members), images)
        )
        typical.append([Line([Cell(str(number))], row) for row in study.rows[members[:_TYPICAL_ROWS]]])

    caption = "The first picture is the cluster's mean, and the rest are its most typical images." * bool(
        images
    )
    if len(shown) < np.count_nonzero(sizes):
        caption += f" These are the {colours.MOST_GROUPS} largest clusters."
    blocks: list[Block] = [Cards(cards, caption=caption)]
    if columns_of(study):
        telling = [apart[rank].column for rank in range(_MOST_TRAITS) for apart in found if rank < len(apart)]
        caption = "The rows nearest to each cluster's mean."
        blocks.append(row_table(study, ["Cluster"], typical, "Typical rows", caption, telling))
    largest = sorted(sentences, key=lambda number: -sizes[number])[:_SUMMED_UP]
    highlights = [Finding(sentences[number]) for number in sorted(largest)]
    return Section("Clusters", [_sizes(sizes, noun), *_separation(study)], blocks, highlights)


def _places(study: Study, members: np.ndarray) -> np.ndarray:
    """Their codes, but on a map those are only a grid, on which any region looks compact."""
    return study.features(study.rows[members]) if "nodes" in study.fields else study.codes[members]


def _most_typical_first(study: Study, members: np.ndarray) -> np.ndarray:
    points, gaps = _places(study, members), 0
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
                f"{percent(counts[at] / len(known))} {named(values[at])}"
                for at in np.argsort(-counts, kind="stable")[:2]
                if counts[at] >= min(counts.max(), 0.1 * len(known))
            ]
            statements.append(("", f"By the label {named(column)}: {', '.join(shares)}"))
    return statements


def _sizes(sizes: np.ndarray, noun: str) -> Finding:
    shares = sizes[sizes > 0] / sizes.sum()
    if len(shares) == 1:
        return doubt(f"All of these {noun}s fall in one of its {len(sizes)} clusters.")
    span = f"{percent(shares.min())} {'to' if len(shares) > 2 else 'and'} {percent(shares.max())}"
    empty = f"; {len(sizes) - len(shares):,} of them got none" if len(shares) < len(sizes) else ""
    return Finding(f"It sorts the {noun}s into {len(sizes):,} clusters, with {span} of the {noun}s{empty}.")


def _separation(study: Study) -> list[Finding]:
    points = _places(study, np.arange(min(study.points, _SILHOUETTE_ROWS)))
    own = study.fields["clusters"][: len(points)]
    if not 2 <= (count := len(np.unique(own))) <= len(own) / 4:
        return []
    score, plain = silhouette(points, own), silhouette_of_one_cloud(points, count)
    evidence = f"Their silhouette is {score:.2f}, where one even cloud cut into {count} gives {plain:.2f}."
    if score < plain + _BEYOND_A_CLOUD:
        return [doubt("The clusters are slices of one cloud, not natural groups.", evidence)]
    if score < _TOUCHING:
        return [doubt("The clusters overlap a good deal.", evidence)]
    return [trust(f"The clusters {'stand well apart' if score >= _APART else 'are distinct'}.", evidence)]
