"""The gate's checks of scores, fills and samples, on stored versions with one graph damaged."""

import numpy as np
import pytest

from latentry.models.store import Store
from latentry.training.gate.contender import Contender
from latentry.training.gate.decision import compare_versions


def contender(store, model):
    return Contender.load(store, store.manifest(model), 1000)


@pytest.fixture(scope="module")
def sound(shop):
    return contender(Store(shop[0]), "shop@1")


def damaged(model, graph, damage):
    """`model` with `damage(outputs, rows)` in place of that graph's scores or rows."""
    if graph == "generate":
        return model._replace(generate=lambda count: damage(model.generate(count), model.held_out))
    field = "anomaly_scores" if graph == "reconstruct" else "outputs"

    def run(name, rows):
        fields = model.run(name, rows)
        return fields | {field: damage(fields[field], rows)} if name == graph else fields

    return model._replace(run=run)


def jumbled(outputs, _):
    return np.random.default_rng(0).permuted(outputs, axis=0)


def with_spend(value):
    return lambda outputs, _: np.where(np.arange(outputs.shape[1]) == 1, value, outputs)


def only_the_extremes(_, rows):
    return 5.0 * (rows[:, [1, 3]] > 400).any(1) + 5.0 * (rows < 0)[:, [0, 2]].any(1)


@pytest.mark.parametrize(
    ("graph", "damage", "reason"),
    [
        ("reconstruct", lambda scores, _: scores * 4, "Its anomaly scores are over 1 for"),
        ("reconstruct", lambda scores, _: scores / 100, "only 0% of rows with a planted fault"),
        ("reconstruct", only_the_extremes, "jumbled rows from sound ones with an AUC of 0.5"),
        ("denoise", jumbled, "Its fills of hidden cells"),
        ("denoise", lambda _, rows: np.where(np.isnan(rows), np.nanmedian(rows, 0), rows), "Its fills"),
        ("denoise", lambda _, rows: rows, "Its fills"),
        ("generate", jumbled, "of how the columns go together"),
        ("generate", lambda samples, _: samples[[0] * len(samples)], "Its samples"),
        ("generate", with_spend(1e4), "Its samples of 'spend'"),
        ("generate", with_spend(np.nan), "Its samples of 'spend'"),
    ],
)
def test_a_damaged_graph_is_refused(sound, graph, damage, reason):
    broken = damaged(sound, graph, damage)
    decision = compare_versions(sound, broken)
    assert not decision.promoted and reason in decision.reason
    assert compare_versions(broken, sound).promoted


def test_fills_that_the_old_version_learned_by_heart_set_no_standard(sound):
    rows = sound.held_out
    old, new = sound.holding(rows[:45]), damaged(sound, "denoise", jumbled).holding(rows[45:])

    def remembered(outputs, masked):
        truth = np.resize(new.held_out, masked.shape)
        return truth if np.nanmax(np.abs(masked - truth)) == 0 else jumbled(outputs, masked)

    assert compare_versions(damaged(old, "denoise", remembered), new).promoted
    assert not compare_versions(old, new).promoted


def test_a_few_rows_of_a_sound_version_are_never_clearly_worse(sound):
    random = np.random.default_rng(0)
    for count in [10, 15, 30] * 5:
        old, new = (
            sound.holding(rows)
            for rows in random.permutation(sound.held_out)[: 2 * count].reshape(2, count, -1)
        )
        assert "clearly worse" not in compare_versions(old, new).reason


@pytest.mark.parametrize(
    ("graph", "damage"), [("denoise", jumbled), ("generate", lambda images, _: images[[0] * len(images)])]
)
def test_an_image_model_is_checked_too(shared_store, graph, damage):
    digits = contender(shared_store, "digits")
    assert compare_versions(digits, digits).promoted
    assert "clearly worse" in compare_versions(digits, damaged(digits, graph, damage)).reason
