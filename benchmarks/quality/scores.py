"""Scores of a model on labelled images, which several quality checks and the training races share."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from latentry.models.model import Model

from ..datasets import ImageSet


def squared_error(model: Model, scored: ImageSet) -> float:
    """The squared reconstruction error, summed over pixels from 0 to 1 and averaged over the images."""
    outputs = model.reconstruct(scored.images).outputs.reshape(len(scored.images), -1) / 255
    return float(np.square(outputs - scored.pixels).sum(1).mean())


def accuracy(model: Model, scored: ImageSet) -> float:
    """The share of the images whose label `model` predicts."""
    return float(
        np.mean([row["labels"] for row in model.predict(scored.images).predictions] == scored.labels)
    )


def linear_probe(
    codes: np.ndarray, labels: np.ndarray, test_codes: np.ndarray, test_labels: np.ndarray
) -> float:
    """The test accuracy of logistic regression on standardised codes."""
    classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.05, max_iter=300, tol=1e-3))
    return float(classifier.fit(codes, labels).score(test_codes, test_labels))
