"""A run's data, read with the columns and settings that it inherits."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import orjson

from ...api.errors import BadRequest, BrokenBundle, InvalidInput, InvalidOption, quoted
from ...api.names import folded
from ...data.files.source import Source
from ...data.readers.dataset import Dataset
from ...data.readers.options import ReadOptions
from ...data.readers.tables.infer_table import summarised
from ...data.readers.tables.inherited_formats import EarlierSpelling, RetrainOptions
from ...data.readers.training_set import load_dataset
from ...data.schema import Column
from ..catalogue import catalogue
from ..manifest import HELD_OUT_LABELS, Manifest
from ..recipe import Recipe, privileged_columns
from ..store import Store
from .inheritance import FILE_SETTINGS, MODEL_SETTINGS, unset_in
from .layout import Layout, LayoutSearch, column_names

_SPELLING = ("decimal", "date_order")


class TrainingData(NamedTuple):
    """The rows of a run, and how they were read."""

    dataset: Dataset
    recipe: Recipe  # to store: with the settings that may settle the next file
    options: ReadOptions  # that found the table in this file


def read_training_data(
    data: Any, recipe: Recipe, base: Manifest | None, source: Manifest | None, labels: Sequence[Column] = ()
) -> TrainingData:
    """`data` with the columns of `source`, or of `base`, or else with its own.

    `recipe` is a plan's, and `labels` are the `numeric_labels` of `base`.
    """
    data = Source.from_path(data) if isinstance(data, str | PathLike) else data
    if base or source:
        read = _Rereading(data, recipe, base, source, labels).read()
    else:
        options = recipe.model_copy(update={"label": _non_inputs(recipe)})
        read = TrainingData(load_dataset(data, options), recipe, options)
    takes, kind = catalogue()["methods"][recipe.method]["data"], read.dataset.schema.kind
    if kind not in takes:
        raise InvalidOption(
            f"The method '{recipe.method}' cannot learn from {kind.removesuffix('s')}s; use "
            f"another, or give it {takes[0].removesuffix('s')}s."
        )
    _check_labels(read.dataset, recipe, base)
    return read


def schema_version(recipe: Recipe, base: Manifest | None, source: Manifest | None) -> Manifest | None:
    """The version whose columns a run keeps. None if they are inferred from its data."""
    return source or (base if base and not _changes_columns(recipe, base) else None)


def match_columns(wanted: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """Each of `wanted` that is among `names`, whatever its case and word breaks, with its spelling there."""
    alike: defaultdict[str, set[str]] = defaultdict(set)
    for name in names:
        alike[folded(name)].add(name)
    found = ((name, alike[folded(name)]) for name in wanted)
    return {
        name: name if name in same else min(same) for name, same in found if name in same or len(same) == 1
    }


def numeric_labels(store: Store, base: Manifest | None) -> list[Column]:
    """The labels of `base` that are numbers, with their held-out means. Its schema has only their names."""
    held_out: dict[str, list[Any]] = {}
    if base and HELD_OUT_LABELS in base.checksums:
        with suppress(BrokenBundle):  # as for the teacher inside a student, whose own bundle may be gone
            held_out = orjson.loads(store.read(base, HELD_OUT_LABELS))
    numbers = {
        name: [cell for cell in cells if type(cell) in (int, float)] for name, cells in held_out.items()
    }
    return [
        Column(
            name=name, kind="number" if np.mod(cells, 1).any() else "integer", typical=float(np.mean(cells))
        )
        for name, cells in numbers.items()
        if cells
    ]


class _Rereading:
    """The read of a run that builds on a `base`, a `source`, or both. The base's settings come first."""

    def __init__(
        self,
        data: Any,
        recipe: Recipe,
        base: Manifest | None,
        source: Manifest | None,
        labels: Sequence[Column],
    ) -> None:
        self.labels = labels
        earlier = [version for version in (base, source) if version]
        self.data, self.recipe, self.first, self.source = data, recipe, earlier[0], source
        self.kept = schema_version(recipe, base, source)
        self.carried: dict[str, Any] = {}
        for version in reversed(earlier):
            self.carried |= unset_in(recipe, version.recipe.model_dump(include={*FILE_SETTINGS}))
        # A derived model's file is read as its source's was, but need not have its labels.
        of_source = source.recipe.model_dump(include={*MODEL_SETTINGS} - {"label"}) if source else {}
        self.settings: dict[str, Any] = (
            recipe.model_dump(include={*ReadOptions.model_fields})
            | unset_in(recipe, of_source)
            | {"label": _non_inputs(recipe)}
        )
        # The columns that were named for an earlier file need not be in this one.
        named = (
            name for own in earlier for name in (*own.recipe.label, *own.recipe.ignore, *own.recipe.kind)
        )
        self.optional = set(named) - {recipe.options.get("condition"), *privileged_columns(recipe.options)}

    def read(self) -> TrainingData:
        layout = {field: value for field, value in self.carried.items() if field not in _SPELLING}
        search = LayoutSearch(self.data, ReadOptions(**self.settings), layout, self.first.data_schema)
        try:
            dataset, spelling = search.read(self._load)
        except BadRequest as error:
            raise self._explained(error, search.notes(self.first.reference)) from error
        options = ReadOptions(**self.settings | search.used)
        model = self.first.reference
        dataset.notes += [*search.notes(model), *spelling.notes(model), *self._column_notes(dataset, options)]
        # A table's last line is of no use for the next file, unless this one too had a second table.
        stored = self.carried | {"last_line": self.recipe.last_line} | search.used | spelling.changes()
        return TrainingData(dataset, self.recipe.model_copy(update=stored), options)

    def _load(self, layout: Layout) -> tuple[Dataset, EarlierSpelling]:
        settings = self.settings | layout
        try:
            return self._load_as(settings, {})
        except InvalidOption:  # a named column may be spelled otherwise, or absent
            names = column_names(self.data, ReadOptions(**settings), self.first.data_schema)
        named = [*settings["label"], *settings["ignore"], *settings["kind"]]
        in_file = {name: name for name in named if name not in self.optional} | match_columns(named, names)
        renamed = {
            "label": [in_file[name] for name in settings["label"] if name in in_file],
            "ignore": [in_file[name] for name in settings["ignore"] if name in in_file],
            "kind": {in_file[name]: kind for name, kind in settings["kind"].items() if name in in_file},
        }
        return self._load_as(settings | renamed, {spelled: name for name, spelled in in_file.items()})

    def _load_as(self, settings: dict[str, Any], names: dict[str, str]) -> tuple[Dataset, EarlierSpelling]:
        """`names` has the model's name for a label that the file spells otherwise."""
        spelling = EarlierSpelling(self.first.data_schema, self.labels, *map(self.carried.get, _SPELLING))
        options = RetrainOptions(**settings, spelling=spelling, roles=self.recipe.rating_columns)
        schema = self.kept and self.kept.data_schema
        if schema and schema.kind == "table":
            labels = [name for name in schema.labels if not match_columns([name], self.recipe.ignore)]
            schema = schema.model_copy(update={"labels": labels})
        dataset = load_dataset(self.data, options, schema, grow=self.source is None)
        labels = {names.get(name, name): cells for name, cells in dataset.labels.items()}
        if (own := dataset.schema).kind == "table":
            changes: dict[str, Any] = {"labels": [names.get(name, name) for name in own.labels]}
            if schema:  # the typical values are this file's, as the shares of gaps are
                changes["columns"] = [
                    column if column.values or np.isnan(cells).all() else summarised(column, cells)
                    for column, cells in zip(own.columns, dataset.values.T, strict=True)
                ]
            own = own.model_copy(update=changes)
        return replace(dataset, schema=own, labels=labels), spelling

    def _explained(self, error: BadRequest, notes: list[str]) -> BadRequest:
        """`error`, with the version whose columns the data had to fit, and the settings that were taken."""
        message = str(error)
        if isinstance(error, InvalidInput) and self.source:
            message = f"The data does not fit {self.source.reference}, the model of --from. {message}"
        elif isinstance(error, InvalidInput) and self.kept:
            fix = f"or pass --fresh if the data is not meant to fit {self.kept.reference}"
            message = f"{message.rstrip('.?')}; {fix}."
        return type(error)(" ".join([message, *notes]))

    def _column_notes(self, dataset: Dataset, options: ReadOptions) -> list[str]:
        model = self.first.reference
        notes = [
            f"The label {quoted(name)} of {model} is not in this file."
            for name in self.recipe.label
            if name not in dataset.labels
        ]
        if options.na and options.na == self.first.recipe.na:
            notes.append(f"Read {', '.join(map(quoted, options.na))} as a gap, as for {model}.")
        if self.kept and (added := [name for name in self.recipe.ignore if name not in self.optional]):
            found = match_columns(added, column_names(self.data, options, self.kept.data_schema))
            notes += [f"There is no column {quoted(name)} to ignore." for name in added if name not in found]
        return notes


