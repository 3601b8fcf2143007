"""A text's features."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from latentry.data.schema.ngrams import MAX_CHARACTERS, hash_ngrams


@given(st.lists(st.text(max_size=30), min_size=1, max_size=6))
def test_a_text_has_the_same_features_in_any_batch(texts):
    together = hash_ngrams(texts)
    assert np.array_equal(together, np.concatenate([hash_ngrams([text]) for text in texts]))
    assert set(np.linalg.norm(together, axis=1).round(5)) <= {0, 1}


def test_case_width_and_spacing_make_no_difference():
    first, *others = hash_ngrams(["Oak Table 2", "OAK  TABLE 2", " oak\ttable 2", "Ｏａｋ Table ２"])
    assert all(np.array_equal(first, other) for other in others)


def test_curly_quotes_and_long_dashes_are_plain_ones():
    assert np.array_equal(*hash_ngrams(["Kid’s “big” mug – red", 'Kid\'s "big" mug - red']))


def test_a_misspelt_text_is_nearer_than_another():
    for texts in (
        ["kitchen table", "kitchn table", "garden hose"],
        ["東京都渋谷区", "東京渋谷区", "大阪府堺市"],
    ):
        right, misspelt, other = hash_ngrams(texts)
        assert right @ misspelt > 0.5 > right @ other


def test_only_the_start_of_a_long_text_is_read():
    start = "ab " * MAX_CHARACTERS
    assert np.array_equal(*hash_ngrams([start + "one", start + "other"]))


def test_the_hash_is_that_of_stored_models():
    (features,) = hash_ngrams(["ab"])
    assert {int(at): round(float(features[at] * 6**0.5)) for at in features.nonzero()[0]} == {
        10: -1,
        40: 1,
        77: -1,
        102: 1,
        104: 1,
        126: 1,
    }
