"""Storing, reading and erasing uploaded data sets."""

import pytest

from latentry.api.errors import BrokenBundle, InvalidOption, NotFound
from latentry.models.datasets import Datasets
from latentry.models.store import Store

CONTENT = b"age,plan\n41,pro\n"


@pytest.fixture
def datasets(tmp_path):
    """The data sets of an empty store."""
    return Datasets(Store(tmp_path / "store"))


@pytest.fixture
def file(tmp_path):
    """A small file to store."""
    (tmp_path / "customers.csv").write_bytes(CONTENT)
    return tmp_path / "customers.csv"


def test_a_file_comes_back_as_it_went_in(datasets, file, tmp_path):
    id = datasets.add(file, {"rows": 1})

    datasets.download(id, tmp_path / "copy")

    assert (tmp_path / "copy").read_bytes() == CONTENT
    assert datasets.describe(id).items() >= {"id": id, "bytes": 16, "rows": 1}.items()


def test_the_id_follows_the_content(datasets, file):
    first, again = datasets.add(file, {}), datasets.add(file, {})
    file.write_bytes(CONTENT + b"42,free\n")

    assert first == again != datasets.add(file, {})


def test_a_damaged_file_is_noticed_and_another_upload_mends_it(datasets, file, tmp_path):
    id = datasets.add(file, {})
    (tmp_path / "store/datasets" / id / "data").write_bytes(CONTENT[:-4])

    with pytest.raises(BrokenBundle, match="upload it again"):
        datasets.download(id, tmp_path / "copy")
    datasets.add(file, {})
    datasets.download(id, tmp_path / "copy")

    assert (tmp_path / "copy").read_bytes() == CONTENT


def test_an_unknown_id_says_where_ids_come_from(datasets):
    with pytest.raises(NotFound, match="POST /datasets"):
        datasets.describe("customers.csv")


@pytest.mark.parametrize("id", ["../customers.csv", "/customers.csv", "a/../b", "file:///customers.csv", ""])
def test_an_id_is_never_a_path(datasets, id, tmp_path):
    with pytest.raises(InvalidOption, match="not a valid data set id"):
        datasets.download(id, tmp_path / "copy")
