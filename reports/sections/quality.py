"""What training measured: held-out figures beside a plain baseline, and the curve of the loss."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...metrics.agreement import UNLABELLED, with_classes
from ...models.held_out import held_out_labels
from ..page import charts
from ..page.blocks import Block, Cell, Chart, Charts, Finding, Section, Table, doubt, number, trust
from ..page.wording import as_text, counted, figure, named, percent
from ..study import Study

_NO_GAIN, _SLIGHT_GAIN = 0.02, 0.15  # of the baseline's error
_FOLLOWING = ((0.4, "follow"), (0.1, "loosely follow"), (0, "do not follow"))  # by their NMI
_ACRONYMS = re.compile(r"\b(elbo|kl|mmd|nll|rmse)\b")
_FEW_ROWS = 100
_TOLD_ELSEWHERE = {
    *("rows", "held_out_rows", "fit_seconds", "loss", "baseline_loss"),
    *("clusters", "silhouette", "labels", "predictions", "copies"),
}


class _Measure(NamedTuple):
    name: str
    own: str
    baseline: str = ""
    plain_model: str = ""  # what the baseline is
    finding: Finding | None = None


def quality(study: Study) -> Section:
    metrics = study.manifest.metrics
    own = {name: value for name, value in metrics.items() if name not in _TOLD_ELSEWHERE}
    measures = [
        *_predicting(study),
        *_rebuilding(study),
        *_separation(study),
        *_purities(study),
        *_others(own),
    ]
    section = Section("Training", [measure.finding for measure in measures if measure.finding])
    held_out = counted(metrics["held_out_rows"], study.noun)
    if metrics["held_out_rows"] < _FEW_ROWS:
        section.findings.append(doubt(f"Training held out only {held_out}, so its figures are rough."))

    if rows := [[each.name, number(each.own), Cell(each.baseline, each.plain_model)] for each in measures]:
        header, caption = (
            ["Measure", "Model", "Baseline"],
            f"On {held_out} that the model did not learn from.",
        )
        section.blocks.append(Table(header, rows, title="Held-out figures", caption=caption, half=True))
    if len(losses := [loss for loss in metrics.get("curve", []) if loss is not None]) > 1:
        caption = "In the method's own terms, which need not be those of the held-out loss."
        curve = Chart("", charts.curve(losses))
        section.blocks.append(Charts([curve], title="Training loss", caption=caption, half=True))
    else:
        section.blocks.append(
            Block(title="Training loss", caption="This fit has no curve: it took no steps.", half=True)
        )
    return section


def _judged(doing: str, baseline: str, error: float, plain_error: float, evidence: str) -> Finding:
    """By the share of the baseline's error that the model is rid of."""
    gain = 1 - error / plain_error if plain_error > 0 else 0
    if gain >= _SLIGHT_GAIN:
        return trust(f"It {doing} better than {baseline} does.", evidence)
    return doubt(
        f"It {doing} {'no' if gain < _NO_GAIN else 'only a little'} better than {baseline} does.", evidence
    )


def _rebuilding(study: Study) -> Iterator[_Measure]:
    loss, baseline = (study.manifest.metrics.get(name) for name in ("loss", "baseline_loss"))
    if loss is not None and baseline is not None:
        plain = f"the average {study.noun}"
        evidence = f"Its held-out loss is {figure(loss)}, against {figure(baseline)}."
        finding = _judged(f"rebuilds {study.noun}s", plain, loss, baseline, evidence)
        yield _Measure("Loss in rebuilding (lower is better)", figure(loss), figure(baseline), plain, finding)


def _predicting(study: Study) -> Iterator[_Measure]:
    for column, scores in study.manifest.metrics.get("predictions", {}).items():
        baseline, labels = scores["baseline"], counted(scores["rows"], "held-out label")
        if "accuracy" in scores:
            name, plain, spell = "Accuracy", "the commonest class", percent
            own, errors = scores["accuracy"], (1 - scores["accuracy"], 1 - baseline)
            evidence = f"It gets {percent(own)} of {labels} right, against {percent(baseline)}."
        else:
            name, plain, spell = "Root mean square error", "the mean", figure
            own, errors = scores["rmse"], (scores["rmse"], baseline)
            evidence = f"It misses {labels} by {figure(own)}, against {figure(baseline)}."
        finding = _judged(f"predicts {named(column)}", plain, *errors, evidence)
        yield _Measure(f"{name} for {named(column)}", spell(own), spell(baseline), plain, finding)


def _separation(study: Study) -> Iterator[_Measure]:
    if study.separation:
        name = (
            f"Clusters' silhouette, on the given {study.noun}s" if study.dataset else "Clusters' silhouette"
        )
        score, plain = study.separation
        yield _Measure(name, f"{score:.2f}", f"{plain:.2f}", "one even cloud")


def _purities(study: Study) -> Iterator[_Measure]:
    scored, plain_model = study.manifest.metrics.get("labels", {}), "a single cluster"
    for column, _, classes in with_classes(held_out_labels(study.store, study.manifest)):
        if scores := scored.get(column):
            known = classes[classes != UNLABELLED]
            own, plain = percent(scores["purity"]), percent(np.bincount(known).max() / len(known))
            how = next(words for least, words in _FOLLOWING if scores["nmi"] >= least)
            evidence = f"{own} of held-out {study.noun}s have their cluster's commonest value."
            finding = Finding(f"The clusters {how} the label {named(column)}.", evidence)
            yield _Measure(f"Clusters' purity in {named(column)}", own, plain, plain_model, finding)
            yield _Measure(f"Clusters' NMI with {named(column)}", f"{scores['nmi']:.2f}", "0", plain_model)


def _others(metrics: dict[str, Any], prefix: str = "") -> Iterator[_Measure]:
    """The method's own, whatever they are."""
    for name, value in metrics.items():
        if isinstance(value, dict):
            yield from _others(value, f"{prefix}{name} ")
        elif isinstance(value, int | float):
            words = _ACRONYMS.sub(lambda found: found[0].upper(), f"{prefix}{name}".replace("_", " "))
            yield _Measure(words[:1].upper() + words[1:], as_text(value))
