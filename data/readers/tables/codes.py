"""Recognises postal, store and product codes, which are categories however much they look like numbers."""

import re
from collections.abc import Callable
from itertools import filterfalse

import numpy as np

from ...schema import column_names as names
from ...schema.column_names import says
from ...schema.identifiers import AMOUNT

_POSTAL_CODE = re.compile(r"\d{5}-\d{4}|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d")
"""The postal codes that look like nothing else: ZIP+4, and those of the United Kingdom and Canada."""
_ZIP_OR_WORD = re.compile(r"\d{5}|\D*")
_DIGIT, _SITE_CODE = re.compile(r"\d"), re.compile(r"\d{8,}")
_MAX_UNNAMED_CODES, _MIN_ROWS_PER_CODE = 50, 10


def is_place_code(words: str, values: list[str], repeats: Callable[[], bool]) -> bool:
    """Whether a column holds postal or store codes, given its name's `words` and some distinct `values`."""
    if says(words, names.POSTAL):
        return _bear_out(words, values)
    if says(words, names.PLACE) or (says(words, names.SITE) and _are_site_codes(values)):
        return _bear_out(words, values) and repeats()
    others = filterfalse(_POSTAL_CODE.fullmatch, values)
    return all(map(_ZIP_OR_WORD.fullmatch, others)) and any(map(_POSTAL_CODE.fullmatch, values))


def is_product_code(words: str, values: list[str]) -> bool:
    """Whether a column holds product codes, which may be too many to be of use."""
    return says(words, names.PRODUCT) and _bear_out(words, values)


def _are_site_codes(values: list[str]) -> bool:
    return len(set(map(len, values))) == 1 and all(map(_SITE_CODE.fullmatch, values))


def _bear_out(words: str, values: list[str]) -> bool:
    """Whether the values bear the name out: they have digits, and are neither amounts nor 0 and 1."""
    if says(words, names.QUESTION) or says(words, names.MEASURED_AT) or {"0", "1"}.issuperset(values):
        return False
    return any(map(_DIGIT.search, values)) and not any(map(AMOUNT.fullmatch, values))


def are_integer_codes(words: str, given: np.ndarray) -> bool:
    """Whether integers that repeat are codes: they are named as ids, or spread like a few ZIP codes."""
    if says(words, names.ID):
        return True
    if not says(words, names.MEANINGLESS) or given.min() < 10_000 or given.max() > 99_999:
        return False
    codes = np.unique(given)
    is_few = 3 <= len(codes) <= min(_MAX_UNNAMED_CODES, len(given) / _MIN_ROWS_PER_CODE)
    # Serial dates lie close together, and prices are round.
    return bool(is_few and np.ptp(codes) > 100 * len(codes) and np.mean(codes % 10 == 0) < 0.5)
