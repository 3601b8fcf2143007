"""Adapting held-out rows to another version."""

import pandas as pd

from latentry.data.readers.training_set import load_dataset
from latentry.models.held_out import reencode_rows


def test_rows_are_reencoded_between_vocabularies():
    ours, theirs = (
        load_dataset(pd.DataFrame({"x": [1.5, 2, 3], "word": list(words)})) for words in ("abc", "cdb")
    )
    assert reencode_rows(ours.values, ours.schema, theirs.schema).tolist() == [[1.5, -1], [2, 0], [3, 1]]
