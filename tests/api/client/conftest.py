"""A running service with small limits, and clients for it."""

import shutil

import pytest

from latentry.api import Client
from latentry.models import Store
from support import samples
from support.predictors import PAID, PRICE, STARS, TIER, with_predictions
from support.service import running_service


@pytest.fixture(scope="package")
def store(shared_store, tmp_path_factory):
    """A copy of the shared store, with two indexes, and two more models that predict."""
    store = Store(shutil.copytree(shared_store.objects.location, tmp_path_factory.mktemp("client") / "store"))
    with_predictions(store, "customers", "mixed", [TIER, PRICE, STARS, PAID])
    with_predictions(store, "digits", "tiered", [TIER])
    store.index("customers", samples.customers())
    store.index("digits", samples.digits())
    return store


@pytest.fixture(scope="package")
def service(store):
    """A service with limits so low that a few dozen rows must be split into chunks."""
    keys = {"LATENTRY_API_KEY": "operator", "LATENTRY_ADMIN_KEY": "admin"}
    with running_service(
        store.objects.location, "--max-rows=40", "--max-body-bytes=20000", env=keys
    ) as running:
        yield running


@pytest.fixture(scope="package")
def client(service):
    """A client with the operation key."""
    with Client(service.url, "operator") as client:
        yield client


@pytest.fixture(scope="package")
def admin(service):
    """A client with the admin key."""
    with Client(service.url, admin_key="admin") as client:
        yield client
