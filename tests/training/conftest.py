"""Small data, and fitting without the export, which would be most of each test's time."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from latentry.data.readers.training_set import load_dataset
from latentry.models.recipe import Recipe
from latentry.training import train
from latentry.training.fitting import fit_network


class Recorder:
    """Progress that keeps its notes and updates."""

    def __init__(self):
        self.notes, self.updates = [], []

    def note(self, text):
        self.notes.append(text)

    def update(self, stage, fraction, loss=None):
        self.updates.append((stage, fraction))


class Fitted:
    """A fit, with its graphs' computations as plain calls."""

    def __init__(self, dataset, fit):
        self.rows, self.labels, self.schema = dataset.values, dataset.labels, dataset.schema
        self.network, self.method = fit.network, fit.network.method
        self.held_out, self.metrics = fit.held_out, fit.metrics

    def run(self, graph, rows=None):
        """A graph's outputs for `rows`, by default all the data."""
        return self.network.run(graph, {"inputs": self.rows if rows is None else rows})

    def codes(self, rows=None):
        """The codes of `rows`, by default all the data."""
        return self.run("encode", rows)["codes"]

    def generate(self, count, condition=-1):
        """Seeded samples with no blanks, of the class `condition` if one is given."""
        shape = self.network.layouts()["generate"]["noise"][1]
        noise = np.random.default_rng(0).standard_normal((count, *shape))
        feeds = {"noise": noise, "condition": np.full(count, condition)}
        fields = self.network.run("generate", feeds)
        return fields.get("filled", fields["outputs"])


@pytest.fixture
def progress():
    """A new `Recorder`."""
    return Recorder()


@pytest.fixture(scope="session")
def fit():
    """A function that fits a method on data, and returns a `Fitted`."""

    def fit(data, method, *, seed=0, label=(), source=None, time_limit=None, **options):
        recipe = Recipe(method=method, options=options, seed=seed, label=list(label), time_limit=time_limit)
        dataset = load_dataset(data, recipe)
        return Fitted(dataset, fit_network(dataset, recipe, Recorder(), source))

    return fit


@pytest.fixture(scope="session")
def digits():
    """1,797 images of 8x8, with pixels from 0 to 255."""
    return (load_digits().images * 255 / 16).round().astype(np.uint8)


@pytest.fixture(scope="session")
def customers():
    """600 rows in three groups, with every kind of column and some gaps."""
    random = np.random.default_rng(0)
    group = random.integers(3, size=600)
    size = random.normal(size=600)
    frame = pd.DataFrame(
        {
            "plan": np.array(["free", "pro", "team"])[group],
            "spend": 100.0 * group + 10 * size + random.normal(size=600),
            "active": group > 0,
            "visits": (20 * group + 30 + 3 * size).round().astype(int),
            "joined": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(100 * group + random.integers(30, size=600), "D"),
            "group": group,
        }
    )
    frame.loc[random.random(600) < 0.05, "spend"] = np.nan
    frame.loc[random.random(600) < 0.05, "plan"] = None
    return frame


@pytest.fixture(scope="session")
def shop(customers, tmp_path_factory):
    """A store's folder with the autoencoder shop@1 in it, and the outcome of its training."""
    folder = tmp_path_factory.mktemp("store")
    options = {"latent": 3, "epochs": 40, "condition": "group"}
    return folder, train(customers, name="shop", method="ae", store=folder, label="group", **options)
