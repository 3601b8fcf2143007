"""The scores of predictions, against scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.metrics import roc_auc_score

from latentry.api.targets import Target
from latentry.metrics import predictions
from latentry.metrics.predictions import prediction_scores, roc_auc


def test_auc_equals_scikit_learns_with_ties():
    scores, positive = np.random.default_rng(0).integers(6, size=100), np.arange(100) < 30
    assert roc_auc(scores[~positive], scores[positive]) == pytest.approx(roc_auc_score(positive, scores))


@pytest.mark.parametrize(
    "name", ["accuracy_score", "cohen_kappa_score", "r2_score", "root_mean_squared_error"]
)
def test_a_score_equals_scikit_learns_of_the_same_name(name):
    truth, noise = np.random.default_rng(0).integers(4, size=(2, 200))
    predicted = np.where(np.arange(200) < 120, truth, noise)
    assert getattr(predictions, name)(truth, predicted) == pytest.approx(
        getattr(metrics, name)(truth, predicted)
    )


def test_a_constant_label_has_no_r2():
    scores = prediction_scores(Target(column="y"), np.ones(3), np.zeros(3), constant=3)
    assert scores == {"rmse": 1, "r2": None, "baseline": 2, "rows": 3}
