"""Copies a version from one store to another."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ..api.errors import BrokenBundle, NotFound
from ..api.names import Reference
from .manifest import Manifest
from .store import Store
from .store.repository import checksum


class Copy(NamedTuple):
    """What `copy_version` did."""

    name: str
    version: int  # in the target store
    original: str  # as NAME@VERSION, in its own store
    new: bool  # False if the target held it already
    promoted: bool


def copy_version(store: Store, model: str, target: Store, *, promote: bool = False) -> Copy:
    """Make `model` its name's next version in `target`, unless it is there already.

    It is promoted on request, or if it is the name's only version there and none is being served.
    """
    original = store.manifest(model)
    name, same = original.name, partial(_is_same_version, original)
    copy = found = target.repository(name).find(same)
    if copy is None:
        draft = original.model_copy(update=_links_in_target(original, store, target))
        copy = target.publish(draft, store.files(original), same)
    target.files(copy)  # reading the files back verifies their checksums
    _copy_added_rows(store, original, target, copy)

    seen = target.promotion(name)
    if promote and seen.version != copy.version:
        target.promote(name, copy.version)
    elif seen.version is None and target.versions(name) == [copy.version]:
        target.promote_after(seen, name, copy.version)
    promoted = target.promotion(name).version == copy.version
    return Copy(name, copy.version, original.reference, found is None, promoted)


def _copy_added_rows(store: Store, original: Manifest, target: Store, copy: Manifest) -> None:
    """Append the additions that the copy's log lacks. It may have others, which were made in the target."""
    files, held, count = target.index_files(copy), set(), 0
    for content in store.index_files(original).additions():
        while checksum(content) not in held:
            if (own := files.addition(count + 1)) is None:
                files.add(count + 1, content)  # whoever gets that number, the next turn reads it back
            else:
                held.add(checksum(own))
                count += 1
    if files.has(1):
        target.index(copy.reference, device="cpu")


def _is_same_version(one: Manifest, other: Manifest) -> bool:
    return (one.created, one.checksums) == (other.created, other.checksums)


def _links_in_target(original: Manifest, store: Store, target: Store) -> dict[str, Any]:
    """The manifest's fields that name other versions, renumbered for `target`."""

    def find_copy(model: str | None) -> Manifest | None:
        with suppress(BrokenBundle, NotFound):
            if model:
                linked = store.manifest(model)
                return target.repository(linked.name).find(partial(_is_same_version, linked))
        return None

    parent = find_copy(f"{original.name}@{original.parent}" if original.parent else None)
    source, recipe = find_copy(original.source), original.recipe
    if recipe.source and (asked := Reference.parse(recipe.source)).version:
        pinned = find_copy(recipe.source)
        recipe = recipe.model_copy(update={"source": pinned.reference if pinned else asked.name})
    return {
        "parent": parent and parent.version,
        "source": source and source.reference,
        "recipe": recipe,
        "job": None,
        "added_to": _log_in_target(original, store, target),
    }


def _log_in_target(original: Manifest, store: Store, target: Store) -> str | None:
    """The log of added rows that the copy shares, as a retrain in the target would.

    It shares none if `store` has given up those rows, by `--no-index`, since the target's version was copied.
    """
    with suppress(BrokenBundle, NotFound):
        if not original.recipe.no_index and (version := target.base_version(original.name)):
            base = target.manifest(f"{original.name}@{version}")
            copied_from = store.repository(original.name).find(partial(_is_same_version, base))
            if copied_from is None or copied_from.added_log == original.added_log:
                return base.added_log
    return None
