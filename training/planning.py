"""What a run will do: the recipe that was given, completed from the promoted version's."""

from typing import Any

from ..api.errors import InvalidOption
from ..models.catalogue import catalogue, check_method
from ..models.manifest import Manifest
from ..models.readers import Dataset, ReadOptions, load_dataset
from ..models.recipe import Recipe


def completed(recipe: Recipe, promoted: Manifest | None) -> Recipe:
    """`recipe` with its method, its typed options, and whatever a retrain inherits."""
    inherited: dict[str, Any] = {}
    method, options = recipe.method or catalogue()["default"], {}
    if promoted is not None and not recipe.fresh:
        inherited = {field: getattr(promoted.recipe, field) for field in ReadOptions.model_fields}
        method = recipe.method or promoted.method
        if method == promoted.method:
            options, inherited["source"] = promoted.options, promoted.recipe.source
    # An empty value is how a CLI flag or a job field says that it was not given.
    inherited = {
        field: value for field, value in inherited.items() if getattr(recipe, field) in (None, [], {})
    }
    options = check_method(method, options | recipe.options)
    recipe = recipe.model_copy(update={**inherited, "method": method, "options": options})

    uses_source = catalogue()["methods"][method]["uses_source"]
    if recipe.source is None and uses_source == "as teacher":
        raise InvalidOption(f"The method '{method}' learns from a stored model; name one with --from.")
    if recipe.source is not None and uses_source == "never":
        able = [name for name, entry in catalogue()["methods"].items() if entry["uses_source"] != "never"]
        raise InvalidOption(f"The method '{method}' takes no --from; leave it out, or use {', '.join(able)}.")
    return recipe


def read(data: Any, recipe: Recipe, promoted: Manifest | None, source: Manifest | None) -> Dataset:
    """The data, read with the schema that the new model must keep."""
    condition = recipe.options.get("condition")
    if condition is not None and condition not in recipe.label:
        recipe = recipe.model_copy(update={"label": [*recipe.label, condition]})
    if source is not None:
        return load_dataset(data, _read_as(recipe, source), source.data_schema)
    if promoted is not None and not recipe.fresh and not _changes_columns(recipe, promoted):
        return load_dataset(data, recipe, promoted.data_schema, grow=True)
    return load_dataset(data, recipe)


def _read_as(recipe: Recipe, source: Manifest) -> Recipe:
    """A derived model's file is read as its source's was, but need not have its labels."""
    fields = (field for field in ReadOptions.model_fields if field != "label")
    unset = (field for field in fields if getattr(recipe, field) in (None, [], {}))
    return recipe.model_copy(update={field: getattr(source.recipe, field) for field in unset})


def _changes_columns(recipe: Recipe, promoted: Manifest) -> bool:
    """Whether the recipe asks for columns or images that the promoted schema cannot give."""
    schema, before = promoted.data_schema, promoted.recipe
    if schema.kind == "image":
        return recipe.image_size != before.image_size
    kinds = {column.name: column.kind for column in schema.columns}
    return any(name in kinds for name in (*recipe.label, *recipe.ignore)) or any(
        kinds.get(name) != kind for name, kind in recipe.kind.items() if before.kind.get(name) != kind
    )
