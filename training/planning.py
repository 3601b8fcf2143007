"""What a run will do: the recipe that was given, completed from the promoted version's."""

from contextlib import suppress
from typing import Any

from ..api.errors import InvalidInput, InvalidOption, quoted
from ..models.catalogue import catalogue, check_method
from ..models.manifest import Manifest
from ..models.readers import Dataset, ReadOptions, load_dataset
from ..models.recipe import Recipe
from ..models.schema import Schema
from ..reports.held_out import inputs_of
from .data.privileged import privileged_columns

_SIZES = ("latent", "grid", "clusters")  # the options that a first fit may decide, and callers then rely on
# Those that a source decides each time: a teacher may have gained a cluster.
_DICTATED = {"as teacher": ("latent", "clusters"), "as encoder": ("latent",)}


def completed(recipe: Recipe, promoted: Manifest | None) -> Recipe:
    """`recipe` with its method, its typed options, and whatever a retrain inherits."""
    inherited: dict[str, Any] = {}
    method, options = recipe.method or catalogue()["default"], {}
    if promoted is not None and not recipe.fresh:
        inherited = {field: getattr(promoted.recipe, field) for field in ReadOptions.model_fields}
        method = recipe.method or promoted.method
        if method == promoted.method:
            inherited["source"], options = promoted.recipe.source, promoted.options
    # An empty value is how a CLI flag or a job field says that it was not given.
    inherited = {
        field: value for field, value in inherited.items() if getattr(recipe, field) in (None, [], {})
    }
    uses_source = catalogue()["methods"].get(method, {}).get("uses_source")
    asked = check_method(method, recipe.options)
    dictated = _DICTATED.get(uses_source, ()) if recipe.source or inherited.get("source") else ()
    for size in options.keys() & _SIZES:
        if size in dictated:
            options = options | {size: "auto"}
        elif asked.get(size) == "auto" or isinstance(asked.get(size), float):  # decided once, and for all
            del asked[size]
    options = check_method(method, options | asked)
    recipe = recipe.model_copy(update={**inherited, "method": method, "options": options})

    if recipe.source is None and catalogue()["methods"][method]["needs_source"]:
        raise InvalidOption(f"The method '{method}' learns from a stored model; name one with --from.")
    if recipe.source is None and uses_source == "as teacher" and not recipe.label:
        raise InvalidOption(
            f"The method '{method}' learns from a stored model; name one with --from. For a surrogate of a "
            "table's outputs, name their columns with --label."
        )
    if "privileged" in catalogue()["methods"][method]["options"]["properties"]:
        _check_privileged(recipe)
    if recipe.source is not None and uses_source == "never":
        able = [name for name, entry in catalogue()["methods"].items() if entry["uses_source"] != "never"]
        fix = (
            "pass --method pretrained" if "/" in recipe.source else f"leave it out, or use {', '.join(able)}"
        )
        raise InvalidOption(f"The method '{method}' takes no --from; {fix}.")
    return recipe


def _check_privileged(recipe: Recipe) -> None:
    if not (columns := privileged_columns(recipe.options)):
        raise InvalidOption(
            f"The method '{recipe.method}' needs columns that only its teacher sees; name them with "
            "--set privileged=COL,COL."
        )
    for column in set(columns) & set(recipe.label):
        raise InvalidOption(f"{quoted(column)} is both the label and privileged; leave it out of privileged.")


def read(data: Any, recipe: Recipe, promoted: Manifest | None, source: Manifest | None) -> Dataset:
    """The data, read with the schema that the new model must keep."""
    dataset = _read(data, recipe, promoted) if source is None else _read_for(source, data, recipe, promoted)
    takes = catalogue()["methods"][recipe.method]["data"]
    if dataset.schema.kind not in takes:
        raise InvalidOption(
            f"The method '{recipe.method}' cannot learn from {dataset.schema.kind.removesuffix('s')}s; use "
            f"another, or give it {takes[0].removesuffix('s')}s."
        )
    return dataset


