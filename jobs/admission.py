"""Admission: refuses a job that is sure to fail when it is submitted, without reading its file."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from ..api.errors import AmbiguousFile, BrokenBundle, InvalidOption, quoted, suggest
from ..data.readers.options import ReadOptions
from ..models.catalogue import catalogue, check_backbone, check_method
from ..models.datasets import Datasets
from ..models.manifest import Manifest
from ..models.planning import find_base, plan_training
from ..models.recipe import Recipe
from ..models.store import Store
from ..models.store.job_index import JobRequest

_LAYOUT_OPTIONS = {"sheet", "header_line", "encoding"}  # these can change which columns a file has


def admit(request: JobRequest, store: Store, backbones: Collection[str] = ()) -> None:
    """Raise the error that the job would end with, if the store's records are enough to tell."""
    name = request.model
    store.repository(name).check_changeable()
    dataset = Datasets(store).describe(request.dataset)
    if request.source:
        store.manifest(request.source)
    if request.fresh or request.new or not store.jobs.unfinished_for(name):
        with suppress(BrokenBundle):  # a damaged version fails the job, unless it is restored by then
            base = find_base(store, name, None if request.new else store.base_version(name), request).manifest
            check_job(request, dataset, base, store, backbones)
            return
    # What it inherits is not known until it starts, so only its own settings are checked.
    check_method(request.method, request.options)
    if "backbone" in request.options:
        check_backbone(request.method, request.options, backbones)


def check_job(
    asked: Recipe, dataset: Mapping[str, Any], base: Manifest | None, store: Store, backbones: Collection[str]
) -> None:
    """Check a job's plan on `base`, and a first training's settings against its `dataset` record."""
    is_backbone_asked = base is None or "backbone" in asked.options  # the job checks one that it inherits
    allowed = backbones if is_backbone_asked else None
    method = plan_training(asked, base, store, backbones=allowed, source_hint="in 'from'").recipe.method
    if base is None and asked.source is None:
        _check_reading(asked, dataset)
        if catalogue()["methods"][method]["uses_labels"] == "always" and not _may_have_labels(asked, dataset):
            raise InvalidOption(f"The method '{method}' learns from labels; name their column in 'label'.")


def _may_have_labels(asked: Recipe, dataset: Mapping[str, Any]) -> bool:
    return bool(asked.label or asked.options.get("condition") or dataset["problem"] or dataset["labels"])


def _check_reading(asked: Recipe, dataset: Mapping[str, Any]) -> None:
    given = asked.model_fields_set & ReadOptions.model_fields.keys()
    # The upload was read as a plain table, where ids such as 0345 and 034X make a column of faulty numbers.
    if dataset["problem"] and not given and asked.rating_columns is None:
        raise AmbiguousFile(dataset["problem"])
    if dataset["columns"] and not given & _LAYOUT_OPTIONS:
        for column in (*asked.label, *asked.ignore, *asked.kind, *filter(None, [asked.id])):
            if column not in dataset["columns"]:
                raise InvalidOption(
                    f"The data set has no column {quoted(column)}; {suggest(column, dataset['columns'])}"
                )
