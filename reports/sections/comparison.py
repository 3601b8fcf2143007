"""The Retrain and Teacher (or Source) sections, which set the model beside another on the same rows."""

import timeit
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from ...api.errors import BrokenBundle, InvalidInput, NotFound
from ...data.schema import input_signature
from ...metrics.clustering import nmi_and_purity
from ...metrics.distributions import ks_noise
from ...metrics.embeddings import mean_cosine_similarity, nearest_neighbours, neighbour_overlap
from ...metrics.labels import top_indices
from ...metrics.predictions import accuracy_score
from ...metrics.samples import column_distances
from ...models.catalogue import catalogue
from ...models.engine import Engine
from ...models.formatting import as_text, join_words, percent, plural, quote, sigfig
from ...models.held_out import held_out_rows, reencode_rows
from ...models.manifest import Manifest
from ..context import ReportContext
from ..page.blocks import Cell, Charts, Content, Finding, Table, doubt, number, trust
from .tables import column_chart, two_keys

_METRICS = {
    "rows": "Training rows",
    "loss": "Held-out loss",
    "clusters": "Clusters",
    "silhouette": "Silhouette",
}
_MAX_SHIFTED_COLUMNS = 8
_MIN_SHIFT = 0.1  # a column's distance, from 0 to 1
_MIN_SAME_CLUSTER = 0.9
_TIMED_BATCHES, _TIMED_ROWS, _TIMED_SECONDS = 5, 256, 0.1  # at most; the last two are for each batch


def retrain_section(context: ReportContext) -> Content:
    """Give the gate's decision, and show what changed since the parent version."""
    new, noun = context.manifest, context.noun
    if new.parent is None or "int8" in new.metrics:  # a quantised copy's parent is its original's
        return
    if (decision := context.store.verdict(new)) is None:
        yield Finding("The gate has not judged this version in this store.")
    elif new.recipe.promote != "auto":
        yield doubt("The gate was told not to judge it.", decision["reason"])
    elif decision["promoted"]:
        yield trust("The gate passed it.", decision["reason"])
    else:
        yield doubt("The gate refused it.", decision["reason"])
    if not (parent := _load(context, f"{new.name}@{new.parent}")):
        yield Finding(f"Its parent, version {new.parent}, is gone and cannot be compared.")
        return
    old = parent.manifest
    yield _changes_table(old, new)
    if skipped := _skip_if_slow(context, parent):
        yield skipped
    elif agreement := _measure_agreement(context, parent, is_drop_in=True):
        kept = f"{percent(agreement.same_cluster or 0)} of these {noun}s keep their cluster"
        yield Finding(f"It was trained after version {old.version}, and {kept}.")
        yield agreement.table
    else:
        yield Finding(f"Version {old.version}, its parent, cannot take these {noun}s.")
    if context.columns and input_signature(old.data_schema) == input_signature(context.schema):
        with suppress(BrokenBundle):
            yield from _shifted_columns(context, old)


def _changes_table(old: Manifest, new: Manifest) -> Table:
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
            yield title, sigfig(manifest.metrics[name])
    for column, scores in manifest.metrics.get("predictions", {}).items():
        score = "accuracy" if "accuracy" in scores else "rmse"
        yield f"{quote(column)}: {score}", as_text(scores[score])
    yield "Operations", ", ".join(manifest.operations)
    yield "Made from", manifest.source or "none"
    yield "Seed", str(manifest.seed)
    yield from ((f"Option {name}", as_text(value)) for name, value in manifest.options.items())
    if (schema := manifest.data_schema).kind == "image":
        low, high = schema.pixel_range
        yield "Images", f"{as_text(schema.shape)}; from {low:g} to {high:g}"
    for column in schema.columns if schema.kind == "table" else ():
        values = f" of {len(column.values):,} values" if column.kind == "category" else ""
        yield f"Column {quote(column.name)}", column.kind + values


def _shifted_columns(context: ReportContext, old: Manifest) -> Content:
    """Compare the two versions' training data, for which their held-out rows stand."""
    before = reencode_rows(held_out_rows(context.store, old), old.data_schema, context.schema)
    after = held_out_rows(context.store, context.manifest)
    distances = column_distances(context.scaler, before, after)
    critical = 1.95 * ks_noise(before, after)  # chance exceeds it once in a thousand times
    shifted = [at for at in top_indices(distances) if distances[at] > max(critical, _MIN_SHIFT)]
    if not shifted:
        yield Finding(f"No column of the data has clearly moved since version {old.version}.")
        return
    names = join_words([quote(context.columns[at].name) for at in shifted])
    yield Finding(f"Since version {old.version}, the data has moved in {names}.")
    shown = [column_chart(context, at, before, after) for at in shifted[:_MAX_SHIFTED_COLUMNS]]
    keys = two_keys(f"version {old.version}", f"version {context.manifest.version}")
    caption = "In each version's held-out rows."
    yield Charts(shown, "compact", keys, title="The columns that moved most", caption=caption)


def source_role(manifest: Manifest) -> str:
    """Say what the model that a version was made from is to it: its original, teacher or source."""
    is_student = catalogue()["methods"].get(manifest.method, {}).get("uses_source") == "as teacher"
    return "original" if "int8" in manifest.metrics else "teacher" if is_student else "source"


