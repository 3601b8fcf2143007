"""Previews a job: its plan, with its file read as the job would read it. It runs in `inspection`."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ..api.errors import BadRequest, LatentryError, Unavailable
from ..data.files.source import Source
from ..data.readers.dataset import Dataset
from ..data.readers.options import ReadOptions
from ..data.readers.training_set import load_dataset
from ..data.schema import Column, TableSchema
from ..models.datasets import Datasets
from ..models.index.rows import RowReader
from ..models.manifest import Manifest
from ..models.planning import Plan, find_base, inherited_index, plan_training
from ..models.planning.layout import column_names
from ..models.planning.plan import inherited_settings
from ..models.planning.reading import match_columns, schema_version
from ..models.recipe import Recipe
from ..models.store import Store
from ..models.store.job_index import name_taken
from .admission import check_job
from .plans import BaseVersion, JobPlan, PlannedColumn, PlanRequest

_WITHOUT_METHOD = {"method": None, "options": {}, "source": None}


def preview(file: Source, request: PlanRequest, store: Store, backbones: Collection[str]) -> JobPlan:
    """The plan of `request` on its `file`. Whatever would stop the job is its `problem`."""
    name, reply = request.model or "", JobPlan()
    asked = Recipe.parse(request.model_dump(exclude_unset=True, include={*Recipe.model_fields}))
    version = store.base_version(name) if name else None
    if name and request.new and store.jobs.is_taken(name):
        reply.problem, version = str(name_taken(name)), None
    elif name and not asked.fresh and store.jobs.unfinished_for(name):
        reply.notes.append(
            f"Another job for {name} has not ended. If its version is promoted, or is the only one, this "
            "job inherits from that version instead, or fails if the console sent it and its plan changes."
        )
    base, teacher = find_base(store, name, version, asked)
    of_index = inherited_index(asked, store, name, version)[0]
    asked = asked.model_copy(update=of_index)
    if base:
        _describe_base(reply, store, store.manifest(f"{name}@{version}"))
    try:
        check_job(asked, Datasets(store).describe(request.dataset), base, store, backbones)
        plan = plan_training(asked, base, store, backbones=backbones)
    except Unavailable:
        raise
    except LatentryError as error:
        reply.problem = reply.problem or str(error)
        plan = _nearest_plan(asked, base, store)
    reply.settings = plan.recipe.model_dump(mode="json")
    reply.inherited = of_index | {
        "from" if field == "source" else field: value for field, value in plan.inherited.items()
    }
    if teacher:
        reply.notes.append(f"The teacher, {teacher.method}, is retrained first, and then distilled again.")
    # A student is distilled on the rows that its teacher has just been retrained on.
    reader = plan_training(asked.model_copy(update=_WITHOUT_METHOD), teacher, store) if teacher else plan
    dataset = _describe_data(reply, reader, file)
    if reply.columns_of and reader.source is None:
        reply.columns_of = f"{name}@{version}"  # even if the columns are those of the teacher inside it
    if dataset:
        replaces_teacher = plan.recipe.method == "distill" and plan.source and plan.source.name == name
        reply.drop_in = base and (bool(replaces_teacher) or plan.is_drop_in(dataset.schema))
    return reply


def _describe_base(reply: JobPlan, store: Store, base: Manifest) -> None:
    reply.base = BaseVersion(
        version=base.version,
        created=base.created,
        promoted=store.promotion(base.name).version == base.version,
        method=base.method,
        promote=base.recipe.promote,
    )
    teacher = find_base(store, base.name, base.version, Recipe()).teacher
    for own in filter(None, (teacher, base)):
        inherited = inherited_settings(Recipe(method=own.method), own)
        reply.inherited_by_method[own.method] = {
            "options": inherited["options"],
            "from": inherited.get("source"),
        }


def _nearest_plan(asked: Recipe, base: Manifest | None, store: Store) -> Plan:
    """A plan without the settings that are refused, by which the file can still be described."""
    for without in ({}, {"options": {}}, _WITHOUT_METHOD):
        with suppress(LatentryError):
            return plan_training(asked.model_copy(update=without), base, store)
    return plan_training(asked.model_copy(update=_WITHOUT_METHOD), None, store)  # the default method


def _describe_data(reply: JobPlan, plan: Plan, file: Source) -> Dataset | None:
    """Fill in the rows, columns and notes. None if the job could not read the file."""
    kept = schema_version(plan.recipe, plan.base, plan.source)
    reply.columns_of = kept and kept.reference
    earlier = kept.data_schema if kept and kept.data_schema.kind == "table" else None
    try:
        dataset, _, options = plan.read(file)
        if plan.recipe.id:
            RowReader(file, dataset.schema, options, plan.recipe.id).check_ids()
    except BadRequest as error:
        reply.problem = reply.problem or str(error)
        if earlier:
            reply.columns = _mismatched_columns(file, plan.recipe, earlier)
        return None
    schema = dataset.schema
    reply.rows, reply.labels = len(dataset.values), list(dataset.labels)
    reply.data_schema = schema.model_dump(mode="json")
    reply.notes += dataset.notes
    if schema.kind == "table":
        labels = list(dict.fromkeys([*dataset.labels, *plan.recipe.label]))
        names = column_names(file, options, earlier)
        by_position = len(match_columns(schema.names, names)) < schema.width  # a file with no header
        names = schema.names if by_position else names
        extra = dataset.labels.keys() - match_columns(dataset.labels, names)  # an .npz's other arrays
        names = [*names, *extra]
        observed = dict(zip(schema.names, map(_as_observed, schema.columns, dataset.values.T), strict=True))
        reply.columns = list(_planned_columns(schema, labels, names, observed, earlier))
    return dataset


def _mismatched_columns(file: Source, recipe: Recipe, earlier: TableSchema) -> list[PlannedColumn]:
    """For a file that does not fit the `earlier` version: its columns, beside what the file holds."""
    format_fields = {*ReadOptions.model_fields} - {"label", "ignore", "kind"}
    options = ReadOptions(**recipe.model_dump(include=format_fields))
    if not (names := column_names(file, options, earlier)):
        return []
    observed: dict[str, Any] = {}
    with suppress(BadRequest):
        if (schema := load_dataset(file, options).schema).kind == "table":
            columns = {column.name: column for column in schema.columns}
            observed = {name: columns.get(own) for name, own in match_columns(earlier.names, names).items()}
    return list(_planned_columns(earlier, recipe.label, names, observed, earlier))


def _as_observed(column: Column, cells: np.ndarray) -> Column:
    """`column` with only the categories that occur in its encoded `cells`."""
    if column.kind != "category":
        return column
    present = np.unique(cells[cells >= 0]).astype(int).tolist()
    return column.model_copy(update={"values": [column.values[at] for at in present], "typical": 0.0})


def _planned_columns(
    schema: TableSchema,
    labels: list[str],
    names: list[str],
    observed: dict[str, Column],
    earlier: TableSchema | None,
) -> Iterator[PlannedColumn]:
    """The inputs, the labels, the columns left out, and then the others among the file's `names`."""
    before = {column.name: column for column in earlier.columns} if earlier else {}
    for name in earlier.withheld if earlier else ():
        before[name] = before[name].model_copy(update={"values": [], "typical": 0.0, "missing": 1.0})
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
            file=observed.get(name),
            earlier=before.get(name),
        )
    matched = {*in_file.values(), *uses}
    for name in names if earlier else ():
        if name not in matched:
            yield PlannedColumn(name=name, use="ignore", in_file=name, reason="not a column of the model")
