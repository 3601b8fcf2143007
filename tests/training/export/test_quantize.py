"""An int8 version is smaller and close to the original, or is not stored."""

import json

import numpy as np
import pytest

from latentry.api.errors import Conflict, InvalidOption, TrainingFailed
from latentry.models import Store
from latentry.training import train
from latentry.training.export.quantize import quantize
from support import samples
from support.commands import latentry
from support.stores import contents


def test_the_command_stores_a_smaller_close_version_and_does_not_promote_it(store_copy):
    report = json.loads(
        latentry("quantize", "digits", "--json", "--store", store_copy.objects.location).stdout
    )
    assert (report["version"], report["source"], store_copy.promotion("digits").version) == (2, "digits@1", 1)
    exact, rounded = (store_copy.load(model).encode(samples.digits()) for model in ("digits@1", "digits@2"))
    error = np.sqrt(np.square(exact - rounded).sum() / np.square(exact - exact.mean(0)).sum())
    assert 0 < error < 0.03 and report["errors"]["encode_codes"] == pytest.approx(error, rel=0.5)
    sizes = [
        len(store_copy.read(store_copy.manifest(f"digits@{version}"), "encode.onnx")) for version in (1, 2)
    ]
    assert sizes[1] < 0.5 * sizes[0]


def test_a_bright_row_does_not_blur_a_faint_one_in_its_batch(store_copy):
    model = store_copy.load(quantize(store_copy, "digits", 0.05).reference)
    faint, bright = samples.digits(1) // 32, samples.digits(2)[1:] * 5.0
    np.testing.assert_allclose(
        model.encode(np.concatenate([faint, bright]))[:1], model.encode(faint), atol=1e-5
    )
    assert np.isfinite(model.encode(np.zeros((1, 8, 8)))).all()


def test_one_that_is_too_far_off_or_would_gain_nothing_is_not_stored(store_copy):
    before = contents(store_copy)
    with pytest.raises(TrainingFailed, match="over the limit"):
        quantize(store_copy, "digits", 1e-5)
    with pytest.raises(Conflict, match="no dense layer"):
        quantize(store_copy, "readings", 0.05)
    assert contents(store_copy) == before


@pytest.mark.parametrize("limit", [np.nan, -1])
def test_a_limit_that_means_nothing_is_refused(store_copy, limit):
    with pytest.raises(InvalidOption, match="--max-error a share"):
        quantize(store_copy, "digits", max_error=limit)


def test_a_table_is_judged_by_its_rebuilt_cells_and_keeps_its_rules_exactly(tmp_path):
    store, rows = Store(tmp_path), samples.customers().drop(columns="joined")
    rows["paid"] = np.random.default_rng(1).integers(10, 900, len(rows))
    rows["refund"] = np.where(rows.plan == "free", np.nan, rows.paid * 1.5)
    train(rows, "wide", store=store, method="ae", hidden=[160, 160], epochs=3, clusters=2)
    rounded = quantize(store, "wide@1", np.inf)
    errors = rounded.metrics["int8"]["errors"]
    assert np.isfinite(list(errors.values())).all()
    assert errors["denoise_smoothed"] > 0 and errors["decode_filled"] > 0
    assert store.read(rounded, "rules.onnx") == store.read(store.manifest("wide@1"), "rules.onnx")
    given = rows.assign(refund=np.nan)
    refunds = store.load(rounded.reference).denoise(given).outputs.refund
    np.testing.assert_allclose(refunds, rows.refund)
