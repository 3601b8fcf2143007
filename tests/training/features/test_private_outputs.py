"""What any method generates: common values at their real shares, and nothing of a few rows or one person."""

import numpy as np
import pandas as pd
import pytest
import torch

from latentry.api.errors import InvalidOption
from latentry.models.catalogue import catalogue
from latentry.training.teacher import Teacher

GENERATORS = [
    name
    for name, entry in catalogue()["methods"].items()
    if "table" in entry["data"]
    and "generate" in entry["operations"]
    and not entry["needs_source"]
    and name != "distill"  # which has no decoder without a teacher
]
SALARY, DIAGNOSIS, REFUND, DAYS, DEPTH, AGE = range(6)


@pytest.fixture(scope="module")
def visits():
    """400 visits. One person has 20, a salary far above the rest, and a diagnosis of their own."""
    random = np.random.default_rng(0)
    person = random.permutation(np.append(np.zeros(20, int), 1 + np.arange(380) % 76))
    age = random.normal(50, 10, 400)
    diagnoses = np.where(person == 0, "own", random.choice(["cold", "flu"], 400))
    diagnoses[np.flatnonzero(person)[:4]] = "few"
    return pd.DataFrame(
        {
            "email": [f"p{at}@example.com" for at in person],
            "salary": np.append(987_654.32, random.normal(50_000, 9000, 76).round(2))[person],
            "diagnosis": diagnoses,
            "refund": np.where(age > 60, random.uniform(5, 50, 400).round(2), 0),
            "days": random.choice([30, 60, 90], 400, p=[0.5, 0.1, 0.4]),
            "depth": np.where(random.random(400) < 0.2, -999, (age + random.normal(size=400)).round(3)),
            "age": age.round(4),
            "ward": np.where(person == 0, "private", np.where(age > 50, "east", "west")),
        }
    )


def quick(method):
    options = catalogue()["methods"][method]["options"]["properties"]
    return {name: value for name, value in {"epochs": 2, "clusters": 4}.items() if name in options}


def everything_generated(model):
    """Samples, variations of the real rows, and the rows that their codes decode to."""
    shape = model.network.layouts()["vary"]["noise"][1]
    noise = np.random.default_rng(0).standard_normal((len(model.rows), *shape))
    varied = model.network.run("vary", {"inputs": model.rows, "noise": noise})["outputs"]
    return model.generate(3000), varied, model.network.run("decode", {"codes": model.codes()})["outputs"]


def assert_private(model):
    common = [model.schema.columns[DIAGNOSIS].values.index(name) for name in ("cold", "flu")]
    samples, *others = everything_generated(model)
    for rows in (samples, *others):
        assert np.isin(rows[:, DIAGNOSIS], common).all()
        assert np.isin(rows[:, SALARY], model.rows[:, SALARY]).mean() < 0.003
        assert rows[:, SALARY].max() < 100_000
        assert model.rows[:, AGE].min() < rows[:, AGE].min() <= rows[:, AGE].max() < model.rows[:, AGE].max()
        assert np.isin(rows[:, DAYS], [30, 60, 90]).all()
        assert ((rows[:, DEPTH] == -999) | (rows[:, DEPTH] > 10)).all()
    assert np.unique(samples[:, SALARY], return_counts=True)[1].max() < 5  # no end piles up
    for column, spike in ((REFUND, 0), (DAYS, 60), (DEPTH, -999)):
        share = (model.rows[:, column] == spike).mean()
        assert (samples[:, column] == spike).mean() == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize("method", GENERATORS)
def test_a_method_generates_spikes_and_nothing_rare(fit, visits, method):
    assert_private(fit(visits, method, label=["ward"], **quick(method)))


@pytest.mark.parametrize("method", ["kmeans", "distill"])
def test_a_chain_and_a_student_protect_a_source_from_before_the_rule(fit, visits, method):
    network = fit(visits, "pca", label=["ward"], latent=4, clusters=2).network
    for module in network.method.kind.modules():  # as `restore` leaves the weights of format 1
        if hasattr(module, "bandwidth"):
            module.bandwidth, module.high = torch.zeros(()), module.high + 1e6
        elif hasattr(module, "is_protected"):
            module.is_protected, module.rare_padding = torch.tensor(False), module.padding
    source = Teacher(network) if method == "distill" else network.method
    assert_private(fit(visits, method, label=["ward"], source=source, epochs=2))


@pytest.mark.parametrize("method", ["kmeans", "kohonen", "som"])
def test_a_prototype_on_one_row_does_not_decode_to_it(fit, method):
    random = np.random.default_rng(0)
    rows = random.normal(size=(200, 8)).round(4) + 50 * (np.arange(200) % 2)[:, None]
    rows[:4] = 25 + 20 * (-1) ** np.arange(8) + 0.1234  # within each column's range, and far from all others
    model = fit(rows, method, clusters=3)
    decoded = model.network.run("decode", {"codes": model.codes(rows[:1])})["outputs"]
    assert np.abs(decoded - rows[0]).max() > 1


def test_one_persons_class_cannot_be_asked_for(fit, visits):
    assert fit(visits, "pca", condition="ward", label=["ward"], clusters=2).method.classes == 2


def test_a_rare_category_is_still_reconstructed(fit, visits):
    model = fit(visits[["email", "diagnosis", "age"]], "pca", latent=4, clusters=2)
    assert (model.run("reconstruct")["outputs"][:, 0] == model.rows[:, 0]).all()


@pytest.mark.parametrize("method", ["pca", "kmeans"])
def test_fills_are_the_likeliest_value_and_a_placeholder_does_not_spoil_them(fit, visits, method):
    model = fit(visits, method, label=["ward"], clusters=12, **({"latent": 3} if method == "pca" else {}))

    def fills(column):
        rows = model.rows.copy()
        rows[:, column] = np.nan
        return model.run("denoise", rows)["outputs"][:, column]

    assert ((fills(REFUND) == 0) == (visits.refund == 0)).mean() > 0.85
    assert np.isin(fills(DAYS), [30, 90]).all()
    assert np.abs(fills(DEPTH) - visits.age).mean() < 7  # the mean is 8 off


@pytest.mark.parametrize("method", ["pca", "denoising-ae"])
@pytest.mark.parametrize("count", [5, 12])
def test_a_tiny_table_gives_blanks_for_rare_categories_and_numbers_within_its_range(fit, method, count):
    table = pd.DataFrame({"colour": list("abc" * 4)[:count], "size": np.sqrt(np.arange(count) + 2.5)})
    model = fit(
        table.assign(lone=[123.456] + [None] * (count - 1)), method, **quick(method) | {"clusters": 2}
    )
    colours, sizes, lone = model.generate(300).T
    assert (np.isnan(colours) | (colours == -1)).all()
    assert table["size"].min() < sizes.min() < sizes.mean() < sizes.max() < table["size"].max()
    assert (lone == 123.456).mean() < 0.01


def test_a_condition_with_no_two_common_classes_is_refused(fit, visits):
    with pytest.raises(InvalidOption, match="fewer than 2 classes of at least 5 training rows"):
        fit(visits.assign(ward=visits.ward == "private"), "pca", condition="ward", label=["ward"])
