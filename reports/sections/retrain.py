"""What changed from the version that was being served, and why the gate passed or refused this one."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ...api.errors import BrokenBundle
from ...data.schema import inputs_of
from ...models.held_out import held_out_rows, translated
from ...models.manifest import Manifest
from .. import sample_quality
from ..page.blocks import Cell, Charts, Finding, Section, Table, doubt, trust
from ..page.wording import as_text, figure, listed, named, percent
from ..study import Study
from . import distributions
from .comparison import compare, opened, put_off
from .rows import columns_of

_MOVED_COLUMNS = 8
_LEAST_MOVE = 0.1  # of a column's gap, from 0 to 1
_METRICS = {
    "rows": "Training rows",
    "loss": "Held-out loss",
    "clusters": "Clusters",
    "silhouette": "Silhouette",
}


def retrain(study: Study) -> Section | None:
    new = study.manifest
    if new.parent is None or "int8" in new.metrics:  # that copy's parent is its original's
        return None
    section = Section("Retrain", [_verdict(study)])
    if not (parent := opened(study, f"{new.name}@{new.parent}")):
        section.findings.append(Finding(f"Its parent, version {new.parent}, is gone and cannot be compared."))
        return section
    old = parent.manifest
    section.blocks.append(_changes(old, new))
    if excuse := put_off(study, parent):
        section.findings.append(excuse)
    elif found := compare(study, parent, is_drop_in=True):
        kept = f"{percent(found.same_cluster or 0)} of these {study.noun}s keep their cluster"
        section.findings.append(Finding(f"It was trained after version {old.version}, and {kept}."))
        section.blocks.append(found.table)
    else:
        section.findings.append(
            Finding(f"Version {old.version}, its parent, cannot take these {study.noun}s.")
        )
    if columns_of(study) and inputs_of(old.data_schema) == inputs_of(study.schema):
        with suppress(BrokenBundle):
            _add_moved_columns(study, old, section)
    return section


def _verdict(study: Study) -> Finding:
    verdict = study.store.verdict(study.manifest)
    if verdict is None:
        return Finding("The gate has not judged this version in this store.")
    if study.manifest.recipe.promote != "auto":
        return doubt("The gate was told not to judge it.", verdict["reason"])
    if verdict["promoted"]:
        return trust("The gate passed it.", verdict["reason"])
    return doubt("The gate refused it.", verdict["reason"])


def _changes(old: Manifest, new: Manifest) -> Table:
    before, after, rows = dict(_facts(old)), dict(_facts(new)), []
    for name in after | before:
        was, now = before.get(name, "none"), after.get(name, "none")
        if was != now or name in _METRICS.values():
            rows.append([name, was, Cell(now, style="prose", marked=was != now)])
    header = ["", f"Version {old.version}", f"Version {new.version}"]
    caption = "Each is measured on its own held-out rows. Any other option or column's kind is the same."
    return Table(header, rows, title="What changed", caption=caption, half=True)


def _facts(manifest: Manifest) -> Iterator[tuple[str, str]]:
    yield "Method", manifest.method
    yield "Data's fingerprint", manifest.fingerprint[:12]
    for name, title in _METRICS.items():
        if manifest.metrics.get(name) is not None:
            yield title, figure(manifest.metrics[name])
    for column, scores in manifest.metrics.get("predictions", {}).items():
        score = "accuracy" if "accuracy" in scores else "rmse"
        yield f"{named(column)}: {score}", as_text(scores[score])
    yield "Operations", ", ".join(manifest.operations)
    yield "Made from", manifest.source or "none"
    yield "Seed", str(manifest.seed)
    yield from ((f"Option {name}", as_text(value)) for name, value in manifest.options.items())
    if (schema := manifest.data_schema).kind == "image":
        yield (
            "Images",
            f"{as_text(schema.shape)}; from {schema.pixel_range[0]:g} to {schema.pixel_range[1]:g}",
        )
    for column in schema.columns if schema.kind == "table" else ():
        values = f" of {len(column.values):,} values" if column.kind == "category" else ""
        yield f"Column {named(column.name)}", column.kind + values


def _add_moved_columns(study: Study, old: Manifest, section: Section) -> None:
    """Between the two versions' training data, for which their held-out rows stand."""
    before = translated(held_out_rows(study.store, old), old.data_schema, study.schema)
    after = held_out_rows(study.store, study.manifest)
    gaps = sample_quality.column_gaps(study.space, before, after)
    by_chance = 1.95 * np.sqrt(1 / len(before) + 1 / len(after))  # passed once in a thousand times
    moved = [at for at in np.argsort(-gaps, kind="stable") if gaps[at] > max(by_chance, _LEAST_MOVE)]
    if not moved:
        section.findings.append(
            Finding(f"No column of the data has clearly moved since version {old.version}.")
        )
        return
    names = listed([named(columns_of(study)[at].name) for at in moved])
    section.findings.append(Finding(f"Since version {old.version}, the data has moved in {names}."))
    drawn = [distributions.by_column(study, at, before, after) for at in moved[:_MOVED_COLUMNS]]
    keys = distributions.keys(f"version {old.version}", f"version {study.manifest.version}")
    caption = "In each version's held-out rows."
    section.blocks.append(
        Charts(drawn, "compact", keys, title="The columns that moved most", caption=caption)
    )
