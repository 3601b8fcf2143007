"""A text's features: its character n-grams, hashed to a short vector of unit length.

This is the hashing trick (Weinberger et al., 2009). Nothing is learned, so no text is stored, and a text has
the same features in every version of every model. The hash is part of the stored format.
"""

from collections.abc import Sequence

import numpy as np

from .literals import fold_text

TEXT_FEATURES = 128
MAX_CHARACTERS = 2000  # of a text; the rest is not read

_LONGEST_NGRAM = 4
_BATCH_TEXTS = 512
# Word processors and spreadsheets put in curly quotes and long dashes by themselves.
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----")
_ROLL, _MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
_FOLD, _TOP_BYTE = np.uint64(31), np.uint64(56)


def hash_ngrams(texts: Sequence[str]) -> np.ndarray:
    """`(texts, TEXT_FEATURES)`, from n-grams of 2 to 4 characters. Letter case and spacing are ignored."""
    features = np.empty((len(texts), TEXT_FEATURES), np.float32)
    for start in range(0, len(texts), _BATCH_TEXTS):
        features[start : start + _BATCH_TEXTS] = _hash_batch(texts[start : start + _BATCH_TEXTS])
    return features


def _hash_batch(texts: Sequence[str]) -> np.ndarray:
    padded = [
        f" {' '.join(fold_text(text[:MAX_CHARACTERS]).translate(_PLAIN_MARKS).split())} " for text in texts
    ]
    joined = "".join(padded).encode("utf-32-le", "surrogatepass")
    hashes = characters = np.frombuffer(joined, "<u4").astype(np.uint64)
    owners = np.repeat(np.arange(len(texts)) * 2 * TEXT_FEATURES, list(map(len, padded)))
    counts = np.zeros(len(texts) * 2 * TEXT_FEATURES)  # of n-grams that add 1 to a feature, and that take 1
    for last in range(1, _LONGEST_NGRAM):
        hashes = hashes[:-1] * _ROLL + characters[last:]
        buckets = ((hashes ^ (hashes >> _FOLD)) * _MIX >> _TOP_BYTE).view(np.int64)
        counts += np.bincount(owners[last:] + buckets, owners[:-last] == owners[last:], len(counts))
    features = counts[::2] - counts[1::2]
    features = features.reshape(len(texts), TEXT_FEATURES)
    return features / np.sqrt(np.maximum((features * features).sum(axis=1, keepdims=True), 1))
