"""A job's plan, with its file read as the job would read it. The child process in `inspection` runs this."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..api.errors import BadRequest, LatentryError, Unavailable
from ..data.files.source import Source
from ..data.readers import Dataset, ReadOptions, load_dataset
from ..data.schema import Column, TableSchema
from ..models.catalogue import catalogue
from ..models.datasets import Datasets
from ..models.manifest import Manifest
from ..models.planning import Plan, base_of, plan_training
from ..models.planning.inheritance import inherited_settings
from ..models.planning.layout import column_names
from ..models.planning.reading import kept_version, match_columns
from ..models.recipe import Recipe
from ..models.store import Store
from . import JobIndex
from .admission import check_job
from .index import name_taken
from .plans import BaseVersion, JobPlan, PlannedColumn, PlanRequest

_WITHOUT_METHOD = {"method": None, "options": {}, "source": None}


def preview(path: Path, request: PlanRequest, store: Store, backbones: Collection[str]) -> JobPlan:
    """The plan of `request` on the file at `path`. What would stop the job is its `problem`."""
    name, shown = request.model or "", JobPlan()
    asked = Recipe.parse(request.model_dump(exclude_unset=True, include={*Recipe.model_fields}))
    version = store.base_version(name) if name else None
    if name and request.new and JobIndex(store).is_taken(name):
        shown.problem, version = str(name_taken(name)), None
    elif name and not asked.fresh and JobIndex(store).unfinished_for(name):
        shown.notes.append(
            f"Another job for {name} has not ended. If its version is promoted, or is the only one, this "
            "job inherits from that version instead, or fails if the console sent it and its plan changes."
        )
    base, teacher = base_of(store, name, version, asked)
    if base:
        _describe_base(shown, store, store.manifest(f"{name}@{version}"))
    try:
        check_job(asked, Datasets(store).describe(request.dataset), base, store, backbones)
        plan = plan_training(asked, base, store, backbones=backbones)
    except Unavailable:
        raise
    except LatentryError as error:
        shown.problem = shown.problem or str(error)
        plan = _nearest_plan(asked, base, store)
    shown.settings = plan.recipe.model_dump(mode="json")
    shown.inherited = {
        "from" if field == "source" else field: value for field, value in plan.inherited.items()
    }
    if teacher:
        shown.notes.append(f"The teacher, {teacher.method}, is retrained first, and then distilled again.")
    # A student is distilled on the rows that its teacher has just been retrained on.
    reader = plan_training(asked.model_copy(update=_WITHOUT_METHOD), teacher, store) if teacher else plan
    dataset = _describe_data(shown, reader, Source.from_path(path))
    if shown.columns_of and reader.source is None:
        shown.columns_of = f"{name}@{version}"  # also where they are those of the teacher inside it
    if dataset:
        takes_the_name = plan.recipe.method == "distill" and plan.source and plan.source.name == name
        shown.drop_in = base and (bool(takes_the_name) or plan.is_drop_in(dataset.schema))
    return shown


def _describe_base(shown: JobPlan, store: Store, base: Manifest) -> None:
    shown.base = BaseVersion(
        version=base.version,
        created=base.created,
        promoted=store.promotion(base.name).version == base.version,
        method=base.method,
        promote=base.recipe.promote,
    )
    teacher = base_of(store, base.name, base.version, Recipe()).teacher
    for own in filter(None, (teacher, base)):
        inherited = inherited_settings(Recipe(method=own.method), own)
        shown.inherited_by_method[own.method] = {
            "options": inherited["options"],
            "from": inherited.get("source"),
        }


def _nearest_plan(asked: Recipe, base: Manifest | None, store: Store) -> Plan:
    """A plan without the settings that are refused, by which the file can still be described."""
    for without in ({}, {"options": {}}, _WITHOUT_METHOD):
        with suppress(LatentryError):
            return plan_training(asked.model_copy(update=without), base, store)
    return plan_training(
        asked.model_copy(update=_WITHOUT_METHOD | {"method": catalogue()["default"]}), None, store
    )


def _describe_data(shown: JobPlan, plan: Plan, file: Source) -> Dataset | None:
    """Fill in the rows, columns and notes. None if the job could not read the file."""
    kept = kept_version(plan.recipe, plan.base, plan.source)
    shown.columns_of = kept and kept.reference
    earlier = kept.data_schema if kept and kept.data_schema.kind == "table" else None
    try:
        dataset, _, options = plan.read(file)
    except BadRequest as error:
        shown.problem = shown.problem or str(error)
        if earlier:
            shown.columns = _columns_of_unfit(file, plan.recipe, earlier)
        return None
    schema = dataset.schema
    shown.rows, shown.labels = len(dataset.values), list(dataset.labels)
    shown.data_schema = schema.model_dump(mode="json")
    shown.notes += dataset.notes
    if schema.kind == "table":
        labels = list(dict.fromkeys([*dataset.labels, *plan.recipe.label]))
        names = column_names(file, options, earlier)
        by_position = len(match_columns(schema.names, names)) < schema.width  # a file with no header
        names = schema.names if by_position else names
        beside = dataset.labels.keys() - match_columns(dataset.labels, names)  # an .npz's other arrays
        names = [*names, *beside]
        held = dict(zip(schema.names, map(_held, schema.columns, dataset.values.T), strict=True))
        shown.columns = list(_columns(schema, labels, names, held, earlier))
    return dataset


def _columns_of_unfit(file: Source, recipe: Recipe, earlier: TableSchema) -> list[PlannedColumn]:
    """The earlier version's columns beside what the file holds when it is read by itself."""
    options = ReadOptions(
        **recipe.model_dump(include={*ReadOptions.model_fields} - {"label", "ignore", "kind"})
    )
    if not (names := column_names(file, options, earlier)):
        return []
    held: dict[str, Any] = {}
    with suppress(BadRequest):
        if (schema := load_dataset(file, options).schema).kind == "table":
            columns = {column.name: column for column in schema.columns}
            held = {name: columns.get(own) for name, own in match_columns(earlier.names, names).items()}
    return list(_columns(earlier, recipe.label, names, held, earlier))


def _held(column: Column, cells: np.ndarray) -> Column:
    """`column` with only the categories that its encoded `cells` have."""
    if column.kind != "category":
        return column
    present = np.unique(cells[cells >= 0]).astype(int).tolist()
    return column.model_copy(update={"values": [column.values[at] for at in present], "typical": 0.0})


def _columns(
    schema: TableSchema,
    labels: list[str],
    names: list[str],
    held: dict[str, Column],
    earlier: TableSchema | None,
) -> Iterator[PlannedColumn]:
    """The inputs, the labels, the columns left out, and then the others among the file's `names`."""
    before = {column.name: column for column in earlier.columns} if earlier else {}
    reasons = {column.name: column.reason for column in schema.left_out}
    uses: dict[str, Any] = dict.fromkeys(schema.names, "input") | dict.fromkeys(labels, "label")
    uses |= {name: "ignore" for name in reasons if name not in uses}
    in_file = match_columns(uses, names)
    for name, use in uses.items():
        yield PlannedColumn(
            name=name,
            use=use,
            in_file=in_file.get(name),
            reason=reasons.get(name) if use == "ignore" else None,
            file=held.get(name),
            earlier=before.get(name),
        )
    matched = {*in_file.values(), *uses}
    for name in names if earlier else ():
        if name not in matched:
            yield PlannedColumn(name=name, use="ignore", in_file=name, reason="not a column of the model")
