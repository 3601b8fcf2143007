"""Each label's rate in each cluster."""

from typing import NamedTuple

import numpy as np

from ...metrics.clustering import differs_by_cluster
from ...metrics.labels import MAX_CLASSES, UNLABELLED, encode_labels, is_continuous, top_indices, value_counts
from ..formatting import round_to_spread
from ..manifest import Manifest
from .privacy import Privacy


class LabelRates(NamedTuple):
    """One label's classes' shares, or its mean, for each cluster in which enough rows have the label."""

    by_cluster: dict[int, dict[str, float] | float]
    is_related: bool  # whether they differ beyond chance


def label_rates(
    manifest: Manifest, column: str, cells: np.ndarray, clusters: np.ndarray, privacy: Privacy
) -> LabelRates:
    """Work out the rates of the label `column` from its `cells`. A rare class is not named."""
    values, classes = encode_labels(cells)
    labelled = np.flatnonzero(classes != UNLABELLED)
    members = {int(at): labelled[clusters[labelled] == at] for at in np.unique(clusters[labelled])}
    members = {at: rows for at, rows in members.items() if privacy.allows_group(rows)}
    if not members:
        return LabelRates({}, False)

    rates: dict[int, dict[str, float] | float] = {}
    if is_number := _is_number(manifest, column, values):
        numbers = np.array([*values, np.nan], np.float64)[classes]
        spread = float(numbers[labelled].std()) or 1.0
        for at, rows in members.items():
            # If all the rows but one agree, their mean would give that one's value away.
            differing = np.count_nonzero(numbers[rows] != np.median(numbers[rows]))
            if np.isfinite(spread) and (differing > 1 or (not differing and privacy.allows_value(rows))):
                rates[at] = round_to_spread(float(numbers[rows].mean()), spread / 100)
    else:
        commonest = np.sort(top_indices(value_counts(classes), MAX_CLASSES))
        common = [at for at in commonest if privacy.allows_value(np.flatnonzero(classes == at))]
        for at, rows in members.items() if common else ():
            shares = value_counts(classes[rows], len(values)) / len(rows)
            rates[at] = {_class_name(values[index]): round(shares.item(index), 4) for index in common}
    used = np.concatenate(list(members.values()))
    return LabelRates(rates, differs_by_cluster(classes[used], clusters[used], is_number=is_number))


def _is_number(manifest: Manifest, column: str, values: list) -> bool:
    """Whether the label holds amounts or classes: as it is predicted or declared, or else as it looks."""
    if target := next((target for target in manifest.targets if target.column == column), None):
        return not target.classes
    if not all(type(value) in (int, float) for value in values):
        return False
    if kind := manifest.recipe.kind.get(column):
        return kind in ("number", "integer")
    is_image_class = manifest.data_schema.kind == "image" and column == "labels"
    return float in map(type, values) if is_image_class else is_continuous(values)


def _class_name(value: object) -> str:
    """A class as a key of a JSON object."""
    return str(value).lower() if isinstance(value, bool) else str(value)
