"""Every measure of one model on one data set: what `latentry evaluate` prints."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from ..api.errors import InvalidInput, InvalidOption, quoted, suggest
from ..data.readers import Dataset
from ..data.schema import TableSchema
from ..metrics.agreement import agreement, classes_of, roc_auc, with_classes
from ..metrics.neighbours import MOST_POINTS, same_class
from ..metrics.table_space import TableSpace, plain_points, some
from ..models.engine import Engine
from . import sample_quality, trials
from .predictions import marked

_FEWEST_ROWS = 10
_MOST_ROWS = 20_000
_MOST_CELLS = 2**22
_MOST_TARGET_CLASSES = 20
_LESSON_SHARE = 0.7


def evaluate(engine: Engine, dataset: Dataset, target: str | None = None) -> dict[str, Any]:
    """Measures by subject, as plain JSON, and `notes`. `dataset` was read with the model's schema.

    `target` is the column that samples should teach; by default, the last one that has a few classes.
    """
    manifest, schema, count = engine.manifest, engine.schema, len(dataset.values)
    if count < _FEWEST_ROWS:
        raise InvalidInput(f"The data has {count} rows, too few to measure; give at least {_FEWEST_ROWS}.")
    random = np.random.default_rng(0)
    chosen = random.permutation(some(np.arange(count), min(_MOST_ROWS, _MOST_CELLS // schema.width + 64)))
    rows = dataset.values[chosen].astype(schema.dtype)
    labels = {column: values[chosen] for column, values in dataset.labels.items()}
    at = _target(schema, rows, target) if schema.kind == "table" else None
    if target is not None and at is None:
        raise InvalidOption(
            "The model takes no table, so its samples have no column to learn; leave out --target."
        )

    report: dict[str, Any] = {"model": manifest.name, "version": manifest.version, "rows": len(rows)}
    notes = []
    if dataset.fingerprint == manifest.fingerprint:
        notes.append("The model was trained on these rows, so it looks better than it will on fresh ones.")
    if "reconstruct" in manifest.operations:
        report["anomalies"] = _anomalies(engine, rows, labels)
    if "cluster" in manifest.operations:
        report["clusters"] = _clusters(engine, rows, labels)
    if neighbours := _neighbours(engine, rows, labels):
        report["neighbours"] = neighbours
    if "predict" in manifest.operations:
        predictions = engine.infer("predict", ["predictions"], rows)["predictions"]
        scores = {each.target.column: each.scores() for each in marked(manifest, predictions, labels)}
        report |= {"predictions": scores} if scores else {}
        if absent := [quoted(target.column) for target in manifest.targets if target.column not in scores]:
            notes.append(
                f"The data has no labels for {', '.join(absent)}, so those predictions are not scored."
            )
    if schema.kind == "ratings" and "denoise" in manifest.operations:
        report["filling"] = trials.rating_errors(engine, rows, random)
    if schema.kind != "table":
        return report | {"notes": notes}

    space = TableSpace.of(schema, rows)
    if "reconstruct" in manifest.operations:
        report["anomalies"]["mismatched_rows_auc"] = trials.mismatched_auc(engine, rows, random)
        if space.is_number.any():
            report["anomalies"]["faults_named"] = trials.faults_named(engine, space, rows, random)
    if "denoise" in manifest.operations:
        given = trials.holed(rows, random)
        report["filling"] = trials.filling_errors(space, rows, given, trials.filled(engine, given)) | {
            "baseline": trials.filling_errors(space, rows, given, trials.plain_guesses(space, rows))
        }
    if "generate" in manifest.operations:
        samples = sample_quality.drawn(engine, max(len(rows), 2000), seed=0)
        report["samples"] = _samples(schema, space, rows, samples)
        if at is not None and find_spec("sklearn") is None:
            notes.append("Measuring what samples teach needs scikit-learn; install the train extra.")
        elif at is not None:
            report["samples"] |= {"target": schema.names[at], **_lessons(rows, samples, at)}
    if "copies" in manifest.metrics:
        report["copies"] = manifest.metrics["copies"]
        notes.append("The copies were measured in training. They are no proof of privacy.")
    return report | {"notes": notes}


def _anomalies(engine: Engine, rows: np.ndarray, labels: dict[str, np.ndarray]) -> dict[str, Any]:
    """A label with two classes is taken to mark anomalies by its rarer one."""
    scores = trials.scores(engine, rows)
    found: dict[str, Any] = {"share_over_1": float(np.mean(scores > 1))}
    for column, cells in labels.items():
        values, classes = classes_of(cells)
        if len(values) == 2:
            odd, ordinary = sorted((scores[classes == 1], scores[classes == 0]), key=len)
            found.setdefault("labels", {})[column] = {"auc": roc_auc(ordinary, odd)}
    return found


def _clusters(engine: Engine, rows: np.ndarray, labels: dict[str, np.ndarray]) -> dict[str, Any]:
    clusters = engine.infer("cluster", ["clusters"], rows)["clusters"]
    shares = np.bincount(clusters) / len(rows)
    scores = {column: score for column, cells in labels.items() if (score := agreement(cells, clusters))}
    found = {"used": int(np.count_nonzero(shares)), "largest_share": float(shares.max())}
    return found | ({"labels": scores} if scores else {})


def _neighbours(engine: Engine, rows: np.ndarray, labels: dict[str, np.ndarray]) -> dict[str, Any]:
    """For each label, how often the nearest row by its code has the same, and the nearest with no model."""
    rows, labels = rows[:MOST_POINTS], {column: cells[:MOST_POINTS] for column, cells in labels.items()}
    if not (found := list(with_classes(labels))):
        return {}
    codes, plain = engine.infer("encode", ["codes"], rows)["codes"], plain_points(engine.schema, rows, rows)
    return {
        column: {"same_label": same_class(codes, classes), "baseline": same_class(plain, classes)}
        for column, _, classes in found
    }


def _samples(schema: TableSchema, space: TableSpace, rows: np.ndarray, samples: np.ndarray) -> dict[str, Any]:
    gaps = sample_quality.column_gaps(space, rows, samples)
    return {
        "column_gap": float(gaps.mean()),
        "worst_column": schema.names[gaps.argmax()],
        "worst_column_gap": float(gaps.max()),
        "correlation_gap": sample_quality.correlation_gap(space, rows, samples),
    }


def _lessons(rows: np.ndarray, samples: np.ndarray, target: int) -> dict[str, float]:
    """What as many samples and real rows teach, tested on the other real rows."""
    cut = round(_LESSON_SHARE * len(rows))
    return {
        "auc": sample_quality.learned_auc(samples[:cut], rows[cut:], target),
        "real_rows_auc": sample_quality.learned_auc(rows[:cut], rows[cut:], target),
    }


def _target(schema: TableSchema, rows: np.ndarray, name: str | None) -> int | None:
    few = [
        at
        for at, cells in enumerate(rows.T)
        if 2 <= len(np.unique(cells[~np.isnan(cells)])) <= _MOST_TARGET_CLASSES
        and schema.columns[at].kind in ("category", "boolean", "integer")
        and schema.width > 1
    ]
    if name is None:
        return max(few, key=lambda at: (schema.columns[at].kind != "integer", at), default=None)
    if name not in schema.names:
        raise InvalidOption(
            f"The model's samples have no column {quoted(name)}; {suggest(name, schema.names)}"
        )
    if schema.names.index(name) not in few:
        raise InvalidOption(
            f"The column {quoted(name)} is no class that other columns could teach; give --target a "
            f"category, boolean or integer with 2 to {_MOST_TARGET_CLASSES} values."
        )
    return schema.names.index(name)
