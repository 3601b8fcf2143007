"""`Encoder` as a scikit-learn transformer."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from latentry.api.errors import InvalidOption
from latentry.training import Encoder
from support import samples

BRIEF = {"clusters": 2}  # the search for a count would be half of each fit


@estimator_checks.parametrize_with_checks([Encoder("pca", options=BRIEF)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_set_output_transform,
    ],
)
def test_scikit_learns_checks_of_names_and_frames(check):
    check("Encoder", Encoder("pca", options=BRIEF))


@pytest.fixture(scope="module")
def frame():
    """200 customers, with an index that does not start at 0."""
    return samples.customers(200).set_axis(range(900, 1100))


def test_a_search_over_a_pipeline_takes_a_mixed_frame_with_gaps(frame):
    pipeline = make_pipeline(Encoder("pca", options=BRIEF), LogisticRegression())
    search = GridSearchCV(pipeline, {"encoder__latent": [1, 3]}, cv=2, error_score="raise")
    search.fit(frame.drop(columns="region"), frame.region)
    assert search.best_score_ > 0.95
    assert len(search.best_estimator_[0].get_feature_names_out()) == search.best_params_["encoder__latent"]


def test_a_frame_comes_back_with_its_index_and_types_and_the_model_survives_a_pickle(frame):
    encoder = Encoder("pca", latent=3, options={"ignore": "region"}).set_output(transform="pandas").fit(frame)
    saved = pickle.dumps(encoder)
    codes = pickle.loads(saved).transform(frame)
    pd.testing.assert_frame_equal(codes, encoder.model_.encode(frame))
    assert frame.id.iloc[0].encode() not in saved

    rebuilt = encoder.inverse_transform(codes)
    assert rebuilt.index.equals(frame.index) and rebuilt.dtypes.equals(frame[samples.CUSTOMER_COLUMNS].dtypes)
    assert (rebuilt.plan == frame.plan).all() and (rebuilt.age - frame.age).abs().mean() < 3
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_allclose(encoder.transform(frame.to_numpy()), codes)


def test_polars_frames_arrays_and_images_come_back_as_such(frame):
    for rows in (pl.from_pandas(frame.drop(columns="id")), samples.readings(), samples.digits(100)):
        encoder = Encoder("pca", latent=4, options=BRIEF)
        rebuilt = encoder.fit(rows).inverse_transform(encoder.transform(rows))
        assert (type(rebuilt), rebuilt.shape) == (type(rows), rows.shape)
    assert np.abs(rebuilt - rows).mean() < np.abs(rows - rows.mean(0)).mean()


@pytest.mark.parametrize("as_array", [False, True])
def test_a_method_that_needs_labels_learns_from_y(frame, as_array):
    rows = frame[["age", "clock"]].to_numpy() if as_array else frame.drop(columns="region")
    model = Encoder("supervised-ae", epochs=120).fit(rows, frame.region).model_
    predicted = pd.DataFrame(model.predict(rows).predictions).iloc[:, 0]
    assert np.mean(predicted.to_numpy() == frame.region) > 0.9


def test_a_wrong_method_is_refused_at_the_fit():
    with pytest.raises(InvalidOption, match="did you mean 'pca'"):
        clone(Encoder("pcaa")).fit(samples.readings())


def test_decoded_rows_have_no_blanks(frame):
    rows = frame[["age", "plan", "clock"]].assign(clock=frame.clock.where(frame.plan != "free"))
    encoder = Encoder("pca", options=BRIEF).fit(rows)
    assert encoder.inverse_transform(encoder.transform(rows)).notna().all(axis=None)
