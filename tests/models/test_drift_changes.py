"""What a drift report says of how each column has changed."""

import pytest

from latentry.models.drift import Baseline, detect_drift
from latentry.models.drift_changes import QuantileSketch, describe_changes
from latentry.models.manifest import BASELINE
from support import samples

ROWS = samples.customers(1000, seed=1)


def shift_of(store, column, cells):
    """The column's part of the report, on rows in which it has these cells."""
    engine = store.load("customers").engine
    baseline = Baseline.model_validate_json(engine.read(BASELINE))
    values, sketch = (
        engine.schema.encode(ROWS.assign(**{column: cells})).values,
        QuantileSketch(engine.schema, baseline),
    )
    drift = detect_drift("customers", 1, baseline, counts := baseline.count(engine, values))
    describe_changes(drift, engine.schema, baseline, counts, (sketch, sketch.count(values)), {})
    assert not any(each.change for each in drift.columns if each.name != column)
    return next(each for each in drift.columns if each.name == column)


@pytest.mark.parametrize(
    ("column", "cells", "direction"),
    [
        ("age", ROWS.age + 30, "higher"),
        ("age", ROWS.age - 15, "lower"),
        ("spend", ROWS.spend * 1e6, "higher"),
        ("age", (ROWS.age - ROWS.age.median()) * 3 + ROWS.age.median(), "wider"),
        ("age", (ROWS.age - ROWS.age.median()) // 4 + ROWS.age.median(), "narrower"),
    ],
)
def test_a_number_has_its_direction_and_its_median_however_far_it_went(
    shared_store, column, cells, direction
):
    shift = shift_of(shared_store, column, cells)
    distance = abs(cells.median() - shift.training_quantiles.median)

    assert shift.direction == direction and shift.change.startswith(direction.capitalize())
    assert shift.quantiles.median == pytest.approx(cells.median(), abs=max(1, 0.05 * distance))


def test_booleans_and_blanks_say_what_rose_and_what_fell(shared_store):
    active = shift_of(shared_store, "active", "yes")
    assert {each.value: each.share for each in active.categories} == {"no": 0, "yes": 1}
    assert "“yes” rose from" in active.change and "“no” fell from" in active.change

    spend = shift_of(shared_store, "spend", None)
    assert spend.quantiles is None and spend.change.startswith("Blanks rose") and "to 100%" in spend.change
