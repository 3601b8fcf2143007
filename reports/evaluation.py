"""Measures a stored model on a data set, for `latentry evaluate`."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from ..api.errors import InvalidInput, InvalidOption, quoted, suggest
from ..data.readers.dataset import Dataset
from ..data.schema import TableSchema
from ..data.schema.column_set import with_blanks
from ..metrics.calendar import Calendar
from ..metrics.clustering import nmi_and_purity
from ..metrics.detection import detect_samples
from ..metrics.embeddings import MAX_POINTS, nearest_neighbour_accuracy
from ..metrics.labels import categorical_labels, encode_labels
from ..metrics.predictions import match_labels, roc_auc
from ..metrics.samples import column_distances, correlation_distance, downstream_auc
from ..metrics.tables import TableScaler, raw_features, subsample
from ..models.engine import Engine
from ..models.store import Store
from . import checks
from .unseen import unseen_rows

_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 10, 20_000, 2**22
_MIN_SAMPLES = 2000
_MAX_TARGET_CLASSES = 20
_TRAIN_SHARE = 0.7  # of the rows, for the downstream classifier


def evaluate(store: Store, engine: Engine, dataset: Dataset, target: str | None = None) -> dict[str, Any]:
    """Return the measures by subject, and `notes`, as JSON. `dataset` was read with the model's schema.

    `target` is the column that a classifier learns from samples; by default, the last with a few classes.
    """
    manifest, schema, count = engine.manifest, engine.schema, len(dataset.values)
    if count < _MIN_ROWS:
        raise InvalidInput(f"The data has {count} rows, too few to measure; give at least {_MIN_ROWS}.")
    random = np.random.default_rng(0)
    chosen = random.permutation(subsample(np.arange(count), min(_MAX_ROWS, _MAX_CELLS // schema.width + 64)))
    rows = dataset.values[chosen].astype(schema.dtype)
    labels = {column: values[chosen] for column, values in dataset.labels.items()}
    at = _target_column(schema, rows, target) if schema.kind == "table" else None
    if target is not None and at is None:
        raise InvalidOption(
            "The model takes no table, so its samples have no column to learn; leave out --target."
        )

    report: dict[str, Any] = {"model": manifest.name, "version": manifest.version, "rows": len(rows)}
    notes, unseen = [], unseen_rows(store, manifest, dataset, rows)
    if unseen.has_overlap:
        notes.append(
            "The model was trained on these rows, or on some of them, so it looks better than it will on "
            "fresh ones. Any figures for filling and detection are from its held-out rows instead."
        )
    if schema.kind == "table" and schema.withheld_at != schema.unlearned_at:
        notes.append("The identifiers that it has learned were left blank, which may lower these figures.")
    if "reconstruct" in manifest.operations:
        report["anomalies"] = _anomaly_metrics(engine, rows, labels)
    if "cluster" in manifest.operations:
        report["clusters"] = _cluster_metrics(engine, rows, labels)
    if neighbours := _neighbour_metrics(engine, rows, labels):
        report["neighbours"] = neighbours
    if "predict" in manifest.operations:
        predictions = engine.infer("predict", ["predictions"], rows)["predictions"]
        if matched := match_labels(manifest.targets, predictions, labels):
            report["predictions"] = {column: each.scores() for column, each in matched.items()}
        if absent := ", ".join(quoted(own.column) for own in manifest.targets if own.column not in matched):
            notes.append(f"The data has no labels for {absent}, so those predictions are not scored.")
    if schema.kind == "ratings" and "denoise" in manifest.operations:
        report["filling"] = checks.rating_errors(engine, unseen.rows, random)
    if schema.kind != "table":
        return report | {"notes": notes}

    scaler = TableScaler.of(schema, rows)
    if "reconstruct" in manifest.operations:
        report["anomalies"]["mismatched_rows_auc"] = checks.shuffled_rows_auc(engine, rows, random)
        if scaler.is_number.any():
            report["anomalies"]["faults_named"] = checks.fault_accuracy(engine, scaler, rows, random)
    if "denoise" in manifest.operations and unseen.unfit_for_filling:
        notes.append(f"Filling is not scored. {unseen.unfit_for_filling} Give fresh rows, or train it again.")
    elif "denoise" in manifest.operations:
        errors, baseline = checks.filling_errors(engine, unseen.rows, random)
        report["filling"] = {"rows": len(unseen.rows), **errors, "baseline": baseline}
    samples = None
    if "generate" in manifest.operations:
        samples = checks.generate(engine, count=max(len(rows), _MIN_SAMPLES), seed=0)
        calendar = checks.calendar_of(manifest, rows)
        report["samples"] = _distances(calendar, scaler, rows, samples)
        if detection := detect_samples(calendar, unseen.rows, samples, quoted):
            report["samples"] |= {"detection_auc": detection.auc, "detectable": detection.can_tell}
        if detection and detection.can_tell:
            notes.append(f"A classifier can tell samples from real rows. Its best clue is {detection.clue}.")
        if at is not None and find_spec("sklearn") is None:
            notes.append("Measuring what samples teach needs scikit-learn; install the train extra.")
        elif at is not None:  # as many samples as real rows to train on, and the other real rows to test on
            cut = round(_TRAIN_SHARE * len(rows))
            real = rows[:, : schema.width]
            auc, real_auc = (downstream_auc(train[:cut], real[cut:], at) for train in (samples, real))
            report["samples"] |= {"target": schema.names[at], "auc": auc, "real_rows_auc": real_auc}
    if manifest.rules:
        report["rules"] = _rule_metrics(engine, rows, samples)
    if "copies" in manifest.metrics:
        report["copies"] = manifest.metrics["copies"]
        notes.append("The copies were measured in training. They are no proof of privacy.")
    return report | {"notes": notes}


def _distances(
    calendar: Calendar, scaler: TableScaler, rows: np.ndarray, samples: np.ndarray
) -> dict[str, Any]:
    """By column and by pair, apart from the columns that move with the calendar."""
    moving = calendar.moving(rows, samples)
    rows, samples = with_blanks(rows, moving), with_blanks(samples, moving)
    distances = column_distances(scaler, rows, samples)
    return {
        "column_gap": float(distances.sum() / max(1, len(distances) - len(moving))),
        "worst_column": calendar.schema.names[distances.argmax()],
        "worst_column_gap": float(distances.max()),
        "correlation_gap": correlation_distance(scaler, rows, samples),
    }


def _rule_metrics(engine: Engine, rows: np.ndarray, samples: np.ndarray | None) -> dict[str, Any]:
    """How many rows and samples break any rule, and each one."""
    each = [{"text": rule.text, "share": rule.share} for rule in engine.manifest.rules]
    metrics: dict[str, Any] = {"found": len(each)}
    for name, values in {"rows": rows, "samples": samples}.items():
        if values is not None:
            broken = engine.broken_rules(values)
            metrics |= {name: len(values), f"broken_{name}": int(broken.any(1).sum())}
            for rule, count in zip(each, broken.sum(0).tolist(), strict=True):
                rule[f"broken_{name}"] = count
    return metrics | {"each": each}


def _anomaly_metrics(engine: Engine, rows: np.ndarray, labels: dict[str, np.ndarray]) -> dict[str, Any]:
    """A label with two classes is taken to mark anomalies by its rarer one."""
    scores = engine.anomaly_scores(rows)
    metrics: dict[str, Any] = {"share_over_1": float(np.mean(scores > 1))}
    for column, cells in labels.items():
        values, classes = encode_labels(cells)
        if len(values) == 2:
            anomalous, normal = sorted((scores[classes == 1], scores[classes == 0]), key=len)
            metrics.setdefault("labels", {})[column] = {"auc": roc_auc(normal, anomalous)}
    return metrics


def _cluster_metrics(engine: Engine, rows: np.ndarray, labels: dict[str, np.ndarray]) -> dict[str, Any]:
    clusters = engine.infer("cluster", ["clusters"], rows)["clusters"]
    shares = np.bincount(clusters) / len(rows)
    scores = {column: score for column, cells in labels.items() if (score := nmi_and_purity(cells, clusters))}
    metrics = {"used": int(np.count_nonzero(shares)), "largest_share": float(shares.max())}
    return metrics | ({"labels": scores} if scores else {})


def _neighbour_metrics(engine: Engine, rows: np.ndarray, labels: dict[str, np.ndarray]) -> dict[str, Any]:
    """Each label's 1-NN accuracy on the codes, and on the raw features."""
    rows, labels = rows[:MAX_POINTS], {column: cells[:MAX_POINTS] for column, cells in labels.items()}
    if not (usable := list(categorical_labels(labels))):
        return {}
    codes = engine.infer("encode", ["codes"], rows)["codes"]
    points = {"same_label": codes, "baseline": raw_features(engine.schema, rows, rows)}
    return {
        column: {name: nearest_neighbour_accuracy(own, classes) for name, own in points.items()}
        for column, _, classes in usable
    }


def _target_column(schema: TableSchema, rows: np.ndarray, name: str | None) -> int | None:
    """The index of the column `name`, or by default of the last one that could be a class."""
    usable = [
        at
        for at, cells in enumerate(rows.T[: schema.width])
        if 2 <= len(np.unique(cells[~np.isnan(cells)])) <= _MAX_TARGET_CLASSES
        and schema.columns[at].kind in ("category", "boolean", "integer")
        and schema.width > 1
    ]
    if name is None:
        return max(usable, key=lambda at: (schema.columns[at].kind != "integer", at), default=None)
    if name not in schema.names:
        hint = suggest(name, schema.names)
        raise InvalidOption(f"The model's samples have no column {quoted(name)}; {hint}")
    if schema.names.index(name) not in usable:
        raise InvalidOption(
            f"The column {quoted(name)} is no class that other columns could teach; give --target a "
            f"category, boolean or integer with 2 to {_MAX_TARGET_CLASSES} values."
        )
    return schema.names.index(name)
