"""What training measured: held-out figures beside a plain baseline, and the curve of the loss."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..agreement import UNLABELLED, classes_of, is_quantity
from ..held_out import held_out_labels
from ..page import charts
from ..page.blocks import Cell, Chart, Charts, Finding, Section, Table
from ..page.wording import as_text, counted, figure, named, percent
from ..study import Study

_NO_GAIN, _SLIGHT_GAIN = 0.02, 0.15  # of the baseline's error
_FEW_ROWS = 100
_TOLD_ELSEWHERE = {"rows", "held_out_rows", "loss", "baseline_loss", "clusters", "fit_seconds"}
_SHOWN_ELSEWHERE = {"predictions", "labels", "copies"}


class _Measure(NamedTuple):
    name: str
    own: str
    baseline: str
    plain_model: str  # what the baseline is
    finding: Finding | None


def quality(study: Study) -> Section:
    metrics, noun = study.manifest.metrics, study.noun
    measures = [*_rebuilding(study), *_predicting(metrics.get("predictions", {})), *_purities(study)]
    section = Section("Training", [measure.finding for measure in measures if measure.finding])
    count = metrics["held_out_rows"]
    if count < _FEW_ROWS:
        text = f"Training held out only {counted(count, noun)}, so its figures are rough."
        section.findings.append(Finding(text, "doubt"))

    groups = [
        [
            [
                Cell(each.name, style="prose"),
                Cell(each.own, style="number"),
                Cell(each.baseline, each.plain_model, "prose"),
            ]
        ]
        for each in measures
    ]
    groups += [
        [
            [
                Cell(name.replace("_", " ").capitalize(), style="prose"),
                Cell(as_text(value), style="number"),
                Cell(""),
            ]
        ]
        for name, value in _others(
            {name: own for name, own in metrics.items() if name not in _TOLD_ELSEWHERE | _SHOWN_ELSEWHERE}
        )
    ]
    caption = f"On {counted(count, noun)} that the model did not learn from."
    section.blocks.append(
        Table(["Measure", "Model", "Baseline"], groups, title="Held-out figures", caption=caption)
    )
    if len(losses := [loss for loss in metrics.get("curve", []) if loss is not None]) > 1:
        caption = "In the method's own terms, which need not be those of the held-out loss."
        section.blocks.append(Charts([Chart("Training loss", charts.curve(losses), caption=caption)]))
    else:
        section.blocks[-1].caption += " This fit took no steps, so it has no training curve."
    return section


def _judged(doing: str, baseline: str, error: float, plain_error: float, evidence: str) -> Finding:
    """By how much of the baseline's error the model is rid of."""
    gain = 1 - error / plain_error if plain_error > 0 else 0
    how = "no better" if gain < _NO_GAIN else "only a little better" if gain < _SLIGHT_GAIN else "better"
    return Finding(
        f"It {doing} {how} than {baseline} does: {evidence}.", "good" if how == "better" else "doubt"
    )


def _rebuilding(study: Study) -> Iterator[_Measure]:
    loss, baseline = (study.manifest.metrics.get(name) for name in ("loss", "baseline_loss"))
    if loss is not None and baseline is not None:
        plain, evidence = (
            f"the average {study.noun}",
            f"its loss is {figure(loss)}, against {figure(baseline)}",
        )
        finding = _judged(f"rebuilds held-out {study.noun}s", plain, loss, baseline, evidence)
        yield _Measure("Loss in rebuilding (lower is better)", figure(loss), figure(baseline), plain, finding)


def _predicting(predictions: dict[str, dict[str, Any]]) -> Iterator[_Measure]:
    for column, scores in predictions.items():
        baseline, labels = scores["baseline"], counted(scores["rows"], "held-out label")
        if "accuracy" in scores:
            name, plain, spell = "Accuracy", "the commonest class", percent
            own, errors = scores["accuracy"], (1 - scores["accuracy"], 1 - baseline)
            evidence = f"it gets {percent(own)} of {labels} right, against {percent(baseline)}"
        else:
            name, plain, spell = "Root mean square error", "the mean", figure
            own, errors = scores["rmse"], (scores["rmse"], baseline)
            evidence = f"it misses {labels} by {figure(own)}, against {figure(baseline)}"
        finding = _judged(f"predicts {named(column)}", plain, *errors, evidence)
        yield _Measure(f"{name} for {named(column)}", spell(own), spell(baseline), plain, finding)


def _purities(study: Study) -> Iterator[_Measure]:
    labels = held_out_labels(study.store, study.manifest)
    for column, scores in study.manifest.metrics.get("labels", {}).items():
        values, classes = classes_of(labels.get(column, np.empty(0)))
        if not values or is_quantity(values):
            continue
        known = classes[classes != UNLABELLED]
        own, plain = percent(scores["purity"]), percent(np.bincount(known).max() / len(known))
        how = (
            "follow"
            if scores["nmi"] >= 0.4
            else "loosely follow"
            if scores["nmi"] >= 0.1
            else "do not follow"
        )
        text = (
            f"The clusters {how} the label {named(column)}: {own} of held-out {study.noun}s have their "
            f"cluster's commonest value, against {plain} with no clusters."
        )
        yield _Measure(f"Clusters' purity in {named(column)}", own, plain, "a single cluster", Finding(text))
        yield _Measure(
            f"Clusters' NMI with {named(column)}", f"{scores['nmi']:.2f}", "0", "a single cluster", None
        )


def _others(metrics: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in metrics.items():
        if isinstance(value, dict):
            yield from _others(value, f"{prefix}{name} ")
        elif isinstance(value, int | float):
            yield prefix + name, value
