"""The plan of one training run: its settings, completed from the version before it, and its source model."""

import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from ...api.errors import BrokenBundle, Conflict, InvalidOption, NotFound, quoted
from ...api.names import column_key
from ...data.readers.options import MODEL_SETTINGS
from ...data.schema import Schema, input_signature
from ..catalogue import catalogue, check_backbone, check_method
from ..manifest import TEACHER, Manifest
from ..recipe import Inherited, Recipe, privileged_columns
from ..store import Store

if TYPE_CHECKING:
    from .reading import TrainingData

_SIZE_OPTIONS = ("latent", "grid", "clusters")  # a first fit may choose these, and callers then rely on them
# The sizes that are taken from the source on each run, since a teacher may have gained a cluster.
_SET_BY_SOURCE = {"as teacher": ("latent", "clusters"), "as encoder": ("latent",)}


@dataclass(frozen=True)
class Plan:
    """A run's effective settings, and the versions that it builds on."""

    recipe: Recipe  # with its method, its typed options and all that it inherits
    inherited: dict[str, Any]  # the part of `recipe` that comes from `base`
    base: Manifest | None
    source: Manifest | None  # what --from names
    is_source_inside: bool  # the source is the copy that `base` holds of its own source
    store: Store

    def read(self, data: Any) -> "TrainingData":
        """Read a path, an array or a data frame with the columns that the new version will have."""
        from .reading import read_training_data  # which loads pyarrow

        return read_training_data(data, self.recipe, self.base, self.source, self.store)

    def is_drop_in(self, schema: Schema) -> bool:
        """Whether a fit on data of `schema` keeps the base's method, code size and inputs."""
        base, recipe = self.base, self.recipe
        if base is None:
            return False
        # Where no option sizes the codes, they have a number for each cluster.
        sizes = base.options.keys() & {"latent", "grid", "side", "metric"} or {"clusters"}
        encoder = ("backbone", "side") if base.method == "pretrained" else ()
        return (
            recipe.method == base.method
            and all(recipe.options.get(option) == base.options[option] for option in encoder)
            and (recipe.source is None) == (base.recipe.source is None)
            and all(recipe.options.get(size) in (base.options.get(size), "auto") for size in sizes)
            and input_signature(schema) == input_signature(base.data_schema)
            and _keeps_categories(schema, base.data_schema)
        )


class BaseModels(NamedTuple):
    """The models of its own name that a run builds on."""

    manifest: Manifest | None = None  # what it inherits from: a version, or the teacher inside one
    teacher: Manifest | None = None  # the teacher to retrain first, if the run distils it again


def find_base(store: Store, name: str, version: int | None, asked: Recipe) -> BaseModels:
    """What a run on `name` builds on, given that name's `Store.base_version`."""
    if version is None or asked.fresh:
        return BaseModels()
    manifest = store.manifest(f"{name}@{version}")
    if TEACHER in manifest.checksums:  # a student that is stored under its teacher's name
        teacher = manifest.parse_teacher(store.read(manifest, TEACHER))
        if asked.method in (None, "distill") and asked.source in (None, name):
            return BaseModels(manifest, teacher)
        if asked.method == teacher.method != "distill":
            return BaseModels(teacher)  # the teacher's own method was asked for, so retrain the teacher
    return BaseModels(manifest)


def check_plan_unchanged(store: Store, name: str, planned_on: int, asked: Recipe) -> None:
    """Refuse a run that was planned on one version, if it would now inherit other settings or columns."""

    def inheritance(version: int | None) -> object:
        base = find_base(store, name, version, asked).manifest
        return base and (inherited_settings(asked, base), input_signature(base.data_schema))

    with suppress(NotFound):
        if inheritance(planned_on) == inheritance(store.base_version(name)):
            return
    raise Conflict(
        f"The model '{name}' has changed since this job was planned on version {planned_on}, so it would "
        "inherit other settings or columns; set the job up again."
    )


