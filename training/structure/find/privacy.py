"""Keeps out of the rules any value that they would put into samples, and that is not common."""

import numpy as np

from ..rules import Implication, Lookup
from .periods import parts_of
from .sample import Sample, given


def without_rare_entries(sample: Sample, rule: Lookup) -> Lookup | None:
    """`rule` less its entries for rare values, or None if most of its rows have those.

    Samples can have any number or date as a key, but never a rare category, whose entry therefore stays.
    """
    keys, values = np.array(rule.keys), np.array(rule.values)
    is_kept = np.isin(values, sample.common(rule.target))
    if sample.is_choice(rule.key):
        is_kept |= ~np.isin(keys, sample.common(rule.key))
    cells = sample.known[rule.key]
    cells = given(parts_of(sample, rule.key, cells)[rule.part] if rule.part else cells)
    if np.isin(cells, keys[is_kept]).sum() < np.isin(cells, keys).sum() / 2:
        return None
    return rule.model_copy(
        update={"keys": tuple(keys[is_kept].tolist()), "values": tuple(values[is_kept].tolist())}
    )


def sets_rare_value(sample: Sample, rule: Implication) -> bool:
    """Whether the value that `rule` gives its column is neither a blank nor common."""
    return rule.value is not None and rule.value not in sample.common(rule.column)