def source_section(context: ReportContext) -> Content:
    """Compare the model with the one that it was made from, in agreement and in speed."""
    source, role, noun = context.manifest.source, source_role(context.manifest), context.noun
    if source is None:
        return
    other = _load(context, source)
    if other and (skipped := _skip_if_slow(context, other)):
        yield from (Finding(f"Its {role} is {source}."), skipped)
        return
    agreement = other and _measure_agreement(context, other, is_drop_in=role != "source")
    if not other or not agreement:
        yield Finding(f"Its {role} is {source}, which is gone or cannot take these {noun}s.")
        return

    slowest = max(agreement.row_seconds, context.row_seconds)
    size = int(np.clip(_TIMED_SECONDS / slowest, 1, _TIMED_ROWS))
    batches = int(np.clip(_TIMED_BATCHES * _TIMED_SECONDS / slowest, 1, _TIMED_BATCHES))
    own, theirs = (_time_encoding(context, engine, size, batches) for engine in (context.engine, other))
    ratio, direction = max(own, theirs) / min(own, theirs), "as fast" if own < theirs else "slower"
    speed = "about as fast" if ratio < 1.15 else f"{ratio:.1f} times {direction}"
    yield Finding(f"It was made from its {role}, {source}, and encodes {speed}.")
    if agreement.same_cluster is not None:
        evidence = f"The two put {percent(agreement.same_cluster)} of {noun}s in the same cluster."
        if agreement.same_cluster >= _MIN_SAME_CLUSTER:
            yield trust(f"It agrees with its {role}.", evidence)
        else:
            yield doubt(f"It often disagrees with its {role}.", evidence)
    yield agreement.table
    rows = []
    for engine, seconds in ((context.engine, own), (other, theirs)):
        rate = Cell(sigfig(float(f"{1 / seconds:.2g}")), bar=min(own, theirs) / seconds)
        rows.append([engine.manifest.reference, rate, number(f"{sigfig(engine.sizes['encode'] / 1000)} kB")])
    header = ["Model", f"{noun.capitalize()}s a second", "Encoder's size"]
    device = context.engine.runtime.device.upper()
    caption = f"Encoding, at the best of {plural(batches, 'run')}, on the {device} that drew this."
    yield Table(header, rows, title="Speed", caption=caption, half=True)


def _time_encoding(context: ReportContext, engine: Engine, size: int, batches: int) -> float:
    """Seconds to encode a row, in batches of `size`."""
    batch = np.resize(context.rows, (size, context.schema.input_width))
    encode = partial(engine.infer, "encode", ["codes"], reencode_rows(batch, context.schema, engine.schema))
    return min(timeit.repeat(encode, number=1, repeat=batches)) / size


def _load(context: ReportContext, reference: str) -> Engine | None:
    """Another version, unless it has been removed or damaged since."""
    with suppress(NotFound, BrokenBundle):
        return Engine(context.store, context.store.manifest(reference), context.engine.runtime)


def _skip_if_slow(context: ReportContext, other: Engine) -> Finding | None:
    """Why the two are not compared, if the other is too slow for that."""
    if context.budget.affords(other, 2, context.seconds / 2):
        return None
    text = f"There was no time to compare it with {other.manifest.reference}."
    return Finding(text, "Give `latentry report` a longer --time-limit.")


class _Agreement(NamedTuple):
    """How far another model's outputs match those of the report's model."""

    table: Table
    same_cluster: float | None  # the share of rows, if the two should number their clusters alike
    row_seconds: float  # the other model's, roughly


def _measure_agreement(context: ReportContext, other: Engine, is_drop_in: bool) -> _Agreement | None:
    """None if the other cannot take these rows. Only a drop-in should give equal codes and clusters."""
    if input_signature(other.schema) != input_signature(context.schema):
        return None
    rows = reencode_rows(context.rows[: context.point_count], context.schema, other.schema)
    wanted, targets = {"encode": ["codes"], "cluster": ["clusters"]}, context.manifest.targets
    if targets and targets == other.manifest.targets:
        wanted["predict"] = ["predictions"]
    try:
        theirs, count, row_seconds = context.budget.infer(other, wanted, rows, context.seconds / 2)
    except (BrokenBundle, InvalidInput):
        return None
    own = {name: values[:count] for name, values in context.fields.items()}

    lines, same = [], None
    if is_drop_in:
        same = accuracy_score(own["clusters"], theirs["clusters"])
        lines.append(["The same cluster number", Cell(percent(same), bar=same)])
    if is_drop_in and own["codes"].shape == theirs["codes"].shape:
        cosine = mean_cosine_similarity(own["codes"], theirs["codes"])
        lines.append(["Cosine between the two codes", Cell(f"{cosine:.3f}", bar=max(0, cosine))])
    if scores := nmi_and_purity(theirs["clusters"], own["clusters"]):
        lines.append(["Clusters that correspond (NMI)", Cell(f"{scores['nmi']:.2f}", bar=scores["nmi"])])
    k = min(context.neighbours.shape[1], count // 2)
    overlap = neighbour_overlap(nearest_neighbours(own["codes"], k), nearest_neighbours(theirs["codes"], k))
    lines.append([f"The {plural(k, 'nearest neighbour')} in common", Cell(percent(overlap), bar=overlap)])
    for at, target in enumerate(targets if "predict" in wanted else ()):
        if target.classes:
            share = accuracy_score(own["predictions"][:, at], theirs["predictions"][:, at])
            lines.append([f"The same {target.column}", Cell(percent(share), bar=share)])
    caption = f"Both models on {plural(count, context.noun)}."
    table = Table(["Measure", "Value"], lines, title="Agreement", caption=caption, half=True)
    return _Agreement(table, same, row_seconds)
