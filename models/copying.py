"""A version's passage from one store to another."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ..api.errors import BrokenBundle, NotFound
from ..api.names import Reference
from .manifest import Manifest
from .store import Store


class Copy(NamedTuple):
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
    name, same = original.name, partial(_same, original)
    copy = found = target.repository(name).find(same)
    if copy is None:
        draft = original.model_copy(update=_relinked(original, store, target))
        copy = target.publish(draft, store.files(original), same)
    target.files(copy)  # which checks them

    seen = target.promotion(name)
    if promote and seen.version != copy.version:
        target.promote(name, copy.version)
    elif seen.version is None and target.versions(name) == [copy.version]:
        target.promote_after(seen, name, copy.version)
    promoted = target.promotion(name).version == copy.version
    return Copy(name, copy.version, original.reference, found is None, promoted)


def _same(one: Manifest, other: Manifest) -> bool:
    return (one.created, one.checksums) == (other.created, other.checksums)


def _relinked(original: Manifest, store: Store, target: Store) -> dict[str, Any]:
    """The fields that name other versions, whose numbers mean something else in `target`."""

    def twin(model: str | None) -> Manifest | None:
        with suppress(BrokenBundle, NotFound):
            if model:
                linked = store.manifest(model)
                return target.repository(linked.name).find(partial(_same, linked))
        return None

    parent = twin(f"{original.name}@{original.parent}" if original.parent else None)
    source, recipe = twin(original.source), original.recipe
    if recipe.source and (asked := Reference.parse(recipe.source)).version:
        pinned = twin(recipe.source)
        recipe = recipe.model_copy(update={"source": pinned.reference if pinned else asked.name})
    return {
        "parent": parent and parent.version,
        "source": source and source.reference,
        "recipe": recipe,
        "job": None,
    }
