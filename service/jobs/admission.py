"""Refuses at submission a job that is sure to fail, from what the store already knows."""

from collections.abc import Collection, Mapping
from typing import Any

from ...api.errors import AmbiguousFile, InvalidOption, quoted, suggest
from ...models.backbones import check_backbone
from ...models.catalogue import catalogue, check_method
from ...models.datasets import Datasets
from ...models.jobs import JobRequest, Ledger
from ...models.readers import ReadOptions
from ...models.store import Store

_LAYOUT = {"sheet", "header_line", "encoding"}  # with these, a file may have other columns than it showed


def admit(request: JobRequest, store: Store, backbones: Collection[str] = ()) -> None:
    name = request.model
    store.shelf(name).check_changeable()
    dataset = Datasets(store).describe(request.dataset)
    if request.source:
        store.manifest(request.source)
    has_past = store.promotion(name).version is not None or Ledger(store).is_training(name)
    if has_past and not request.fresh:  # what it inherits is known only when its turn comes
        check_method(request.method, request.options)
        if "backbone" in request.options:  # one that it inherits is checked by the job itself
            check_backbone(request.method, request.options, backbones)
        return

    method = request.method or catalogue()["default"]
    check_method(method, request.options)
    check_backbone(method, request.options, backbones)
    if request.source is None:
        entry = catalogue()["methods"][method]
        if entry["needs_source"] or (entry["uses_source"] == "as teacher" and not request.label):
            raise InvalidOption(f"The method '{method}' learns from a stored model; name one in 'from'.")
        _check_reading(request, dataset)
        if entry["uses_labels"] == "always" and not _may_have_labels(request, dataset):
            raise InvalidOption(f"The method '{method}' learns from labels; name their column in 'label'.")


def _may_have_labels(request: JobRequest, dataset: Mapping[str, Any]) -> bool:
    return bool(request.label or request.options.get("condition") or dataset["problem"] or dataset["labels"])


def _check_reading(request: JobRequest, dataset: Mapping[str, Any]) -> None:
    given = request.model_fields_set & ReadOptions.model_fields.keys()
    # The upload was read as a plain table, where ids such as 0345 and 034X make a column of faulty numbers.
    if dataset["problem"] and not given and request.rating_columns is None:
        raise AmbiguousFile(dataset["problem"])
    if dataset["columns"] and not given & _LAYOUT:
        for column in (*request.label, *request.ignore, *request.kind):
            if column not in dataset["columns"]:
                raise InvalidOption(
                    f"The data set has no column {quoted(column)}; {suggest(column, dataset['columns'])}"
                )
