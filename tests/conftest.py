import os
import shutil
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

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
    if "LATENTRY_DATA" not in os.environ:
        pytest.skip("LATENTRY_DATA does not name the folder of real data")
    return Path(os.environ["LATENTRY_DATA"]).absolute()


@pytest.fixture(scope="session")
def stocked(tmp_path_factory):
    """A store that no test changes: a mixed table, images, and a numeric table in two versions."""
    store = Store(tmp_path_factory.mktemp("stocked"))
    train(samples.customers(), "customers", store=store, label="region", condition="region", epochs=30)
    train(
        samples.digits(),
        "digits",
        store=store,
        method="ae",
        backbone="mlp",
        hidden="384",
        latent=8,
        epochs=20,
    )
    train(samples.readings(), "readings", store=store, method="pca", latent=2)
    train(samples.readings(), "readings", store=store, method="pca", latent=3, promote="never")
    return store


@pytest.fixture
def own_store(stocked, tmp_path):
    """A copy of `stocked` to change."""
    return Store(shutil.copytree(stocked.objects.location, tmp_path / "store"))


@pytest.fixture(scope="session")
def service(stocked):
    """A service with its defaults, on `stocked`."""
    with running_service(stocked.objects.location) as running:
        yield running
