"""The plan of one training run."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from ...api.errors import Conflict, InvalidOption, NotFound, quoted
from ...data.schema import Schema, inputs_of
from ..backbones import check_backbone
from ..catalogue import catalogue, check_method
from ..manifest import TEACHER, Manifest
from ..recipe import Recipe, privileged_columns
from ..store import Store
from .inheritance import inherited_settings

if TYPE_CHECKING:
    from .reading import TrainingData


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
        """A path, an array or a data frame, read with the columns that the new version will have."""
        from .reading import numeric_labels, read_training_data

        labels = numeric_labels(self.store, self.base)
        return read_training_data(data, self.recipe, self.base, self.source, labels)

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
            and inputs_of(schema) == inputs_of(base.data_schema)
            and _keeps_categories(schema, base.data_schema)
        )


class Base(NamedTuple):
    """The models of its own name that a run builds on."""

    manifest: Manifest | None = None  # what it inherits from: a version, or the teacher inside one
    teacher: Manifest | None = None  # the teacher to retrain first, if the run distils it again


def find_base(store: Store, name: str, version: int | None, asked: Recipe) -> Base:
    """What a run on `name` builds on, given that name's `Store.base_version`."""
    if version is None or asked.fresh:
        return Base()
    manifest = store.manifest(f"{name}@{version}")
    if TEACHER in manifest.checksums:  # a student that took its teacher's name
        teacher = Manifest.parse(store.read(manifest, TEACHER), f"the teacher of {manifest.reference}")
        if asked.method in (None, "distill") and asked.source in (None, name):
            return Base(manifest, teacher)
        if asked.method == teacher.method != "distill":
            return Base(teacher)  # back to the large model, as its drop-in
    return Base(manifest)


def check_plan_unchanged(store: Store, name: str, planned_on: int, asked: Recipe) -> None:
    """Refuse a run that was planned on one version, if it would now inherit other settings or columns."""

    def inheritance(version: int | None) -> object:
        base = find_base(store, name, version, asked).manifest
        return base and (inherited_settings(asked, base), inputs_of(base.data_schema))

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
) -> Plan:
    """Complete `asked` from `base`, and refuse settings that cannot work on any data.

    `source` stands in for the stored model that --from names. If `backbones` are listed, `pretrained` takes
    no other.
    """
    base = None if asked.fresh else base
    inherited = inherited_settings(asked, base)
    method = asked.method or inherited.get("method") or catalogue()["default"]
    options = check_method(method, asked.options | inherited.get("options", {}))
    recipe = asked.model_copy(update=inherited | {"method": method, "options": options})
    _check(recipe)
    if backbones is not None:
        check_backbone(method, options, backbones)
    is_inside = False
    if source is None and recipe.source is not None:
        source, is_inside = _find_source(store, recipe, base if "source" in inherited else None)
    if source and source.data_schema.kind == "table" and _entry(recipe)["uses_labels"] == "always":
        for column in set(recipe.label) & set(source.data_schema.names):
            raise InvalidOption(
                f"The label {quoted(column)} is an input of {source.reference}, so callers would have to "
                f"send the answer; train that model again with --fresh --label {column}."
            )
    return Plan(recipe, inherited, base, source, is_inside, store)


def _entry(recipe: Recipe) -> dict[str, Any]:
    return catalogue()["methods"][recipe.method]


def _check(recipe: Recipe) -> None:
    method, entry = recipe.method, _entry(recipe)
    if recipe.source is None and entry["needs_source"]:
        raise InvalidOption(f"The method '{method}' learns from a stored model; name one with --from.")
    if recipe.source is None and entry["uses_source"] == "as teacher" and not recipe.label:
        raise InvalidOption(
            f"The method '{method}' learns from a stored model; name one with --from. For a surrogate of a "
            "table's outputs, name their columns with --label."
        )
    if "privileged" in entry["options"]["properties"]:
        _check_privileged(recipe)
    if recipe.source is not None and entry["uses_source"] == "never":
        able = [name for name, other in catalogue()["methods"].items() if other["uses_source"] != "never"]
        fix = (
            "pass --method pretrained" if "/" in recipe.source else f"leave it out, or use {', '.join(able)}"
        )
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
    holder = None if _entry(recipe)["uses_source"] == "as teacher" else inherited_from
    if holder and name == holder.name:
        return holder, True  # it must not now be made from itself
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


def _keeps_categories(schema: Schema, earlier: Schema) -> bool:
    if schema.kind != "table" or earlier.kind != "table":
        return True
    pairs = zip(schema.columns, earlier.columns, strict=True)
    return all(own.values[: len(old.values)] == old.values for own, old in pairs)
