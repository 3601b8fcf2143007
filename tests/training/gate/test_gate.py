"""The gate's comparison of two versions, and its detection of corrupted data."""

import numpy as np
import pandas as pd
import pytest

from latentry.api.targets import Target
from latentry.data.readers.training_set import load_dataset
from latentry.training.data.splits import holdout_split
from latentry.training.gate.contender import Contender
from latentry.training.gate.corruption import detect_corruption
from latentry.training.gate.decision import compare_versions


def patients(seed, groups=(0, 1, 2), count=300):
    """A table of correlated columns of every kind, with rows from the given groups."""
    random = np.random.default_rng(seed)
    group, build = random.choice(groups, count), random.normal(size=count)
    return pd.DataFrame(
        {
            "height": 160 + 8 * group + 6 * build,
            "weight": 62 + 9 * group + 7 * build + 3 * random.normal(size=count),
            "systolic": 120 + 12 * build + 8 * random.normal(size=count),
            "pulse": 112 - 6 * build + 8 * random.normal(size=count),
            "dose": random.lognormal(0, 0.7, count),
            "claims": np.where(random.random(count) < 0.8, 0, random.lognormal(5, 1, count)),
            "ward": np.array(["east", "north", "west", "south"])[group],
            "diet": random.choice(["any", "vegan", "halal"], count),
            "seen": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(90 * seed + random.integers(90, size=count), "D"),
        }
    )


def corruption(before, after):
    """What the gate finds wrong with the data `after`, if anything."""
    old = load_dataset(before)
    new = load_dataset(after, schema=old.schema, grow=True)
    return detect_corruption(new.schema, old.values, new.values)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: rows.assign(height=rows.height / 100), "'height' has moved from about 16"),
        (lambda rows: rows.assign(dose=rows.dose * 2.2), "'dose' has moved"),
        (lambda rows: rows.assign(claims=rows.claims * 100), "'claims' has moved"),
        (lambda rows: rows.assign(weight=0.0), "'weight' has moved"),
        (
            lambda rows: rows.assign(pulse=rows.systolic, systolic=rows.pulse),
            "'systolic' and the column 'pulse' seem to have been swapped",
        ),
        (lambda rows: rows.assign(ward=rows.diet, diet=rows.ward), "'ward' holds values that it did not"),
        (lambda rows: rows.assign(diet=rows.diet.mask(rows.index >= 60)), "'diet' is 80% blank, and was 0%"),
    ],
)
def test_a_corrupted_column_is_named(change, words):
    assert words in corruption(patients(0), change(patients(1)))


def test_a_column_in_other_units_is_not_taken_for_a_swap_of_two_others(real_data):
    wines = pd.read_csv(real_data / "winequality-red.csv", sep=";")
    wines = wines.iloc[holdout_split(*wines.shape)[1]]  # the rows that the gate would see
    assert "'alcohol' has moved" in corruption(wines, wines.assign(alcohol=10 * wines.alcohol))


@pytest.mark.parametrize("seed", range(1, 6))
def test_ordinary_drift_and_later_dates_pass(seed):
    old, new = patients(0), patients(seed)
    assert corruption(old, new) is None
    assert (
        corruption(old, new.assign(weight=new.weight + 0.7 * new.weight.std(), dose=new.dose * 1.2)) is None
    )
    assert corruption(old, new.assign(pulse=new.pulse.mask(new.index < 45))) is None
    for groups in ((0, 0, 0, 0, 1, 2), (0, 1), (0, 1, 2, 3)):
        assert corruption(old, patients(seed, groups)) is None


