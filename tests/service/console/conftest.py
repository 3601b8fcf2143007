"""Fixtures for the console's tests: a browser, its pages, and a service with keys."""

import shutil

import pytest

from latentry.models import Store
from latentry.training import train
from support.browser import chromium, watched_page
from support.console import ADMIN_KEY, API_KEY, LABEL, marked_up
from support.service import running_service


@pytest.fixture(scope="module")
def browser():
    """One Chromium for all of the tests."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A new page that may use the clipboard, and fails its test if the browser logs an error."""
    with watched_page(browser, permissions=["clipboard-read", "clipboard-write"]) as opened:
        yield opened


@pytest.fixture
def refused_page(browser):
    """For a test in which the service refuses something, which Chromium logs."""
    with watched_page(browser, allowed=["the server responded with a status of 4"]) as opened:
        yield opened


@pytest.fixture(scope="session")
def keyed(stocked, tmp_path_factory):
    """A service with both keys, on the models of `stocked` and one that predicts, with markup for names."""
    store = Store(shutil.copytree(stocked.objects.location, tmp_path_factory.mktemp("keyed") / "store"))
    train(marked_up(), "marked", store=store, method="supervised-ae", label=LABEL, hidden="16", epochs=30)
    keys = {"LATENTRY_API_KEY": API_KEY, "LATENTRY_ADMIN_KEY": ADMIN_KEY}
    with running_service(store.objects.location, "--max-dataset-bytes", 10**5, env=keys) as service:
        service.http.headers.update({b"Authorization": f"Bearer {ADMIN_KEY}".encode()})
        service.store = store
        yield service
