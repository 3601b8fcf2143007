"""The parts of a fit that only a table has: its rules and structure, and the default model's heads."""

from dataclasses import replace

import numpy as np
import torch

from ..api.kept_columns import own_names
from ..data.readers.dataset import Dataset
from ..data.schema.from_python import encode_column
from ..models.manifest import Condition, RuleSummary
from ..models.recipe import Recipe
from ..models.rule_listing import rule_lines
from .data.examples import Examples
from .features import DataKind, date_layout, root_kind
from .heads.budget import TrainingBudget
from .heads.labels import LabelSampler
from .heads.table import TableHeads
from .network import Network
from .progress import Progress
from .retrain.reference import Parent
from .structure.building import build_structure
from .structure.derived import DerivedColumns
from .structure.find import choose_rules
from .structure.structure import Structure
from .structure.text import describe
from .teacher import Teacher

_MAX_HEAD_ROWS = 60_000
_MIN_SOUND_SHARE = 0.5  # of the rows; with fewer that obey every rule, the heads learn from them all


def fit_structure(
    dataset: Dataset,
    recipe: Recipe,
    kind: DataKind,
    teacher: Teacher | None,
    parent: Parent | None,
    progress: Progress,
) -> tuple[Structure | None, tuple[RuleSummary, ...]]:
    """Find a table's rules, and print them. A student has its teacher's, unless it is given others."""
    schema = dataset.schema
    if schema.kind != "table":
        return None, ()
    values = dataset.values[:, : schema.width]
    structure = teacher.network.structure if teacher and not (recipe.rule or recipe.no_rule) else None
    if structure is None:
        rules = choose_rules(schema, values, recipe.rule, recipe.no_rule, dataset.holders)
        earlier, as_numbers = parent and parent.held_out, date_layout(kind) == "numbers"
        structure = build_structure(
            schema, rules, values, dataset.holders, earlier, dates_are_numbers=as_numbers
        )
    summaries = tuple(
        RuleSummary(
            text=describe(rule, schema),
            share=round(share, 6),
            columns=tuple(schema.names[at] for at in rule.columns),
        )
        for rule, share in zip(structure.rules, structure.shares(values), strict=True)
    )
    if summaries:
        title = "Rules, and the share of rows that obey each (drop one with --no-rule TEXT):"
        progress.note("\n  ".join([title, *rule_lines(summaries)]))
    return structure, summaries


def fit_label_sampler(
    network: Network,
    dataset: Dataset,
    rows: np.ndarray,
    examples: Examples,
    condition: Condition | None,
    budget: TrainingBudget,
) -> None:
    """Give a `network` that generates a table's rows the head that draws their labels.

    `examples` are the training `rows` of `dataset`.
    """
    schema = dataset.schema
    if schema.kind != "table" or not schema.label_columns or not network.method.decodes:
        return
    columns, labels = (
        schema.label_columns,
        own_names(dataset.labels, (each.name for each in schema.label_columns)),
    )
    cells = np.stack(
        [encode_column(each, dataset.labels[labels[each.name]][rows].tolist()) for each in columns], 1
    )
    holders = None if dataset.holders is None else dataset.holders[rows]
    sampler = LabelSampler(root_kind(network.method.kind), columns, cells, holders)
    for at, column in enumerate(columns):
        if condition and column.name == condition.column:
            sampler.condition_on(at, encode_column(column, list(condition.values)))
    sampler.fit(replace(examples, labels=torch.from_numpy(cells)), budget)
    network.label_sampler = sampler.eval()


def fit_table_heads(
    network: Network, examples: Examples, held_out: Examples, budget: TrainingBudget, teacher: Teacher | None
) -> None:
    """Give `network` its derived columns, and the heads that learn them from the rows that obey the rules."""
    structure = network.structure
    assert structure is not None

    def sound(rows: Examples) -> Examples:
        is_sound = torch.cat(
            [structure.penalties(network.cells_of(rows.inputs[at])) == 0 for at in rows.chunk_slices()]
        )
        return rows.take(is_sound) if is_sound.float().mean() >= _MIN_SOUND_SHARE else rows

    examples, held_out = sound(examples.sample(_MAX_HEAD_ROWS)), sound(held_out.sample(len(held_out)))
    examples = examples.take(torch.randperm(len(examples)))
    if teacher and teacher.condition:
        examples = replace(examples, classes=teacher.classes_of(examples))
    network.fit_topics(examples.inputs)
    examples, held_out = (replace(own, inputs=network.cells_of(own.inputs)) for own in (examples, held_out))
    network.derived = derived = DerivedColumns()
    columns = derived.fit(structure, examples.inputs, examples.holders)

    parts = examples, held_out
    inputs = torch.cat(
        [derived.split(structure, own.inputs[at]) for own in parts for at in own.chunk_slices()]
    )
    rows = Examples.of(examples.kind, inputs, torch.cat([own.classes for own in parts]))
    if examples.holders is not None and held_out.holders is not None:
        rows = replace(rows, holders=torch.cat([examples.holders, held_out.holders]))
    network.table = TableHeads(columns, network.method.classes)
    network.table.fit(rows, len(held_out), budget)
    network.eval()
