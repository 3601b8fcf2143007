"""Reading a run's data with the columns and settings that it inherits."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...api.errors import BadRequest, BrokenBundle, InvalidInput, InvalidOption, quoted
from ...api.names import column_key
from ...data.files.source import Source, resolve_path
from ...data.readers.dataset import Dataset
from ...data.readers.options import FILE_SETTINGS, MODEL_SETTINGS, ReadOptions
from ...data.readers.tables.infer_column import with_statistics
from ...data.readers.tables.inherited_formats import InheritedFormats, RetrainOptions
from ...data.readers.training_set import load_dataset
from ...data.schema import Column
from ..catalogue import catalogue
from ..held_out import held_out_labels
from ..manifest import Manifest
from ..recipe import Recipe, privileged_columns
from ..store import Store
from .layout import FileLayout, LayoutSearch, column_names

_FORMAT_SETTINGS = ("decimal", "date_order")


class TrainingData(NamedTuple):
    """The rows of a run, and how they were read."""

    dataset: Dataset
    recipe: Recipe  # to store, with the file settings that the next retrain may inherit
    options: ReadOptions  # those that this file was read with


def read_training_data(
    data: Any, recipe: Recipe, base: Manifest | None, source: Manifest | None, store: Store | None = None
) -> TrainingData:
    """Read `data` with the columns of `source`, or of `base`, or else with its own.

    `recipe` is a plan's. `store` has the held-out labels of `base`, whose sizes can settle a decimal mark.
    """
    data = resolve_path(data)
    recipe = _without_id(recipe, data)
    if base or source:
        labels = _numeric_labels(store, base) if store and base else []
        read = _InheritingReader(data, recipe, base, source, labels).read()
    else:
        options = recipe.model_copy(update={"label": _label_columns(recipe)})
        read = TrainingData(load_dataset(data, options), recipe, options)
    if recipe.id in read.dataset.labels and recipe.id not in recipe.label:
        ids = read.dataset.labels.pop(recipe.id)  # an .npz's other arrays are all taken for labels
        read.dataset.origin = replace(read.dataset.origin, id_name=recipe.id, ids=ids)
    takes, kind = catalogue()["methods"][recipe.method]["data"], read.dataset.schema.kind
    if kind not in takes:
        raise InvalidOption(
            f"The method '{recipe.method}' cannot learn from {kind.removesuffix('s')}s; use "
            f"another, or give it {takes[0].removesuffix('s')}s."
        )
    if kind != "table":
        recipe.refuse_rules(f"{kind.removesuffix('s')}s")
    _check_labels(read.dataset, recipe, base)
    return read


def _without_id(recipe: Recipe, data: Any) -> Recipe:
    """`recipe` with a table's column of ids among those that it ignores."""
    has_columns = data.format not in ("folder", "image", "npy", "npz") if isinstance(data, Source) else True
    if not recipe.id or not has_columns or recipe.rating_columns is not None:
        return recipe
    is_no_input = recipe.id in (*recipe.ignore, *_label_columns(recipe))
    return recipe if is_no_input else recipe.model_copy(update={"ignore": [*recipe.ignore, recipe.id]})


def schema_version(recipe: Recipe, base: Manifest | None, source: Manifest | None) -> Manifest | None:
    """The version whose columns a run keeps. None if they are inferred from its data."""
    return source or (base if base and not _changes_columns(recipe, base) else None)


