"""Fixtures for the console's tests: a browser, its pages, and a service with keys."""

import shutil

import pytest

from latentry.models import Store
from latentry.training import train
from support.browser import chromium, strict_page
from support.console import ADMIN_KEY, API_KEY, LABEL, markup_customers
from support.service import running_service

_CLIPBOARD = ["clipboard-read", "clipboard-write"]


@pytest.fixture(scope="module")
def browser():
    """One Chromium for all of the tests."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A new page that may use the clipboard, and fails its test if the browser logs an error."""
    with strict_page(browser, permissions=_CLIPBOARD) as opened:
        yield opened


@pytest.fixture
def refused_page(browser):
    """For a test in which the service refuses something, which Chromium logs."""
    with strict_page(
        browser, allowed=["the server responded with a status of 4"], permissions=_CLIPBOARD
    ) as opened:
        yield opened


@pytest.fixture(scope="session")
def keyed(shared_store, tmp_path_factory):
    """A service with both keys, on the shared store's models and a predictor whose names are markup."""
    store = Store(shutil.copytree(shared_store.objects.location, tmp_path_factory.mktemp("keyed") / "store"))
    train(
        markup_customers(), "marked", store=store, method="supervised-ae", label=LABEL, hidden="16", epochs=30
    )
    keys = {"LATENTRY_API_KEY": API_KEY, "LATENTRY_ADMIN_KEY": ADMIN_KEY}
    with running_service(store.objects.location, "--max-dataset-bytes", 10**5, env=keys) as service:
        service.http.headers.update({b"Authorization": f"Bearer {ADMIN_KEY}".encode()})
        service.store = store
        yield service
