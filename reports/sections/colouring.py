"""What colours a map: each row's cluster, or one of its labels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...metrics.agreement import UNLABELLED, classes_of, is_quantity
from ..page import colours
from ..page.blocks import Key, Scale
from ..page.wording import clipped, figure
from ..study import Study


class Groups(NamedTuple):
    title: str
    indices: np.ndarray  # (rows,), into `keys`
    keys: list[Key]  # the groups that have `names`, and then "others" and "no label" if there are any
    names: list[str]  # short enough to write on a map


class Shades(NamedTuple):
    title: str
    shares: np.ndarray  # (rows,), from 0 to 1, or NaN
    scale: Scale


def colourings(study: Study) -> Iterator[Groups | Shades]:
    if "clusters" in study.fields:
        yield cluster_groups(study)
    for column, cells in study.few_labels.items():
        values, classes = classes_of(cells)
        if is_quantity(values):
            numbers = np.array([*values, np.nan], float)[classes]
            low, high = np.nanquantile(numbers, [0.02, 0.98])
            scale = colours.scale(colours.AMOUNTS, figure(low), figure(high))
            yield Shades(column, ((numbers - low) / (high - low or 1)).clip(0, 1), scale)
        elif values:
            yield _groups(column, [str(value) for value in values], classes)


def cluster_groups(study: Study) -> Groups:
    numbers = [str(number) for number in range(study.cluster_count)]
    return _groups("Clusters", numbers, study.fields["clusters"])


def _groups(title: str, names: list[str], classes: np.ndarray) -> Groups:
    """The largest groups have colours of their own."""
    sizes = np.bincount(classes[classes != UNLABELLED], minlength=len(names))
    own = np.sort(np.argsort(-sizes, kind="stable")[: colours.MOST_GROUPS])
    keys = [colours.key(clipped(names[group], 40), at) for at, group in enumerate(own)]
    indices = np.full(len(names) + 1, len(own))
    indices[own] = range(len(own))
    rest = {"others": sizes.sum() > sizes[own].sum(), "no label": (classes == UNLABELLED).any()}
    if words := " or ".join(word for word, exists in rest.items() if exists):
        keys.append(Key(words, colours.FAINT, "●"))
    return Groups(title, indices[classes], keys, [names[group] for group in own])
