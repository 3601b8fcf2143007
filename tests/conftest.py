"""Fixtures and settings that every test shares."""

import os
import shutil
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# `make tools` puts there the programs that the system lacks.
os.environ["PATH"] += f"{os.pathsep}{Path(__file__).parents[1] / '.tools' / 'bin'}"

import pytest
from hypothesis import settings

from latentry.models import Store
from latentry.training import train
from support import samples
from support.service import running_service

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets. Tests that need it are skipped without it."""
    if "LATENTRY_DATA" not in os.environ:
        pytest.skip("LATENTRY_DATA does not name the folder of real data")
    return Path(os.environ["LATENTRY_DATA"]).absolute()


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    """A store that no test changes: a mixed table, images, and a numeric table in two versions."""
    store = Store(tmp_path_factory.mktemp("shared"))
    train(samples.customers(), "customers", store=store, label="region", condition="region", epochs=30)
    sizes = {"backbone": "mlp", "hidden": "384", "latent": 8}
    train(samples.digits(), "digits", store=store, method="ae", epochs=20, **sizes)
    train(samples.readings(), "readings", store=store, method="pca", latent=2)
    train(samples.readings(), "readings", store=store, method="pca", latent=3, promote="never")
    return store


@pytest.fixture(scope="session")
def rides_store(tmp_path_factory):
    """A store that no test changes, with the default model of a table that has rules."""
    store = Store(tmp_path_factory.mktemp("rides"))
    train(samples.rides(), "rides", store=store, rule=["end >= start"], epochs=20)
    return store


@pytest.fixture(scope="session")
def rides(rides_store):
    """That model."""
    return rides_store.load("rides")


@pytest.fixture
def store_copy(shared_store, tmp_path):
    """A copy of the shared store that the test may change."""
    return Store(shutil.copytree(shared_store.objects.location, tmp_path / "store"))


@pytest.fixture(scope="session")
def service(shared_store):
    """A running service with its defaults, on the shared store."""
    with running_service(shared_store.objects.location) as running:
        yield running
