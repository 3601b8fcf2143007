"""A small store with an index."""

import shutil

import pytest

from latentry.models import Store
from latentry.training import train
from support import samples


@pytest.fixture(scope="session")
def indexed_original(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("indexed"))
    train(samples.customers(200), "shop", store=store, method="pca", latent=4, id="id")
    return store


@pytest.fixture
def store(indexed_original, tmp_path):
    """A store that the test may change, whose model `shop` has 200 customers in its index, by `id`."""
    return Store(shutil.copytree(indexed_original.objects.location, tmp_path / "store"))
