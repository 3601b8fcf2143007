"""A retrain of `pca` does not turn towards a few faulty rows."""

import numpy as np
import pandas as pd

from latentry.models import Store
from latentry.training import train


def readings(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(600, 1)) + 0.1 * random.normal(size=(600, 4))
    frame = pd.DataFrame(values.round(2), columns=list("abcd"))
    return frame.assign(total=frame.sum(axis=1).round(2))


def test_a_few_rows_that_break_a_rule_do_not_raise_the_loss_on_sound_rows(tmp_path):
    store, faulty, losses = Store(tmp_path), readings(1), []
    faulty.loc[:5, "a"] += 12
    for rows in (readings(0), faulty):
        train(rows, "m", method="pca", latent=1, store=store, promote="always")
        losses.append(store.load("m").reconstruct(readings(2)).errors.mean())
    assert losses[1] < 1.1 * losses[0]