def plan_training(
    asked: Recipe,
    base: Manifest | None,
    store: Store,
    *,
    source: Manifest | None = None,
    backbones: Collection[str] | None = None,
    source_hint: str = "with --from",
) -> Plan:
    """Complete `asked` from `base`, and refuse settings that cannot work on any data.

    `source` stands in for the stored model that --from names. If `backbones` are listed, `pretrained` takes
    no other. `source_hint` is how a message tells the user to name a source.
    """
    base = None if asked.fresh else base
    inherited = inherited_settings(asked, base)
    method = asked.method or inherited.get("method") or catalogue()["default"]
    options = check_method(method, asked.options | inherited.get("options", {}))
    recipe = asked.model_copy(update=inherited | {"method": method, "options": options})
    if recipe.id:
        recipe = recipe.model_copy(update={"index": True})
    if base:  # a --no-rule that undoes an inherited --rule need not match a found one
        undone = _keys(base.recipe.rule)
        no_rule = [Inherited(text) if _keys([text]) & undone else text for text in recipe.no_rule]
        recipe = recipe.model_copy(update={"no_rule": no_rule})
    _check_recipe(recipe, source_hint)
    if backbones is not None:
        check_backbone(method, options, backbones)
    is_inside = False
    if source is None and recipe.source is not None:
        source, is_inside = _find_source(store, recipe, base if "source" in inherited else None)
    if source and source.data_schema.kind == "table" and _catalogue_entry(recipe)["uses_labels"] == "always":
        for column in set(recipe.label) & set(source.data_schema.names):
            raise InvalidOption(
                f"The label {quoted(column)} is an input of {source.reference}, so callers would have to "
                f"send the answer; train that model again with --fresh --label {shlex.quote(column)}."
            )
    if source and source.data_schema.kind == "table" and recipe.id in source.data_schema.names:
        raise InvalidOption(
            f"The column {quoted(recipe.id)} is an input of {source.reference}, so it cannot be the --id; "
            "take the ids from another column, or train that model again with this --id."
        )
    return Plan(recipe, inherited, base, source, is_inside, store)


def inherited_settings(asked: Recipe, base: Manifest | None) -> dict[str, Any]:
    """The fields that `asked` leaves to `base`, with their values. `options` has only those inherited."""
    if base is None:
        return {}
    settings = {"method": base.method, **_column_settings(asked, base.recipe)}
    settings |= _rule_settings(asked, base.recipe)
    if asked.method not in (None, base.method):
        return asked.filter_unset(settings)
    settings["source"] = base.recipe.source
    return asked.filter_unset(settings) | {"options": _inherited_options(asked, base)}


def inherited_index(
    asked: Recipe, store: Store, name: str, version: int | None
) -> tuple[dict[str, Any], Manifest | None]:
    """The `index` and `id` that `asked` takes from a version, and that version if the run keeps its index.

    Callers search the name's rows, whichever model is serving. So unlike other settings these outlast
    --fresh, and never come from the teacher inside a student.
    """
    if version is None or asked.no_index:
        return {}, None
    try:
        base = store.manifest(f"{name}@{version}")
    except BrokenBundle:
        if asked.fresh:  # which is the way past a damaged version
            return {}, None
        raise
    settings = {"index": True} if base.recipe.index and not asked.index else {}
    id = base.recipe.id
    if asked.index and not base.index and base.data_schema.kind == "table":  # `latentry index` may have one
        from ..index.additions import Addition

        id = Addition(first).id if (first := store.index_files(base).addition(1)) else None
    return settings | asked.filter_unset({"id": id}), base


def _column_settings(asked: Recipe, base: Recipe) -> dict[str, Any]:
    """The base's settings for columns, less those for a column that `asked` gives another use."""
    used, ignored = set(map(column_key, [*asked.label, *asked.kind])), set(map(column_key, asked.ignore))
    return {field: getattr(base, field) for field in MODEL_SETTINGS} | {
        "label": [name for name in base.label if column_key(name) not in ignored],
        "ignore": [name for name in base.ignore if column_key(name) not in used],
    }


def _rule_settings(asked: Recipe, base: Recipe) -> dict[str, Any]:
    """The base's `rule` and `no_rule`, less the texts that `asked` gives to the other of the two."""
    reversed_texts = {"rule": _keys(asked.no_rule), "no_rule": _keys(asked.rule)}
    return {
        field: [Inherited(text) for text in getattr(base, field) if not _keys([text]) & reversed_texts[field]]
        for field in reversed_texts
    }


def _keys(texts: list[str]) -> set[str]:
    return {column_key(text).replace(" ", "") for text in texts}


