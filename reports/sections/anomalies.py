"""The Anomalies section: the scores' distribution, and the most anomalous rows with the cell at fault."""

import numpy as np

from ...metrics.labels import top_indices
from .. import checks
from ..context import ReportContext
from ..page import charts, images
from ..page.blocks import Cell, Chart, Charts, Content, Finding, Strip, Strips, Table, doubt, number, trust
from ..page.formatting import percent, plural, quote, truncate
from .tables import ShownRow, row_table

_SHOWN_ROWS = 10
_THRESHOLDS = (0.5, 0.8, 1, 1.2, 1.5, 2)
_MIN_CHECK_ROWS, _MAX_CHECK_ROWS = 20, 2000
_MAX_ANOMALY_RATE = 0.05  # where 1% is the aim
_MIN_AUC = 0.6
_SMALL_ERROR = 0.25  # a cell's loss: for a number, a residual of half a standard deviation


def anomalies_section(context: ReportContext) -> Content:
    """Score as many of all the rows as there is time for, and show the highest."""
    if not context.serves("reconstruct"):
        return
    wanted, rows = {"reconstruct": ["anomaly_scores"]}, context.all_rows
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
    expected, errors = context.engine.infer("reconstruct", ["outputs", "column_errors"], rows).values()
    numbering = ""
    if context.dataset:  # held-out rows have no numbers that the user knows
        numbering = f" {context.noun.capitalize()}s are counted from 0, in the order read."
    if schema.kind == "image":
        strips = [
            Strip("Image", images.thumbnails(schema, rows), list(map(str, indices)) if numbering else ()),
            Strip("Expected", images.thumbnails(schema, expected)),
            Strip("Fault and score", images.error_maps(schema, errors), texts),
        ]
        caption = f"Bright pixels are those at fault.{numbering}"
        yield Strips(strips, title="The oddest images", caption=caption)
        return
    if context.serves("denoise"):  # a fill heeds the rules and the row's other cells, unlike a reconstruction
        is_worst = np.arange(schema.width) == errors.argmax(1)[:, None]
        expected = checks.fill(context.engine, np.where(is_worst, np.nan, rows))
    faults, groups = [_find_fault(context, *each) for each in zip(rows, expected, errors, strict=True)], []
    broken = [np.flatnonzero(own) for own in checks.broken_rules(context.engine, rows)]
    for index, score, row, (at, fault), rules in zip(indices, texts, rows, faults, broken, strict=True):
        # The fault is also named beside the score, since in a wide table the cell itself is out of sight.
        blame, marks = Cell(truncate(context.columns[at].name, 40), fault), [at]
        if len(rules):
            rule = context.manifest.rules[rules[0]]
            blame = Cell("breaks a rule", truncate(rule.text, 80))
            marks = [at for at, column in enumerate(context.columns) if column.name in rule.columns]
        lead = [number(score), blame]
        groups.append([ShownRow([Cell(str(index), style="faint"), *lead] if numbering else lead, row, marks)])
    leads = ["Row", "Score", "At fault"] if numbering else ["Score", "At fault"]
    also = ", or those of a broken rule" if any(map(len, broken)) else ""
    caption = f"The cell that fits its row least is marked{also}.{numbering}"
    yield row_table(context, leads, groups, "The oddest rows", caption)
    if len(broken[0]):
        rule = context.manifest.rules[broken[0][0]]
        yield Finding(f"The oddest breaks the rule {quote(rule.text)}.", summary_only=True)
    elif scores.max() > 1:
        at, fault = faults[0]
        yield Finding(f"In the oddest, {quote(context.columns[at].name)} is {fault}.", summary_only=True)


def _find_fault(
    context: ReportContext, row: np.ndarray, expected: np.ndarray, errors: np.ndarray
) -> tuple[int, str]:
    """The column that fits the row least, and what is wrong with its cell.

    A row that is reconstructed well is anomalous for being an outlier, so there it is the furthest number.
    """
    scaler, text, at = context.scaler, context.cell_text, int(errors.argmax())
    z_scores = np.abs(scaler.numbers(row[None])[0])
    if errors[at] < _SMALL_ERROR and z_scores.any():
        at = int(np.flatnonzero(scaler.is_number)[z_scores.argmax()])
        typical = text(at, context.columns[at].typical)
        return at, f"{text(at, row[at], exact=True)}, where {typical} is typical"
    given, wanted = text(at, row[at], exact=True), text(at, expected[at])
    is_as_expected = wanted == text(at, row[at])
    if not scaler.is_number[at]:
        given, wanted = quote(given) if row[at] >= 0 else given, quote(wanted)
    return at, given if is_as_expected else f"{given}; it expected {wanted}"
