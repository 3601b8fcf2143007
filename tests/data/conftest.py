"""Fixtures that save a file and read it for training."""

import pytest

from latentry.data.files.source import Source
from latentry.data.readers.options import ReadOptions
from latentry.data.readers.training_set import load_dataset


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes to a file with no extension, as an upload has none."""

    def save(content, encoding="utf-8"):
        path = tmp_path / "data"
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture
def load(saved):
    """Saves text or bytes, and reads them for training with the given options."""
    return lambda content, **options: load_dataset(saved(content), ReadOptions(**options))


@pytest.fixture
def as_uploads(monkeypatch):
    """Every path has the limits of a file that was sent to the service."""
    monkeypatch.setattr(Source.from_path.__func__, "__defaults__", (1,))
