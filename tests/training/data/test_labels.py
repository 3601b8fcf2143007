"""How label columns become targets, and which of their rows are held out."""

import numpy as np
import pandas as pd
import pytest

from latentry.api.errors import InvalidInput, InvalidOption
from latentry.api.targets import Target
from latentry.data.readers.training_set import load_dataset
from latentry.models.recipe import Recipe
from latentry.training.data.splits import Split, holdout_split


def labelled_split(cells, earlier=(), **settings):
    """The split of a table whose label column holds `cells`, and its data set."""
    data = pd.DataFrame({"x": np.random.default_rng(0).normal(size=len(cells)), "y": cells})
    recipe = Recipe(method="transfer", label=["y"], **settings)
    dataset = load_dataset(data, recipe)
    return Split.labelled(dataset, recipe, earlier), dataset


@pytest.mark.parametrize(
    ("cells", "kind", "classes"),
    [
        (["b", "a", None] * 10, {}, ("a", "b")),
        (["yes", "no"] * 15, {}, ("no", "yes")),
        ([True, False, None] * 10, {}, (False, True)),
        ([1, 0, None] * 10, {}, (0, 1)),
        ([10, 30, 20] * 10, {}, (10, 20, 30)),
        ([10, 30, 20] * 10, {"y": "number"}, ()),
        (["2024-02-01", "2024-01-01"] * 15, {}, ("2024-01-01", "2024-02-01")),
        ([0.5, 1.5] * 15, {}, ()),
        ([0.5, 1.5] * 15, {"y": "category"}, (0.5, 1.5)),
        (list(range(0, 300, 10)), {}, ()),
    ],
)
def test_a_label_is_a_number_or_has_classes_that_keep_their_spelling(cells, kind, classes):
    found, _ = labelled_split(cells, kind=kind)
    (target,) = found.targets
    assert [(type(own), own) for own in target.classes] == [(type(own), own) for own in classes]
    known = [target.classes[int(own)] if classes else own for own in found.labels[:, 0] if own == own]
    assert known == [cell for cell in cells if cell is not None]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["a", None] * 15, "only the value 'a'"),
        ([f"2024-01-{day:02}" for day in range(1, 31)], "an identifier or a date"),
    ],
)
def test_a_label_that_cannot_be_predicted_is_refused(cells, message):
    with pytest.raises(InvalidInput, match=message):
        labelled_split(cells)


def test_a_retrain_puts_a_new_class_last_and_insists_on_the_old_ones():
    earlier = [Target(column="y", classes=("b", "c"))]
    assert labelled_split(list("abc") * 10, earlier)[0].targets[0].classes == ("b", "c", "a")
    with pytest.raises(InvalidInput, match="class 'c' of 'y' has no examples"):
        labelled_split(list("ab") * 10, earlier)


def test_scarce_labels_are_all_learned_from_and_never_score_the_model():
    found, dataset = labelled_split(list("ab") * 20 + [None] * 400)
    assert set(range(40)) <= set(found.train)
    assert all(label is None for label in found.held_out_labels(dataset.labels)["y"])
    found, dataset = labelled_split(["rare"] * 3 + list("ab") * 200)
    assert set(range(3)) <= set(found.train) and not set(found.train) & set(found.held_out)
    assert set(found.held_out_labels(dataset.labels)["y"]) == {"a", "b"}


def test_an_image_sets_labels_are_classes_and_its_other_arrays_wait_to_be_named(digits, tmp_path):
    np.savez(file := tmp_path / "set.npz", images=digits[:60], labels=np.arange(60) * 7, ids=np.arange(60))
    dataset = load_dataset(file)
    (target,) = Split.labelled(dataset, Recipe(method="transfer")).targets
    assert (target.column, len(target.classes)) == ("labels", 60)
    with pytest.raises(InvalidOption, match="name them with --label"):
        Split.labelled(load_dataset(digits[:60]), Recipe(method="transfer"))


def test_appended_rows_leave_most_held_out_rows_held_out():
    before, after = set(holdout_split(1000, 5)[1]), set(holdout_split(1200, 5)[1])
    assert len(before & after) > 0.9 * len(before)