def match_columns(wanted: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """Each of `wanted` that is among `names`, whatever its case and word breaks, with its name there."""
    alike: defaultdict[str, set[str]] = defaultdict(set)
    for name in names:
        alike[column_key(name)].add(name)
    found = {name: {name} & alike[column_key(name)] or alike[column_key(name)] for name in wanted}
    return {name: min(same) for name, same in found.items() if len(same) == 1}


def _numeric_labels(store: Store, base: Manifest) -> list[Column]:
    """The labels of `base` that are numbers, with their held-out means. Its schema has only their names."""
    columns = []
    with suppress(BrokenBundle):  # as for the teacher inside a student, whose own bundle may be gone
        for name, cells in held_out_labels(store, base).items():
            if numbers := [cell for cell in cells if type(cell) in (int, float)]:
                kind = "number" if np.mod(numbers, 1).any() else "integer"
                columns.append(Column(name=name, kind=kind, typical=float(np.mean(numbers))))
    return columns


class _InheritingReader:
    """Reads the data of a run that builds on a `base`, a `source` or both. The base's settings come first."""

    def __init__(
        self, data: Any, recipe: Recipe, base: Manifest | None, source: Manifest | None, labels: list[Column]
    ) -> None:
        self.data, self.recipe, self.source, self.labels = data, recipe, source, labels
        versions = [version for version in (base, source) if version]
        self.nearest, self.columns_of = versions[0], schema_version(recipe, base, source)
        self.file_settings: dict[str, Any] = {}
        for version in reversed(versions):
            self.file_settings |= recipe.filter_unset(version.recipe.model_dump(include={*FILE_SETTINGS}))
        # A derived model's file is read as its source's was, but need not have its labels.
        of_source = source.recipe.model_dump(include={*MODEL_SETTINGS} - {"label"}) if source else {}
        self.settings: dict[str, Any] = (
            recipe.model_dump(include={*ReadOptions.model_fields})
            | recipe.filter_unset(of_source)
            | {"label": _label_columns(recipe)}
        )
        # The columns that were named for an earlier file need not be in this one.
        recipes = (version.recipe for version in versions)
        named = {name for own in recipes for name in (*own.label, *own.ignore, *own.kind)}
        self.optional = named - {recipe.options.get("condition"), *privileged_columns(recipe.options)}

    def read(self) -> TrainingData:
        """Find the table, read it, and note what was inherited."""
        model = self.nearest.reference
        layout = {name: value for name, value in self.file_settings.items() if name not in _FORMAT_SETTINGS}
        search = LayoutSearch(self.data, ReadOptions(**self.settings), layout, self.nearest.data_schema)
        try:
            dataset, formats = search.read(self._load)
        except BadRequest as error:
            raise self._with_context(error, search.notes(model)) from error
        options = ReadOptions(**self.settings | search.used)
        dataset.notes += [*search.notes(model), *formats.notes(model), *self._column_notes(dataset, options)]
        # A table's last line is of no use for the next file, unless this one too had a second table.
        stored = self.file_settings | {"last_line": self.recipe.last_line} | search.used | formats.changes()
        return TrainingData(dataset, self.recipe.model_copy(update=stored), options)

    def _load(self, layout: FileLayout) -> tuple[Dataset, InheritedFormats]:
        """Read the file under one layout, matching the settings' column names loosely if need be."""
        settings = self.settings | layout
        try:
            return self._load_as(settings, {})
        except InvalidOption:  # a named column may be written otherwise, or absent
            names = column_names(self.data, ReadOptions(**settings), self.nearest.data_schema)
        named = [*settings["label"], *settings["ignore"], *settings["kind"]]
        in_file = {name: name for name in named if name not in self.optional} | match_columns(named, names)
        renamed = {
            "label": [in_file[name] for name in settings["label"] if name in in_file],
            "ignore": [in_file[name] for name in settings["ignore"] if name in in_file],
            "kind": {in_file[name]: kind for name, kind in settings["kind"].items() if name in in_file},
        }
        return self._load_as(settings | renamed, {own: name for name, own in in_file.items()})

    def _load_as(self, settings: dict[str, Any], names: dict[str, str]) -> tuple[Dataset, InheritedFormats]:
        """`names` has the model's name for a label that the file names otherwise."""
        inherited = {field: self.file_settings.get(field) for field in _FORMAT_SETTINGS}
        formats = InheritedFormats(self.nearest.data_schema, self.labels, inherited)
        options = RetrainOptions(**settings, inherited=formats, roles=self.recipe.rating_columns)
        schema = self.columns_of and self.columns_of.data_schema
        if schema and schema.kind == "table":
            labels = [name for name in schema.labels if not match_columns([name], self.recipe.ignore)]
            schema = schema.model_copy(update={"labels": labels})
        dataset = load_dataset(self.data, options, schema, grow=self.source is None)
        labels = {names.get(name, name): cells for name, cells in dataset.labels.items()}
        if (own := dataset.schema).kind == "table":
            changes: dict[str, Any] = {"labels": [names.get(name, name) for name in own.labels]}
            if schema:  # the typical values are this file's, as the shares of missing values are
                changes["columns"] = [
                    column if column.values or np.isnan(cells).all() else with_statistics(column, cells)
                    for column, cells in zip(own.columns, dataset.values.T, strict=False)
                ]
            own = own.model_copy(update=changes)
        return replace(dataset, schema=own, labels=labels), formats

    def _with_context(self, error: BadRequest, notes: list[str]) -> BadRequest:
        """`error`, with the version whose columns the data had to fit, and the settings that were taken."""
        message = str(error)
        if isinstance(error, InvalidInput) and self.source:
            message = f"The data does not fit {self.source.reference}, the model of --from. {message}"
        elif isinstance(error, InvalidInput) and self.columns_of:
            fix = f"or pass --fresh if the data is not meant to fit {self.columns_of.reference}"
            message = f"{message.rstrip('.?')}; {fix}."
        return type(error)(" ".join([message, *notes]))

    def _column_notes(self, dataset: Dataset, options: ReadOptions) -> list[str]:
        model = self.nearest.reference
        absent = [name for name in self.recipe.label if name not in dataset.labels]
        notes = [f"The label {quoted(name)} of {model} is not in this file." for name in absent]
        if options.na and options.na == self.nearest.recipe.na:
            notes.append(f"Read {', '.join(map(quoted, options.na))} as a gap, as for {model}.")
        if self.columns_of and (added := [name for name in self.recipe.ignore if name not in self.optional]):
            found = match_columns(added, column_names(self.data, options, self.columns_of.data_schema))
            notes += [f"There is no column {quoted(name)} to ignore." for name in added if name not in found]
        return notes


def _label_columns(recipe: Recipe) -> list[str]:
    """The labels, a generator's condition and the privileged columns: all that is read but is no input."""
    others = [recipe.options.get("condition"), *privileged_columns(recipe.options)]
    return list(dict.fromkeys([*recipe.label, *filter(None, others)]))


def _changes_columns(recipe: Recipe, base: Manifest) -> bool:
    """Whether the recipe asks for columns or images that the base's schema cannot give."""
    schema = base.data_schema
    if schema.kind == "ratings" or recipe.rating_columns is not None:
        return schema.kind != "ratings" or recipe.rating_columns is None
    if schema.kind == "image":
        return recipe.image_size != base.recipe.image_size
    if match_columns(recipe.kind, schema.withheld):
        return True
    kinds = {column.name: column.kind for column in schema.columns}
    others = {*schema.labels, *(column.name for column in schema.left_out)}
    removed = (name for name in (*_label_columns(recipe), *recipe.ignore) if name not in others)
    changed = {name: kind for name, kind in recipe.kind.items() if base.recipe.kind.get(name) != kind}
    inputs = match_columns(changed, kinds)
    has_new_kind = any(kinds.get(inputs.get(name, name)) != kind for name, kind in changed.items())
    return has_new_kind or bool(match_columns(removed, kinds))


def _check_labels(dataset: Dataset, recipe: Recipe, base: Manifest | None) -> None:
    """Refuse data without a label that is to be predicted. One that only scores may be absent."""
    entry = catalogue()["methods"][recipe.method]
    is_surrogate = entry["uses_source"] == "as teacher" and recipe.source is None
    predicted = base and base.targets and not recipe.source and base.options == recipe.options
    absent = [name for name in recipe.label if name not in dataset.labels]
    if absent and (entry["uses_labels"] == "always" or is_surrogate or predicted):
        raise InvalidOption(
            f"The data lacks the label {quoted(absent[0])}, which the model predicts; add it."
        )
