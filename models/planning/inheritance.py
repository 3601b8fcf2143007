"""The settings that a retrain takes from the version before it."""

from typing import Any

from ...api.names import folded
from ..catalogue import catalogue, check_method
from ..manifest import Manifest
from ..recipe import Recipe

MODEL_SETTINGS = ("label", "ignore", "kind", "na", "image_size")
"""The reading settings that describe a model's columns. A retrain inherits them."""
FILE_SETTINGS = ("encoding", "sheet", "header_line", "last_line", "decimal", "date_order")
"""Those that describe one file. For the next file they only settle what it leaves open."""

_SIZES = ("latent", "grid", "clusters")  # the options that a first fit may decide, and callers then rely on
# Those that a source decides each time: a teacher may have gained a cluster.
_DICTATED = {"as teacher": ("latent", "clusters"), "as encoder": ("latent",)}


def inherited_settings(asked: Recipe, base: Manifest | None) -> dict[str, Any]:
    """The fields that `asked` leaves to `base`, with their values. `options` has only those inherited."""
    if base is None:
        return {}
    settings = {"method": base.method, **_column_settings(asked, base.recipe)}
    if asked.method in (None, base.method):
        settings["source"] = base.recipe.source
    settings = unset_in(asked, settings)
    if asked.method in (None, base.method):
        settings["options"] = _options(asked, base)
    return settings


def unset_in(recipe: Recipe, settings: dict[str, Any]) -> dict[str, Any]:
    """Those of `settings` that have a value, and that `recipe` does not give."""
    return {
        field: value
        for field, value in settings.items()
        if is_set(value) and not is_set(getattr(recipe, field))
    }


def is_set(value: object) -> bool:
    """An empty value is how a CLI flag or a job's field says that it was not given."""
    return value not in (None, [], {})


def _column_settings(asked: Recipe, earlier: Recipe) -> dict[str, Any]:
    """A column that `asked` gives another use does not keep its earlier one."""
    used, ignored = set(map(folded, [*asked.label, *asked.kind])), set(map(folded, asked.ignore))
    return {field: getattr(earlier, field) for field in MODEL_SETTINGS} | {
        "label": [name for name in earlier.label if folded(name) not in ignored],
        "ignore": [name for name in earlier.ignore if folded(name) not in used],
    }


def _options(asked: Recipe, base: Manifest) -> dict[str, Any]:
    """A size that the first fit decided is kept, even if `asked` leaves it to the fit again."""
    given = check_method(base.method, asked.options)
    uses_source = catalogue()["methods"][base.method]["uses_source"]
    dictated = _DICTATED.get(uses_source, ()) if asked.source or base.recipe.source else ()

    def is_kept(option: str) -> bool:
        is_open = option in _SIZES and (given.get(option) == "auto" or isinstance(given.get(option), float))
        return option not in given or (is_open and option not in dictated)

    return {
        option: "auto" if option in dictated else value
        for option, value in base.options.items()
        if is_kept(option)
    }
