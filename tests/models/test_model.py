"""Running a stored model in this process."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from latentry.api.errors import InvalidInput, InvalidOption, UnsupportedOperation
from support import samples
from support.stores import republish


@pytest.fixture(scope="module")
def customers(shared_store):
    """The loaded sample model of customers."""
    return shared_store.load("customers")


def test_a_pandas_frame_gives_frames_with_its_index(customers):
    frame = samples.customers(6, seed=1).set_index("id")
    codes, reply = customers.encode(frame), customers.reconstruct(frame, explain=True)
    for result in (codes, reply.outputs, reply.column_errors):
        assert result.index.equals(frame.index)
    assert list(reply.outputs) == list(reply.column_errors) == samples.CUSTOMER_COLUMNS
    np.testing.assert_allclose(codes, customers.encode(samples.records(frame)), atol=1e-6)


def test_a_polars_frame_gives_polars_frames(customers):
    frame = pl.from_pandas(samples.customers(6, seed=1))
    assert customers.denoise(frame).outputs.columns == samples.CUSTOMER_COLUMNS
    assert isinstance(customers.encode(frame), pl.DataFrame)


def test_a_path_gives_the_same_as_its_frame_in_order_across_chunks(customers, tmp_path):
    frame = samples.customers(2500, seed=1)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    reply = customers.cluster(tmp_path / "rows.csv", keep="id")
    assert reply.id == list(frame.id)
    np.testing.assert_allclose(reply.distances, customers.cluster(frame).distances, atol=1e-5)


def test_an_unknown_category_is_warned_of_scores_higher_and_comes_back_untouched(customers):
    rows = [samples.CUSTOMER, samples.CUSTOMER | {"plan": "porr"}]
    reply = customers.reconstruct(rows)
    assert "porr" in reply.warnings[0] and reply.anomaly_scores[1] > reply.anomaly_scores[0]
    assert reply.outputs[1]["plan"] == "pro"
    assert customers.denoise(rows, only_missing=True).outputs[1]["plan"] == "porr"
    with pytest.warns(UserWarning, match="porr"):
        customers.encode(rows)


def test_a_condition_gives_rows_of_that_class(customers):
    for region, plan in (("north", "free"), ("south", "pro")):
        assert (
            pd.DataFrame(customers.generate(200, seed=0, condition=region).outputs).plan == plan
        ).mean() > 0.9
    with pytest.raises(InvalidOption, match="did you mean 'north'"):
        customers.generate(condition="nort")


def test_rows_like_the_inputs_cycle_through_them_and_differ(customers):
    frame = samples.customers(200, seed=1).drop_duplicates("plan")
    made = customers.generate(60, seed=0, inputs=frame).outputs
    assert (made.plan.to_numpy() == np.tile(frame.plan, 20)).mean() > 0.9
    assert made.spend.nunique() > 10


def test_a_longer_sample_starts_with_the_shorter_one(shared_store):
    model = shared_store.load("digits")
    np.testing.assert_allclose(
        model.generate(2500, seed=3).outputs[:5], model.generate(5, seed=3).outputs, atol=1e-2
    )


@pytest.mark.parametrize(
    "codes", [[], [[1.0]], [[1, 2], [3]], [["1", "2"]], [[1, float("nan")]], [[1, 1e39]], 3]
)
def test_bad_codes_are_refused(shared_store, codes):
    with pytest.raises(InvalidInput, match="rows of 2 numbers"):
        shared_store.load("readings").generate(codes=codes)


def test_an_operation_that_the_model_lacks_names_a_method_that_has_it(store_copy):
    model = store_copy.load(republish(store_copy, "readings", operations=("encode",)).reference)
    with pytest.raises(UnsupportedOperation, match=r"cannot generate.*--method"):
        model.generate()


def test_a_filled_frame_keeps_its_types_and_its_given_cells(customers):
    text = samples.customers(40, seed=1)[samples.CUSTOMER_COLUMNS]
    typed = text.assign(
        age=text.age.astype(float),
        plan=text.plan.astype("category"),
        active=text.active == "yes",
        joined=pd.to_datetime(text.joined, utc=True).dt.tz_convert("Europe/Paris"),
    )
    for frame in (text, typed):
        filled = customers.denoise(frame, only_missing=True).outputs
        pd.testing.assert_frame_equal(filled, frame.fillna({"spend": filled.spend}), check_categorical=False)


def test_a_kept_column_never_takes_the_place_of_a_field(customers):
    reply = customers.cluster(
        [samples.CUSTOMER | {"model": "T", "clusters": "few"}], keep=["model", "clusters"]
    )
    assert (reply.model, reply.kept_model, reply.kept_clusters) == ("customers", ["T"], ["few"])


def test_an_unknown_device_is_refused(shared_store):
    with pytest.raises(InvalidOption, match="'gpu'"):
        shared_store.load("readings", device="gpu")


def test_generated_rows_come_in_the_form_that_is_named(customers, shared_store):
    rows = customers.generate(5, seed=1).outputs
    for form, kind in (("pandas", pd.DataFrame), ("polars", pl.DataFrame), ("arrow", pa.Table)):
        frame = customers.generate(3, seed=1, skip=2, form=form).outputs
        assert type(frame) is kind
        assert pa.table(frame)["spend"].to_pylist() == pytest.approx([row["spend"] for row in rows[2:]])
    assert shared_store.load("readings").generate(4, form="array").outputs.shape == (4, 5)
    with pytest.raises(InvalidOption, match="did you mean 'pandas'"):
        customers.generate(form="panda")


def test_a_long_array_of_images_is_answered_in_order_and_its_rows_are_counted_from_the_start(shared_store):
    model, images = shared_store.load("digits"), samples.digits(100).astype(np.float32)
    whole = model.reconstruct(images)
    model.engine.chunk_rows = 3
    np.testing.assert_allclose(model.reconstruct(images).outputs, whole.outputs, atol=1e-3)
    images[77, 0, 0] = np.inf
    with pytest.raises(InvalidInput, match="Row 77"):
        model.encode(images)
