"""Fixtures for the tests of reports."""

import pytest

from latentry.models import Store


@pytest.fixture
def store(tmp_path):
    """An empty store."""
    return Store(tmp_path / "store")
