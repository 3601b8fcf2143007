"""The Training and Data sections: the manifest's held-out metrics, and what the model was trained on."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...metrics.labels import categorical_labels, top_indices, value_counts
from ...models.formatting import as_text, join_words, percent, plural, quote, sigfig
from ...models.held_out import held_out_labels
from ..context import ReportContext
from ..page import charts
from ..page.blocks import Cell, Chart, Charts, Content, Finding, PageBlock, Table, doubt, number, trust

_NO_GAIN, _CLEAR_GAIN = 0.02, 0.15  # the share of the baseline's error that the model removes
_ACRONYMS = re.compile(r"\b(elbo|kl|mmd|nll|rmse)\b")
_FEW_ROWS = 100
_MAX_COLUMNS = 300
_COMMON_METRICS = {
    *("rows", "held_out_rows", "fit_seconds", "loss", "baseline_loss"),
    *("clusters", "silhouette", "labels", "predictions", "copies"),
}

_Metrics = Iterator[Finding | list[Cell | str]]  # findings, and rows of the table of metrics


def training_section(context: ReportContext) -> Content:
    """Tabulate the held-out metrics beside their baselines, and plot the training loss."""
    metrics = context.manifest.metrics
    own = {name: value for name, value in metrics.items() if name not in _COMMON_METRICS}
    parts = [*_error_metrics(metrics, context.noun), *_cluster_metrics(context), *_method_metrics(own)]
    yield from (part for part in parts if isinstance(part, Finding))
    held_out = plural(metrics["held_out_rows"], context.noun)
    if metrics["held_out_rows"] < _FEW_ROWS:
        yield doubt(f"Training held out only {held_out}, so its figures are rough.")
    if rows := [part for part in parts if isinstance(part, list)]:
        caption = f"On {held_out} that the model did not learn from."
        header = ["Measure", "Model", "Baseline"]
        yield Table(header, rows, title="Held-out figures", caption=caption, half=True)
    if len(losses := [loss for loss in metrics.get("curve", []) if loss is not None]) > 1:
        caption = "In the method's own terms, which need not be those of the held-out loss."
        curve = Chart("", charts.loss_curve(losses))
        yield Charts([curve], title="Training loss", caption=caption, half=True)
    else:
        yield PageBlock(title="Training loss", caption="This fit has no curve: it took no steps.", half=True)


def _error_metrics(metrics: dict[str, Any], noun: str) -> _Metrics:
    """The errors in prediction and in reconstruction."""
    for column, scores in metrics.get("predictions", {}).items():
        baseline, labels = scores["baseline"], plural(scores["rows"], "held-out label")
        if "accuracy" in scores:
            name, constant, write = "Accuracy", "the commonest class", percent
            score, errors = scores["accuracy"], (1 - scores["accuracy"], 1 - baseline)
            evidence = f"It gets {percent(score)} of {labels} right, against {percent(baseline)}."
        else:
            name, constant, write = "Root mean square error", "the mean", sigfig
            score, errors = scores["rmse"], (scores["rmse"], baseline)
            evidence = f"It misses {labels} by {sigfig(score)}, against {sigfig(baseline)}."
        yield _check_gain(f"predicts {quote(column)}", constant, *errors, evidence)
        yield [f"{name} for {quote(column)}", number(write(score)), Cell(write(baseline), constant)]
    loss, baseline, constant = metrics.get("loss"), metrics.get("baseline_loss"), f"the average {noun}"
    if loss is not None and baseline is not None:
        evidence = f"Its held-out loss is {sigfig(loss)}, against {sigfig(baseline)}."
        yield _check_gain(f"rebuilds {noun}s", constant, loss, baseline, evidence)
        yield ["Loss in rebuilding (lower is better)", number(sigfig(loss)), Cell(sigfig(baseline), constant)]


def _check_gain(action: str, baseline: str, error: float, baseline_error: float, evidence: str) -> Finding:
    """Judge by the share of the baseline's error that the model removes."""
    gain = 1 - error / baseline_error if baseline_error > 0 else 0
    if gain >= _CLEAR_GAIN:
        return trust(f"It {action} better than {baseline} does.", evidence)
    how = "no" if gain < _NO_GAIN else "only a little"
    return doubt(f"It {action} {how} better than {baseline} does.", evidence)


