import pytest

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
    return lambda content, **options: load_dataset(saved(content), ReadOptions(**options))