def test_corrupted_images_are_noticed(digits):
    old, new = digits[:300], digits[300:600]
    assert corruption(old, new) is None
    assert "has moved" in corruption(old, 255 - new)
    assert "contrast has moved" in corruption(old, new // 8)
    assert "blank" in corruption(old, np.where(np.arange(8) < 6, np.nan, new))
    tinted = [np.stack([images, images // 2, images // 4], -1) for images in (old, new)]
    assert "channel 0 and the brightness of channel 2" in corruption(tinted[0], tinted[1][..., ::-1])


def version(seed, *, loss=1.0, moved=0.0, turned=False):
    """A model whose codes are two of the columns, with its loss, clusters or codes changed as asked."""
    dataset = load_dataset(patients(seed))

    def run(graph, rows):
        return {
            "errors": loss * np.random.default_rng(seed).gamma(4, size=len(rows)),
            "clusters": (rows[:, 0] > 168) + 2 * (np.arange(len(rows)) < moved * len(rows)),
            "codes": rows[:, 2:4] * ([-1, 1] if turned else 1),
        }

    return Contender("version 1", dataset.schema, dataset.values, run)


@pytest.mark.parametrize(
    ("differences", "promoted", "reason"),
    [
        ({"loss": 1.1, "moved": 0.09}, True, "91.0% of version 1's held-out rows keep their cluster"),
        ({"loss": 1.4}, False, "clearly worse"),
        ({"moved": 0.12}, False, "Only 88.0% of version 1's held-out rows keep their cluster"),
        ({"turned": True}, False, "left version 1's space"),
    ],
)
def test_a_version_is_judged_by_its_answers(differences, promoted, reason):
    decision = compare_versions(version(0), version(1, **differences))
    assert decision.promoted == promoted
    assert reason in decision.reason


WARD = Target(column="ward", classes=("east", "north", "west"))


def predictor(seed, *, wrong=0.0, classes=WARD.classes, exchanged=False, labelled=True):
    """A model with no decoder that predicts the ward, which it can read, but errs on a share of the rows."""
    base, names = version(seed), np.array(WARD.classes)
    wards = np.array(base.schema.columns[6].values)

    def truth(rows):
        places = np.searchsorted(names, wards[rows[:, 6].astype(int)])
        return (places + exchanged) % 3

    def run(graph, rows):
        places = (truth(rows) + (np.arange(len(rows)) < wrong * len(rows))) % 3
        return base.run(graph, rows) | {
            "predictions": np.array([[classes.index(own)] for own in names[places]])
        }

    labels = {"ward": names[truth(base.held_out)].astype(object)} if labelled else {}
    targets = (Target(column="ward", classes=classes),)
    return base._replace(run=run, reconstructs=False, targets=targets, labels=labels)


@pytest.mark.parametrize(
    ("differences", "student", "promoted", "reason"),
    [
        ({"wrong": 0.01}, {}, True, "accuracy for 'ward' is 99.0% against version 1's 100.0%"),
        ({"classes": ("west", "south", "east", "north")}, {}, True, "is 100.0%"),
        ({"wrong": 0.06}, {}, False, "clearly worse"),
        ({"exchanged": True}, {}, False, "is 0.0% against version 1's 100.0% on that version's rows"),
        ({"wrong": 0.04}, {"slack": 0, "mimics": True}, True, "96.0%"),
        ({"wrong": 0.12}, {"slack": 0, "mimics": True}, False, "by only 88.0%"),
    ],
)
def test_a_predictor_is_judged_on_held_out_labels(differences, student, promoted, reason):
    decision = compare_versions(predictor(0), predictor(1, **differences), **student)
    assert decision.promoted == promoted
    assert reason in decision.reason


def test_with_no_labels_held_out_a_predictor_must_resemble_the_old_one():
    old = predictor(0, labelled=False)
    assert compare_versions(old, predictor(1, wrong=0.3, labelled=False)).promoted
    assert "little to do with" in compare_versions(old, predictor(1, exchanged=True, labelled=False)).reason


def test_an_encoder_alone_is_judged_by_its_codes_and_clusters():
    old, new = (version(seed, loss=1 + 9 * seed)._replace(reconstructs=False) for seed in (0, 1))
    decision = compare_versions(old, new)
    assert decision.promoted and decision.reason.startswith(
        "100.0% of version 1's held-out rows keep their cluster"
    )