def _cluster_metrics(context: ReportContext) -> _Metrics:
    if context.silhouettes:
        score, null = context.silhouettes
        where = f", on the given {context.noun}s" if context.dataset else ""
        yield [f"Clusters' silhouette{where}", number(f"{score:.2f}"), Cell(f"{null:.2f}", "one even cloud")]
    for column, _, classes in categorical_labels(held_out_labels(context.store, context.manifest)):
        if scores := context.manifest.metrics.get("labels", {}).get(column):
            label, counts, purity = quote(column), value_counts(classes), percent(scores["purity"])
            majority, baseline = percent(counts.max() / counts.sum()), "a single cluster"
            yield [f"Clusters' purity in {label}", number(purity), Cell(majority, baseline)]
            yield [f"Clusters' NMI with {label}", number(f"{scores['nmi']:.2f}"), Cell("0", baseline)]


def _method_metrics(metrics: dict[str, Any], prefix: str = "") -> _Metrics:
    """Whatever else the method measured, which has no baseline."""
    for name, value in metrics.items():
        if isinstance(value, dict):
            yield from _method_metrics(value, f"{prefix}{name} ")
        elif isinstance(value, int | float):
            words = _ACRONYMS.sub(lambda match: match[0].upper(), f"{prefix}{name}".replace("_", " "))
            yield [words[:1].upper() + words[1:], number(as_text(value)), Cell("")]


def data_section(context: ReportContext) -> Content:
    """Say what the model reads and leaves out, what the report is on, and the options of training."""
    manifest, schema, dataset, noun = context.manifest, context.schema, context.dataset, context.noun
    text = f"It learned from {plural(manifest.metrics['rows'], noun)}"
    if schema.kind == "table":
        text += f" of {plural(schema.width, 'column')}"
        if schema.left_out:
            text += f", and left out {join_words([quote(column.name) for column in schema.left_out])}"
        yield _columns_table(context)
        unread = [(column.name, column.reason) for column in schema.left_out]
        if unread := unread + [(name, "a label, never an input") for name in schema.labels]:
            yield Table(["Column", "Why"], unread[:_MAX_COLUMNS], title="Left out", half=True)
    elif schema.kind == "image":
        low, high = schema.pixel_range
        size = f"{schema.height} by {schema.image_width} pixels in {plural(schema.channels, 'channel')}"
        text += f" of {size}, from {low:g} to {high:g}"
    else:
        text += f" and their ratings of {plural(schema.width, 'item')}"
    yield Finding(f"{text}.")

    if schema.kind == "table" and schema.withheld_at != schema.unlearned_at:
        text = f"It withholds identifiers that it learned: {join_words(list(map(quote, schema.withheld)))}."
        yield doubt(text, "They are blank in this report's rows, which may lower its figures; retrain it.")
    if context.unseen.has_overlap:
        text = f"This report is on {noun}s that it was trained on, in whole or in part."
        checked = " The checks of fills and by a classifier use those too." if schema.kind == "table" else ""
        yield doubt(text, f"Only the held-out rows say how it does on fresh ones.{checked}")
    if len(context.rows) < min(_FEW_ROWS, len(context.all_rows)):
        text = f"The model is slow, so this report rests on only {plural(len(context.rows), noun)}."
        yield doubt(text, "For more, give `latentry report` a longer --time-limit.")
    if dataset and dataset.notes:
        yield Table(["Note"], [[note] for note in dataset.notes], title="On reading", half=True)
    settings = {"method": manifest.method, **manifest.options, "seed": manifest.seed}
    options = " · ".join(f"{name}={as_text(value)}" for name, value in settings.items())
    yield PageBlock(title="Trained with", caption=options, half=True)


def _columns_table(context: ReportContext) -> Table:
    rows = []
    for at, column in enumerate(context.columns[:_MAX_COLUMNS]):
        cells = context.rows[~np.isnan(context.rows[:, at]), at]
        if column.values:
            commonest = top_indices(value_counts(cells, len(column.values)))
            values = join_words([context.cell_text(at, index) for index in commonest], 5)
        elif column.kind == "text":
            values = "free text"
        else:
            ends = (cells.min(), cells.max()) if len(cells) else ()
            values = " to ".join(context.cell_text(at, end, exact=True) for end in ends)
        kind = Cell("date or time" if column.kind == "datetime" else column.kind, style="faint")
        rows.append([column.name, kind, values, number(percent(column.missing) if column.missing else "")])
    caption = "The values are those of this report's rows, and the blanks are those of the training data."
    if len(rows) < len(context.columns):
        caption += f" These are the first {len(rows)} columns."
    return Table(["Column", "Read as", "Values", "Blank"], rows, title="Read", caption=caption)
