"""The Anomalies section: the scores' distribution, and the most anomalous rows with the cell at fault."""

import numpy as np

from ...api.operations import SCORE
from ...data.result import NONE
from ...metrics.labels import top_indices
from ...models.formatting import percent, plural, quote, truncate
from .. import checks
from ..context import ReportContext
from ..page import charts, images
from ..page.blocks import Cell, Chart, Charts, Content, Finding, Strip, Strips, Table, doubt, number, trust
from .tables import ShownRow, row_table

_SHOWN_ROWS = 10
_THRESHOLDS = (0.5, 0.8, 1, 1.2, 1.5, 2)
_MIN_CHECK_ROWS, _MAX_CHECK_ROWS = 20, 2000
_MAX_ANOMALY_RATE = 0.05  # where 1% is the aim
_MIN_AUC = 0.6


def anomalies_section(context: ReportContext) -> Content:
    """Score as many of all the rows as there is time for, and show the highest."""
    if not context.serves("reconstruct"):
        return
    wanted, rows = {context.engine.graph_of(SCORE): ["anomaly_scores"]}, context.all_rows
    fields, *_ = context.budget.infer(context.engine, wanted, rows, context.seconds, context.order)
    scores = fields["anomaly_scores"]
    yield from _anomaly_rate(context, scores)
    yield from _score_distribution(scores, context.noun)
    if context.columns:
        yield from _check_shuffled_rows(context)
    if context.schema.kind != "ratings":
        yield from _highest_rows(context, scores)


def _anomaly_rate(context: ReportContext, scores: np.ndarray) -> Content:
    noun, dataset, over = context.noun, context.dataset, int((scores > 1).sum())
    among = f"{'a random' if len(scores) < len(context.all_rows) else 'all'} {plural(len(scores), noun)}"
    rate = percent(over / len(scores))
    flagged = f"{over:,} ({rate}) {'is' if over == 1 else 'are'}" if over else "none is"
    rule = f"Odd means a score over 1, which about 1% of fresh {noun}s like the training data get."
    yield Finding(f"Of {among}, {flagged} odd.", rule)
    if over >= max(5, _MAX_ANOMALY_RATE * len(scores)):
        evidence = f"{rate} of them are odd, where about 1% should be."
        if dataset and dataset.fingerprint != context.manifest.fingerprint:
            yield doubt(f"These {noun}s are unlike the training data.", evidence)
        else:
            yield doubt(f"It flags too many ordinary {noun}s.", evidence)


def _score_distribution(scores: np.ndarray, noun: str) -> Content:
    histogram = Chart("", charts.score_histogram(scores), charts.SCORE_KEYS)
    yield Charts([histogram], title=f"How many {noun}s have each score", half=True)
    counts = {f"{threshold:g}": int((scores > threshold).sum()) for threshold in _THRESHOLDS}
    rows = [[name, number(f"{n:,}"), number(percent(n / len(scores)))] for name, n in counts.items()]
    yield Table(["A score over", "Flags", "Share"], rows, title="What a threshold would flag", half=True)


def _check_shuffled_rows(context: ReportContext) -> Content:
    rows = context.rows_for_check(_MAX_CHECK_ROWS)
    if context.schema.width < 2 or len(rows) < _MIN_CHECK_ROWS:
        return
    auc = checks.shuffled_rows_auc(context.engine, rows, np.random.default_rng(0))
    evidence = f"A row of shuffled cells outscores a real one {percent(auc)} of the time; chance is 50%."
    if auc < _MIN_AUC:
        yield doubt("It barely notices cells that do not belong together.", evidence)
    else:
        yield trust("It notices cells that do not belong together.", evidence)


def _highest_rows(context: ReportContext, scores: np.ndarray) -> Content:
    schema, highest = context.schema, top_indices(scores, _SHOWN_ROWS)
    indices, texts = context.order[highest], [f"{score:.2f}" for score in scores[highest]]
    rows = context.all_rows[indices].astype(schema.dtype)
    numbering = ""
    if context.dataset:  # held-out rows have no numbers that the user knows
        numbering = f" {context.noun.capitalize()}s are counted from 0, in the order read."
    if schema.kind == "image":
        expected, errors = context.engine.infer("reconstruct", ["outputs", "column_errors"], rows).values()
        strips = [
            Strip("Image", images.thumbnails(schema, rows), list(map(str, indices)) if numbering else ()),
            Strip("Expected", images.thumbnails(schema, expected)),
            Strip("Fault and score", images.error_maps(schema, errors), texts),
        ]
        caption = f"Bright pixels are those at fault.{numbering}"
        yield Strips(strips, title="The oddest images", caption=caption)
        return
    reasons, rules, groups = checks.reasons(context.engine, rows), context.manifest.rules, []
    for index, score, row, own in zip(indices, texts, rows, reasons, strict=True):
        # The fault is also named beside the score, since in a wide table the cell itself is out of sight.
        if (first := own[0])["rule"] != NONE:
            blame = Cell("breaks a rule", truncate(rules[first["rule"]].text, 80))
        else:
            blame = Cell(truncate(context.columns[first["column"]].name, 40), _describe(context, first))
        lead, marks = [number(score), blame], own["column"][own["column"] != NONE].tolist()
        groups.append([ShownRow([Cell(str(index), style="faint"), *lead] if numbering else lead, row, marks)])
    leads = ["Row", "Score", "At fault"] if numbering else ["Score", "At fault"]
    yield row_table(context, leads, groups, "The oddest rows", f"The cells at fault are marked.{numbering}")
    if (first := reasons[0, 0])["rule"] != NONE:
        yield Finding(f"The oddest breaks the rule {quote(rules[first['rule']].text)}.", summary_only=True)
    elif scores.max() > 1:
        name = quote(context.columns[first["column"]].name)
        yield Finding(f"In the oddest, {name} is {_describe(context, first)}.", summary_only=True)


def _describe(context: ReportContext, reason: np.void) -> str:
    """What is wrong with the cell that a reason names."""
    text, at, value = context.cell_text, int(reason["column"]), reason["value"]
    given, wanted = text(at, value, exact=True), text(at, reason["expected"])
    if reason["outlier"]:
        return f"{given}, where {text(at, context.columns[at].typical)} is typical"
    is_as_expected = wanted == text(at, value)
    if not context.scaler.is_number[at]:
        given, wanted = quote(given) if value >= 0 else given, quote(wanted)
    return given if is_as_expected else f"{given}; it expected {wanted}"
