"""What a run will do: the recipe that was given, completed from the promoted version's."""

from contextlib import suppress
from typing import Any

from ..api.errors import InvalidInput, InvalidOption
from ..models.catalogue import catalogue, check_method
from ..models.manifest import Manifest
from ..models.readers import Dataset, ReadOptions, load_dataset
from ..models.recipe import Recipe
from ..models.schema import Schema

_SIZES = ("latent", "grid", "clusters")  # the options that a first fit may decide, and callers then rely on


def completed(recipe: Recipe, promoted: Manifest | None) -> Recipe:
    """`recipe` with its method, its typed options, and whatever a retrain inherits."""
    inherited: dict[str, Any] = {}
    method, options = recipe.method or catalogue()["default"], {}
    if promoted is not None and not recipe.fresh:
        inherited = {field: getattr(promoted.recipe, field) for field in ReadOptions.model_fields}
        method = recipe.method or promoted.method
        if method == promoted.method:
            # A model made from its own name's earlier version must not now be made from itself.
            from_itself = promoted.recipe.source == promoted.name
            inherited["source"] = promoted.source if from_itself else promoted.recipe.source
            options = promoted.options
    # An empty value is how a CLI flag or a job field says that it was not given.
    inherited = {
        field: value for field, value in inherited.items() if getattr(recipe, field) in (None, [], {})
    }
    uses_source = catalogue()["methods"].get(method, {}).get("uses_source")
    asked = check_method(method, recipe.options)
    for size in options.keys() & _SIZES:
        if uses_source == "as teacher":  # the teacher may have gained a cluster
            options = options | {size: "auto"}
        elif asked.get(size) == "auto" or isinstance(asked.get(size), float):  # decided once, and for all
            del asked[size]
    options = check_method(method, options | asked)
    recipe = recipe.model_copy(update={**inherited, "method": method, "options": options})

    if recipe.source is None and catalogue()["methods"][method]["needs_source"]:
        raise InvalidOption(f"The method '{method}' learns from a stored model; name one with --from.")
    if recipe.source is not None and uses_source == "never":
        able = [name for name, entry in catalogue()["methods"].items() if entry["uses_source"] != "never"]
        raise InvalidOption(f"The method '{method}' takes no --from; leave it out, or use {', '.join(able)}.")
    return recipe


def read(data: Any, recipe: Recipe, promoted: Manifest | None, source: Manifest | None) -> Dataset:
    """The data, read with the schema that the new model must keep."""
    if source is not None:
        return load_dataset(data, _labelled(_read_as(recipe, source)), source.data_schema)
    if promoted is None or recipe.fresh or _changes_columns(recipe, promoted):
        return load_dataset(data, _labelled(recipe))
    schema = promoted.data_schema
    try:
        if recipe.label and recipe.label == promoted.recipe.label:
            with suppress(InvalidOption):  # inherited labels only score, so new data need not have them
                return load_dataset(data, _labelled(recipe), schema, grow=True)
            recipe = recipe.model_copy(update={"label": []})
        return load_dataset(data, _labelled(recipe), schema, grow=True)
    except InvalidInput as error:
        fix = f"or pass --fresh if the data is not meant to fit {promoted.reference}"
        raise InvalidInput(f"{str(error).rstrip('.?')}; {fix}.") from error


def can_follow(promoted: Manifest, recipe: Recipe, schema: Schema) -> bool:
    """Whether a completed `recipe` keeps the method, the size of the codes and the meaning of each input."""
    # Where no option sizes the codes, they have a number for each cluster.
    sizes = promoted.options.keys() & {"latent", "grid"} or {"clusters"}
    return (
        recipe.method == promoted.method
        and (recipe.source is None) == (promoted.recipe.source is None)
        and all(recipe.options.get(size) in (promoted.options.get(size), "auto") for size in sizes)
        and inputs_of(schema) == inputs_of(promoted.data_schema)
        and _keeps_categories(schema, promoted.data_schema)
    )


def inputs_of(schema: Schema) -> object:
    """What callers must send."""
    if schema.kind == "table":
        return [(column.name, column.kind) for column in schema.columns]
    return schema.shape, schema.pixel_range


def _keeps_categories(schema: Schema, earlier: Schema) -> bool:
    if schema.kind == "image" or earlier.kind == "image":
        return True
    pairs = zip(schema.columns, earlier.columns, strict=True)
    return all(own.values[: len(old.values)] == old.values for own, old in pairs)


def _labelled(recipe: Recipe) -> Recipe:
    """The column that a generator is conditioned on is a label, whether or not it was named as one."""
    condition = recipe.options.get("condition")
    if condition is None or condition in recipe.label:
        return recipe
    return recipe.model_copy(update={"label": [*recipe.label, condition]})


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
