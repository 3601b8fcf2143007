"""What the model reads and what it leaves out, the options it was trained with, and what the report is on."""

import numpy as np

from ..page.blocks import Cell, Finding, Section, Table
from ..page.wording import as_text, counted, listed, named, percent
from ..study import Study
from .rows import columns_of, spelled

_MOST_COLUMNS = 300
_KINDS = {"datetime": "date or time"}


def reading(study: Study) -> Section:
    manifest, schema = study.manifest, study.schema
    read = f"It learned from {counted(manifest.metrics['rows'], study.noun)}"
    section = Section("Data")
    if schema.kind == "table":
        read += f" of {counted(schema.width, 'column')}"
        if schema.left_out:
            read += f", and left out {listed([named(column.name) for column in schema.left_out])}"
        section.blocks.append(_columns(study))
        unread = [(column.name, column.reason) for column in schema.left_out]
        if unread := unread + [(name, "a label, never an input") for name in schema.labels]:
            groups = [
                [[Cell(name, style="prose"), Cell(why, style="prose")]]
                for name, why in unread[:_MOST_COLUMNS]
            ]
            section.blocks.append(Table(["Column", "Why"], groups, title="Left out"))
    elif schema.kind == "image":
        low, high = schema.pixel_range
        size = f"{schema.height} by {schema.image_width} pixels in {counted(schema.channels, 'channel')}"
        read += f" of {size}, from {low:g} to {high:g}"
    section.findings.append(Finding(f"{read}."))
    if study.dataset and study.dataset.fingerprint == manifest.fingerprint:
        text = f"These are the {study.noun}s it was trained on, so all but the held-out figures flatter it."
        section.findings.append(Finding(text, "doubt"))
    if study.dataset and study.dataset.notes:
        notes = [[[Cell(note, style="prose")]] for note in study.dataset.notes]
        section.blocks.append(Table(["Note"], notes, title="On reading the data"))

    settings = {"method": manifest.method, **manifest.options, "seed": manifest.seed}
    cells = [Cell(as_text(value)) for value in settings.values()]
    section.blocks.append(Table(list(settings), [[cells]], title="Trained with"))
    return section


def _columns(study: Study) -> Table:
    columns, groups = columns_of(study), []
    for at, column in enumerate(columns[:_MOST_COLUMNS]):
        cells = study.rows[~np.isnan(study.rows[:, at]), at]
        if column.values:
            values = listed([spelled(study, at, index) for index in range(len(column.values))], 5)
        else:
            ends = (cells.min(), cells.max()) if len(cells) else ()
            values = " to ".join(spelled(study, at, end, exact=True) for end in ends)
        kind, gaps = _KINDS.get(column.kind, column.kind), percent(column.missing) if column.missing else ""
        groups.append(
            [
                [
                    Cell(column.name, style="prose"),
                    Cell(kind, style="faint"),
                    Cell(values, style="prose"),
                    Cell(gaps, style="number"),
                ]
            ]
        )
    caption = "A range is that of the rows in this report, and the blanks are those of the training data."
    if len(groups) < len(columns):
        caption += f" These are the first {len(groups)} columns."
    return Table(["Column", "Read as", "Values", "Blank"], groups, title="Read", caption=caption)
