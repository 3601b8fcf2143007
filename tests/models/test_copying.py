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


def test_a_first_copy_is_served_and_gives_the_same_numbers(stocked, target):
    assert copy_version(stocked, "readings@2", target) == ("readings", 1, "readings@2", True, True)

    rows = samples.readings(4)
    np.testing.assert_array_equal(
        target.load("readings").encode(rows), stocked.load("readings@2").encode(rows)
    )
    assert target.manifest("readings").checksums == stocked.manifest("readings@2").checksums


def test_a_later_copy_is_served_only_on_request(stocked, target):
    copy_version(stocked, "readings@2", target)

    assert copy_version(stocked, "readings", target) == ("readings", 2, "readings@1", True, False)
    assert copy_version(stocked, "readings", target, promote=True) == (
        "readings",
        2,
        "readings@1",
        False,
        True,
    )
    assert target.promotion("readings").history == (1, 2)


def test_copying_again_or_at_the_same_time_stores_one_version(stocked, target):
    with ThreadPoolExecutor(4) as pool:
        copies = list(pool.map(lambda _: copy_version(stocked, "readings", target), range(4)))
    before = contents(target)

    assert {copy.version for copy in copies} == {1} and len(
        target.objects.children("models/readings/bundles")
    ) == 1
    assert not copy_version(stocked, "readings", target, promote=True).new
    assert contents(target) == before


def test_a_damaged_file_is_not_copied(own_store, target):
    bundle_file(own_store, "readings", HELD_OUT).write_bytes(b"damaged")

    with pytest.raises(BrokenBundle, match=r"held-out\.npy of readings@1 is damaged"):
        copy_version(own_store, "readings", target)
    assert contents(target) == {}


def test_a_copy_that_arrives_damaged_is_not_promoted(stocked, target, monkeypatch):
    put = target.objects.put
    monkeypatch.setattr(target.objects, "put", lambda key, content: put(key, content[:-1]))

    with pytest.raises(BrokenBundle, match="damaged"):
        copy_version(stocked, "readings", target)
    assert target.promotion("readings").version is None


def test_links_to_other_versions_follow_their_copies_or_are_dropped(own_store, target, tmp_path):
    recipe = own_store.manifest("readings").recipe.model_copy(update={"source": "readings@2"})
    republish(own_store, "digits", name="student", source="readings@2", recipe=recipe, job="abc", parent=7)
    empty = Store(tmp_path / "empty")
    copy_version(own_store, "readings@2", target)

    for store, source, asked in ((target, "readings@1", "readings@1"), (empty, None, "readings")):
        copy_version(own_store, "student@1", store)
        copy = store.manifest("student")
        assert (copy.source, copy.recipe.source, copy.job, copy.parent) == (source, asked, None, None)


def test_the_command_says_where_the_version_went(stocked, target, capsys):
    line = ["copy", "--store", stocked.objects.url, "--to", target.objects.url]

    assert run([*line, "readings", "--json"]) == 0
    assert json.loads(capsys.readouterr().out).items() >= {"version": 1, "promoted": True}.items()
    assert run([*line, "readings@2"]) == 0
    assert f"latentry promote readings@2 --store {target.objects.url}" in capsys.readouterr().out
