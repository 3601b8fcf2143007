"""What the model reads and what it leaves out, the options it was trained with, and what the report is on."""

import numpy as np

from ..page.blocks import Block, Cell, Finding, Section, Table, doubt, number
from ..page.wording import as_text, counted, listed, named, percent
from ..study import Study
from .rows import columns_of, spelled

_MOST_COLUMNS = 300
_FEW_ROWS = 100
_KINDS = {"datetime": "date or time"}


def reading(study: Study) -> Section:
    manifest, schema, dataset = study.manifest, study.schema, study.dataset
    read, section = f"It learned from {counted(manifest.metrics['rows'], study.noun)}", Section("Data")
    if schema.kind == "table":
        read += f" of {counted(schema.width, 'column')}"
        if schema.left_out:
            read += f", and left out {listed([named(column.name) for column in schema.left_out])}"
        section.blocks.append(_columns(study))
        unread = [(column.name, column.reason) for column in schema.left_out]
        if unread := unread + [(name, "a label, never an input") for name in schema.labels]:
            section.blocks.append(
                Table(["Column", "Why"], unread[:_MOST_COLUMNS], title="Left out", half=True)
            )
    elif schema.kind == "image":
        low, high = schema.pixel_range
        size = f"{schema.height} by {schema.image_width} pixels in {counted(schema.channels, 'channel')}"
        read += f" of {size}, from {low:g} to {high:g}"
    else:
        read += f" and their ratings of {counted(schema.width, 'item')}"
    section.findings.append(Finding(f"{read}."))

    if dataset and dataset.fingerprint == manifest.fingerprint:
        text = f"This report is on the {study.noun}s that it was trained on."
        section.findings.append(doubt(text, "Only the held-out figures say how it does on fresh ones."))
    if len(study.rows) < min(_FEW_ROWS, len(study.every_row)):
        text = f"The model is slow, so this report rests on only {counted(len(study.rows), study.noun)}."
        section.findings.append(doubt(text, "For more, give `latentry report` a longer --time-limit."))
    if dataset and dataset.notes:
        section.blocks.append(
            Table(["Note"], [[note] for note in dataset.notes], title="On reading", half=True)
        )
    settings = {"method": manifest.method, **manifest.options, "seed": manifest.seed}
    options = " · ".join(f"{name}={as_text(value)}" for name, value in settings.items())
    section.blocks.append(Block(title="Trained with", caption=options, half=True))
    return section


def _columns(study: Study) -> Table:
    columns, rows = columns_of(study), []
    for at, column in enumerate(columns[:_MOST_COLUMNS]):
        cells = study.rows[~np.isnan(study.rows[:, at]), at]
        if column.values:
            counts = np.bincount(cells[cells >= 0].astype(np.intp), minlength=len(column.values))
            values = listed([spelled(study, at, index) for index in np.argsort(-counts, kind="stable")], 5)
        else:
            ends = (cells.min(), cells.max()) if len(cells) else ()
            values = " to ".join(spelled(study, at, end, exact=True) for end in ends)
        kind = Cell(_KINDS.get(column.kind, column.kind), style="faint")
        rows.append([column.name, kind, values, number(percent(column.missing) if column.missing else "")])
    caption = "The values are those of this report's rows, and the blanks are those of the training data."
    if len(rows) < len(columns):
        caption += f" These are the first {len(rows)} columns."
    return Table(["Column", "Read as", "Values", "Blank"], rows, title="Read", caption=caption)