def _non_inputs(recipe: Recipe) -> list[str]:
    """A generator's condition and privileged columns are read as labels are, since they are no inputs."""
    others = [recipe.options.get("condition"), *privileged_columns(recipe.options)]
    return list(dict.fromkeys([*recipe.label, *filter(None, others)]))


def _changes_columns(recipe: Recipe, base: Manifest) -> bool:
    """Whether the recipe asks for columns or images that the base's schema cannot give."""
    schema = base.data_schema
    if schema.kind == "ratings" or recipe.rating_columns is not None:
        return schema.kind != "ratings" or recipe.rating_columns is None
    if schema.kind == "image":
        return recipe.image_size != base.recipe.image_size
    kinds = {column.name: column.kind for column in schema.columns}
    others = {*schema.labels, *(column.name for column in schema.left_out)}
    removed = (name for name in (*_non_inputs(recipe), *recipe.ignore) if name not in others)
    changed = {name: kind for name, kind in recipe.kind.items() if base.recipe.kind.get(name) != kind}
    inputs = match_columns(changed, kinds)
    return bool(match_columns(removed, kinds)) or any(
        kinds.get(inputs.get(name, name)) != kind for name, kind in changed.items()
    )


def _check_labels(dataset: Dataset, recipe: Recipe, base: Manifest | None) -> None:
    """An inherited label that only scores need not be in the data, but one that is to be predicted must."""
    entry = catalogue()["methods"][recipe.method]
    is_surrogate = entry["uses_source"] == "as teacher" and recipe.source is None
    predicted = base and base.targets and not recipe.source and base.options == recipe.options
    if entry["uses_labels"] == "always" or is_surrogate or predicted:
        for name in recipe.label:
            if name not in dataset.labels:
                raise InvalidOption(
                    f"The data lacks the label {quoted(name)}, which the model predicts; add it."
                )


kept_version = schema_version
