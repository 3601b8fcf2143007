"""The model beside another, on the same rows: its teacher, or its parent."""

from typing import NamedTuple

import numpy as np

from ...api.errors import BrokenBundle, InvalidInput, NotFound
from ...data.schema import inputs_of
from ...metrics.agreement import agreement, cosine
from ...metrics.neighbours import nearest, overlap
from ...models.engine import Engine
from ...models.held_out import translated
from ..page.blocks import Cell, Finding, Table
from ..page.wording import counted, percent
from ..study import Study


class Comparison(NamedTuple):
    table: Table
    same_cluster: float | None  # the share of rows, if the two should number their clusters alike
    pace: float  # the other's seconds a row, roughly


def opened(study: Study, reference: str) -> Engine | None:
    """Another version, unless it has been removed or damaged since."""
    try:
        return Engine(study.store, study.store.manifest(reference), study.engine.runtime)
    except (NotFound, BrokenBundle):
        return None


def put_off(study: Study, other: Engine) -> Finding | None:
    """Why the two are not compared, if the other is too slow for that."""
    if study.pacer.affords(other, 2, study.seconds / 2):
        return None
    text = f"There was no time to compare it with {other.manifest.reference}."
    return Finding(text, "Give `latentry report` a longer --time-limit.")


def compare(study: Study, other: Engine, is_drop_in: bool) -> Comparison | None:
    """None if the other cannot take these rows. Only a drop-in should give equal codes and clusters."""
    if inputs_of(other.schema) != inputs_of(study.schema):
        return None
    rows = translated(study.rows[: study.points], study.schema, other.schema)
    wanted = {"encode": ["codes"], "cluster": ["clusters"]}
    if study.manifest.targets and study.manifest.targets == other.manifest.targets:
        wanted["predict"] = ["predictions"]
    try:
        theirs, count, pace = study.pacer.answers(
            other, wanted, rows, np.arange(len(rows)), study.seconds / 2
        )
    except (BrokenBundle, InvalidInput):
        return None
    own = {name: values[:count] for name, values in study.fields.items()}

    measures, same = [], None
    if is_drop_in:
        same = float(np.mean(own["clusters"] == theirs["clusters"]))
        measures.append(("The same cluster number", percent(same), same))
    if is_drop_in and own["codes"].shape == theirs["codes"].shape:
        alike = cosine(own["codes"], theirs["codes"])
        measures.append(("Cosine between the two codes", f"{alike:.3f}", max(0, alike)))
    if shared := agreement(theirs["clusters"], own["clusters"]):
        measures.append(("Clusters that correspond (NMI)", f"{shared['nmi']:.2f}", shared["nmi"]))
    few = min(study.neighbours.shape[1], count // 2)
    kept = overlap(nearest(own["codes"], few), nearest(theirs["codes"], few))
    measures.append((f"The {counted(few, 'nearest neighbour')} in common", percent(kept), kept))
    for at, target in enumerate(study.manifest.targets if "predictions" in theirs else ()):
        if target.classes:
            share = float(np.mean(own["predictions"][:, at] == theirs["predictions"][:, at]))
            measures.append((f"The same {target.column}", percent(share), share))

    lines = [[name, Cell(text, bar=share)] for name, text, share in measures]
    caption = f"Both models on {counted(count, study.noun)}."
    table = Table(["Measure", "Value"], lines, title="Agreement", caption=caption, half=True)
    return Comparison(table, same, pace)