def _inherited_options(asked: Recipe, base: Manifest) -> dict[str, Any]:
    """The base's options that `asked` does not give. A size that the first fit decided beats an "auto"."""
    given = check_method(base.method, asked.options)
    uses_source = catalogue()["methods"][base.method]["uses_source"]
    from_source = _SET_BY_SOURCE.get(uses_source, ()) if asked.source or base.recipe.source else ()

    def is_kept(option: str) -> bool:
        is_left_to_fit = given.get(option) == "auto" or isinstance(given.get(option), float)
        return option not in given or (
            is_left_to_fit and option in _SIZE_OPTIONS and option not in from_source
        )

    # Text needs a far longer code, and callers start over anyway. Only a first fit shows what was asked for.
    asked_first = base.recipe.options if base.parent is None else {}
    sizes = set(_SIZE_OPTIONS).difference(asked_first) if _changes_text(asked, base) else ()
    kept = (option for option in base.options if is_kept(option) and option not in sizes)
    return {option: "auto" if option in from_source else base.options[option] for option in kept}


def _changes_text(asked: Recipe, base: Manifest) -> bool:
    """Whether a column becomes text, or stops being that."""
    schema = base.data_schema
    before = {column_key(schema.names[at]) for at in schema.text_at} if schema.kind == "table" else set()
    kinds = {column_key(name): kind for name, kind in asked.kind.items()}
    kinds |= dict.fromkeys(map(column_key, [*asked.ignore, *asked.label]))
    return any((kind == "text") != (name in before) for name, kind in kinds.items())


def _catalogue_entry(recipe: Recipe) -> dict[str, Any]:
    return catalogue()["methods"][recipe.method]


def _check_recipe(recipe: Recipe, source_hint: str) -> None:
    method, entry = recipe.method, _catalogue_entry(recipe)
    name_a_source = f"The method '{method}' learns from a stored model; name one {source_hint}."
    if recipe.source is None and entry["needs_source"]:
        raise InvalidOption(name_a_source)
    if recipe.source is None and entry["uses_source"] == "as teacher" and not recipe.label:
        raise InvalidOption(
            f"{name_a_source} For a surrogate of a table's outputs, name their columns with --label."
        )
    if "table" not in entry["data"]:
        recipe.refuse_rules(f"the method '{method}'")
    if "privileged" in entry["options"]["properties"]:
        _check_privileged(recipe)
    if recipe.source is not None and entry["uses_source"] == "never":
        able = [name for name, other in catalogue()["methods"].items() if other["uses_source"] != "never"]
        is_backbone = "/" in recipe.source
        fix = "pass --method pretrained" if is_backbone else f"leave it out, or use {', '.join(able)}"
        raise InvalidOption(f"The method '{method}' takes no --from; {fix}.")


def _check_privileged(recipe: Recipe) -> None:
    if not (columns := privileged_columns(recipe.options)):
        raise InvalidOption(
            f"The method '{recipe.method}' needs columns that only its teacher sees; name them with "
            "--set privileged=COL,COL."
        )
    for column in set(columns) & set(recipe.label):
        raise InvalidOption(f"{quoted(column)} is both the label and privileged; leave it out of privileged.")


def _find_source(store: Store, recipe: Recipe, inherited_from: Manifest | None) -> tuple[Manifest, bool]:
    """The model that --from names, or else the version that holds a copy of it, and whether it is that.

    A retrain follows its source's promoted version, and does without one that has been deleted.
    """
    name = recipe.source or ""
    if "/" in name:
        raise InvalidOption(
            f"{quoted(name)} is not a stored model; first store it with --method pretrained, "
            "and then give the name that you chose."
        )
    holder = None if _catalogue_entry(recipe)["uses_source"] == "as teacher" else inherited_from
    if holder and name == holder.name:
        return holder, True  # a model must not be made from itself
    try:
        return store.manifest(name), False
    except NotFound as error:
        if holder:
            return holder, True
        if inherited_from is None:
            raise
        raise NotFound(
            f"The teacher {quoted(name)} is no longer stored; name another with --from."
        ) from error


def _keeps_categories(schema: Schema, base: Schema) -> bool:
    if schema.kind != "table" or base.kind != "table":
        return True
    pairs = (
        pair for pair in zip(schema.columns, base.columns, strict=True) if pair[0].name not in schema.withheld
    )
    return all(own.values[: len(old.values)] == old.values for own, old in pairs)
