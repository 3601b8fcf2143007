"""Copying a version to another store."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from latentry.api.errors import BrokenBundle
from latentry.cli.main import run
from latentry.models import Store
from latentry.models.copying import copy_version
from latentry.models.manifest import HELD_OUT
from support import samples
from support.stores import bundle_file, contents, republish


@pytest.fixture
def target(tmp_path):
    """An empty store to copy to."""
    return Store(tmp_path / "production")


def test_a_first_copy_is_served_and_gives_the_same_numbers(shared_store, target):
    assert copy_version(shared_store, "readings@2", target) == ("readings", 1, "readings@2", True, True)

    rows = samples.readings(4)
    np.testing.assert_array_equal(
        target.load("readings").encode(rows), shared_store.load("readings@2").encode(rows)
    )
    assert target.manifest("readings").checksums == shared_store.manifest("readings@2").checksums


def test_a_later_copy_is_served_only_on_request(shared_store, target):
    copy_version(shared_store, "readings@2", target)

    assert copy_version(shared_store, "readings", target) == ("readings", 2, "readings@1", True, False)
    assert copy_version(shared_store, "readings", target, promote=True) == (
        "readings",
        2,
        "readings@1",
        False,
        True,
    )
    assert target.promotion("readings").history == (1, 2)


def test_copying_again_or_at_the_same_time_stores_one_version(shared_store, target):
    with ThreadPoolExecutor(4) as pool:
        copies = list(pool.map(lambda _: copy_version(shared_store, "readings", target), range(4)))
    before = contents(target)

    assert {copy.version for copy in copies} == {1} and len(
        target.objects.children("models/readings/bundles")
    ) == 1
    assert not copy_version(shared_store, "readings", target, promote=True).new
    assert contents(target) == before


def test_a_damaged_file_is_not_copied(store_copy, target):
    bundle_file(store_copy, "readings", HELD_OUT).write_bytes(b"damaged")

    with pytest.raises(BrokenBundle, match=r"held-out\.npy of readings@1 is damaged"):
        copy_version(store_copy, "readings", target)
    assert contents(target) == {}


def test_a_copy_that_arrives_damaged_is_not_promoted(shared_store, target, monkeypatch):
    put = target.objects.put
    monkeypatch.setattr(target.objects, "put", lambda key, content: put(key, content[:-1]))

    with pytest.raises(BrokenBundle, match="damaged"):
        copy_version(shared_store, "readings", target)
    assert target.promotion("readings").version is None


def test_links_to_other_versions_follow_their_copies_or_are_dropped(store_copy, target, tmp_path):
    recipe = store_copy.manifest("readings").recipe.model_copy(update={"source": "readings@2"})
    republish(store_copy, "digits", name="student", source="readings@2", recipe=recipe, job="abc", parent=7)
    empty = Store(tmp_path / "empty")
    copy_version(store_copy, "readings@2", target)

    for store, source, asked in ((target, "readings@1", "readings@1"), (empty, None, "readings")):
        copy_version(store_copy, "student@1", store)
        copy = store.manifest("student")
        assert (copy.source, copy.recipe.source, copy.job, copy.parent) == (source, asked, None, None)


def test_the_command_says_where_the_version_went(shared_store, target, capsys):
    line = ["copy", "--store", shared_store.objects.url, "--to", target.objects.url]

    assert run([*line, "readings", "--json"]) == 0
    assert json.loads(capsys.readouterr().out).items() >= {"version": 1, "promoted": True}.items()
    assert run([*line, "readings@2"]) == 0
    assert f"latentry promote readings@2 --store {target.objects.url}" in capsys.readouterr().out