def _read_for(source: Manifest, data: Any, recipe: Recipe, promoted: Manifest | None) -> Dataset:
    schema, entry = source.data_schema, catalogue()["methods"][recipe.method]
    if entry["uses_labels"] == "always" and schema.kind == "table":
        for column in set(recipe.label) & set(schema.names):
            raise InvalidOption(
                f"The label {quoted(column)} is an input of {source.reference}, so callers would have to "
                f"send the answer; train that model again with --fresh --label {column}."
            )
    try:
        return _with_any_labels(data, _read_as(recipe, source), promoted, schema, grow=False)
    except InvalidInput as error:
        raise InvalidInput(
            f"The data does not fit {source.reference}, the model of --from. {error}"
        ) from error


def _read(data: Any, recipe: Recipe, promoted: Manifest | None) -> Dataset:
    if promoted is None or recipe.fresh or _changes_columns(recipe, promoted):
        return load_dataset(data, _labelled(recipe))
    try:
        return _with_any_labels(data, recipe, promoted, promoted.data_schema, grow=True)
    except InvalidInput as error:
        fix = f"or pass --fresh if the data is not meant to fit {promoted.reference}"
        raise InvalidInput(f"{str(error).rstrip('.?')}; {fix}.") from error


def _with_any_labels(
    data: Any, recipe: Recipe, promoted: Manifest | None, schema: Schema, grow: bool
) -> Dataset:
    """Inherited labels that only score need not be in new data. `Lessons` insists on those that teach."""
    if promoted and recipe.label and recipe.label == promoted.recipe.label:
        with suppress(InvalidOption):
            return load_dataset(data, _labelled(recipe), schema, grow=grow)
        recipe = recipe.model_copy(update={"label": []})
    return load_dataset(data, _labelled(recipe), schema, grow=grow)


def can_follow(promoted: Manifest, recipe: Recipe, schema: Schema) -> bool:
    """Whether a completed `recipe` keeps the method, the size of the codes and the meaning of each input."""
    # Where no option sizes the codes, they have a number for each cluster.
    sizes = promoted.options.keys() & {"latent", "grid", "side", "metric"} or {"clusters"}
    encoder = ("backbone", "side") if promoted.method == "pretrained" else ()
    return (
        recipe.method == promoted.method
        and all(recipe.options.get(option) == promoted.options[option] for option in encoder)
        and (recipe.source is None) == (promoted.recipe.source is None)
        and all(recipe.options.get(size) in (promoted.options.get(size), "auto") for size in sizes)
        and inputs_of(schema) == inputs_of(promoted.data_schema)
        and _keeps_categories(schema, promoted.data_schema)
    )


def _keeps_categories(schema: Schema, earlier: Schema) -> bool:
    if schema.kind != "table" or earlier.kind != "table":
        return True
    pairs = zip(schema.columns, earlier.columns, strict=True)
    return all(own.values[: len(old.values)] == old.values for own, old in pairs)


def _labelled(recipe: Recipe) -> Recipe:
    """A generator's condition and privileged columns are read as labels are, since they are no inputs."""
    others = [recipe.options.get("condition"), *privileged_columns(recipe.options)]
    return recipe.model_copy(update={"label": list(dict.fromkeys([*recipe.label, *filter(None, others)]))})


def _read_as(recipe: Recipe, source: Manifest) -> Recipe:
    """A derived model's file is read as its source's was, but need not have its labels."""
    fields = (field for field in ReadOptions.model_fields if field != "label")
    unset = (field for field in fields if getattr(recipe, field) in (None, [], {}))
    return recipe.model_copy(update={field: getattr(source.recipe, field) for field in unset})


def _changes_columns(recipe: Recipe, promoted: Manifest) -> bool:
    """Whether the recipe asks for columns or images that the promoted schema cannot give."""
    schema, before = promoted.data_schema, promoted.recipe
    if schema.kind == "ratings" or recipe.rating_columns is not None:
        return schema.kind != "ratings" or recipe.rating_columns is None
    if schema.kind == "image":
        return recipe.image_size != before.image_size
    kinds = {column.name: column.kind for column in schema.columns}
    return any(name in kinds for name in (*_labelled(recipe).label, *recipe.ignore)) or any(
        kinds.get(name) != kind for name, kind in recipe.kind.items() if before.kind.get(name) != kind
    )
